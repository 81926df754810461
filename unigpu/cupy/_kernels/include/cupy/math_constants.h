// CuPy has only these four of CUDA's constants, so a kernel that names another must not compile.
#pragma once

#ifndef CUDART_INF_F
#define CUDART_INF_F INFINITY
#define CUDART_NAN_F NAN
#define CUDART_INF (double(INFINITY))
#define CUDART_NAN (double(NAN))
#endif
