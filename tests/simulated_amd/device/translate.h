// The steps that turn hipRTC's bitcode into bitcode for the host.
#pragma once

#include "device/kernel.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <map>

namespace simulation {

// Translates the whole module, and returns its kernels without their entries. The entry of each is
// the function `entry_name(name)`. Throws std::runtime_error for whatever is not simulated.
std::map<std::string, Kernel> translate(llvm::Module& module);

inline std::string entry_name(const std::string& kernel) { return "entry of " + kernel; }

// An array with a `Variable` for each that the module has in device memory, and then a null one.
constexpr char variable_table_name[] = "table of variables";

// The symbol under which translated code finds one of `intrinsics()`.
inline std::string host_name(const std::string& intrinsic) { return "host's " + intrinsic; }

// Emits a call to one of `intrinsics()`. A site gets the number zero until `place_sites` runs.
llvm::CallInst* call_host(llvm::IRBuilder<>& builder, const std::string& intrinsic,
                          llvm::Type* result, llvm::ArrayRef<llvm::Value*> arguments = {});

// Adds the sites that lockstep execution implies, and numbers all sites. See block.h.
void place_sites(llvm::Function& function);

}  // namespace simulation
