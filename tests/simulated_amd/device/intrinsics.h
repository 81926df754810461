// The host functions that translated kernels call in place of AMD's instructions.
#pragma once

#include <map>
#include <string>

namespace simulation {

struct Intrinsic {
  void* function;
  // Whether lanes meet there. The site's number then comes before the other arguments.
  bool is_site;
};

// By LLVM's name, and under "sim." the calls that the translation adds. Integers narrower than 32
// bits and halves are widened on the way in and narrowed on the way out.
const std::map<std::string, Intrinsic>& intrinsics();

}  // namespace simulation
