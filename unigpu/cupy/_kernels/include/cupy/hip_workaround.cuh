// CuPy's gives older releases of ROCm the warp functions with masks. unigpu's own header has them.
#pragma once
