// Atomic instructions work only on some kinds of memory. A kernel that uses one elsewhere fails.
#pragma once

#include <cstddef>

namespace llvm {
class Module;
}

namespace simulation {

// Takes a module that is still AMD's, and puts `check_atomic` before the instructions that need it.
void add_atomic_checks(llvm::Module& module);

// `operation` is LLVM's number. `needs_cache` marks one that only the L2 cache can carry out.
void check_atomic(const void* address, unsigned operation, unsigned needs_cache);

// Where memory is, as seen from the device whose queue this thread serves.
enum class Place { own, own_fine_grained, peer, host };
Place place_of(const void* address);

// A module's variables are device memory, although no pool holds them.
struct Variable {
  const char* start;
  size_t nbytes;
};
void add_variable(const Variable& variable);
void remove_variable(const Variable& variable);

}  // namespace simulation
