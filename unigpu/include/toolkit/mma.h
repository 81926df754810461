// Here so that its use gets a clear error.
#pragma once

#error "unigpu: tensor cores (<mma.h>) work only on cuda; put that code under #ifdef UNIGPU_CUDA"
