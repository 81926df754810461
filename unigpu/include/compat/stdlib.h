// The part of <stdlib.h> that the portability header lacks.
#pragma once

template <class = void>
__device__ __forceinline__ void abort() {
  __trap();
}
