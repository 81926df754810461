// The namespaces inside std that the library keeps for itself.
//
// Its functions are constexpr, and mostly have no other mark: that is enough for NVRTC and hipRTC
// to compile them for the device.
#pragma once

namespace std {

// What is private.
namespace unigpu_detail {}

// What C++20 added to older headers. A C++17 program may use these names for its own things beside
// `using namespace std`, so there only cuda::std has them.
namespace unigpu_cxx20 {}
#if __cplusplus >= 202002L
using namespace unigpu_cxx20;
#endif

}  // namespace std
