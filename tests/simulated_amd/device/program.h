// The bitcode of one code object, compiled for the host and loaded.
#pragma once

#include "device/atomics.h"
#include "device/kernel.h"

#include <map>
#include <memory>
#include <string_view>

namespace llvm::orc {
class LLJIT;
}

namespace simulation {

// Its methods throw std::runtime_error for whatever is not simulated.
class Program {
 public:
  explicit Program(std::string_view bitcode);
  ~Program();

  Kernel kernel(const std::string& name);
  void* address(const std::string& symbol);

 private:
  std::unique_ptr<llvm::orc::LLJIT> jit_;
  std::map<std::string, Kernel> kernels_;
  const Variable* variables_;
};

}  // namespace simulation
