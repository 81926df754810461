// cuda::std holds whatever std does. As in NVIDIA's library, that includes C++20's names in C++17.
#pragma once

#include <unigpu/std/namespaces.h>

namespace cuda {
namespace std {
using namespace ::std;
using namespace ::std::unigpu_cxx20;
}  // namespace std
}  // namespace cuda
