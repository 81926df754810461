// The part of <stdlib.h> that the portability header lacks.
#pragma once

typedef unsigned long ulong;

#ifndef RAND_MAX
#define RAND_MAX 2147483647
#endif

template <class = void>
__device__ __forceinline__ void abort() {
  __trap();
}
