// The engine's interface: memory, copies and fills.
#pragma once

#include "export.hpp"

namespace unigpu::detail::cpu {

UNIGPU_API(allocate, uint64_t nbytes, uint64_t kind, uint64_t is_checked, char** address) {
  const size_t margin = is_checked ? margin_of_checked(nbytes) : 0;
  if (nbytes > SIZE_MAX / 2) return kOutOfMemory;
  std::unique_lock lock(engine.memory.mutex);
  *address = engine.memory.allocate(nbytes, kind, margin);
  lock.unlock();
  if (is_checked) memset(*address, kUninitialised, nbytes);
  return kOk;
}
UNIGPU_END

UNIGPU_API(free, char* address) {
  std::unique_lock lock(engine.memory.mutex);
  const Allocation allocation = engine.memory.allocation_at(address);
  lock.unlock();
  // Checked memory shares its shadow pages with nothing.
  engine.checker.note_gone(uintptr_t(address),
                           round_up(allocation.nbytes, allocation.is_checked ? kPageBytes : 1));
  lock.lock();
  engine.memory.free(address);
  return kOk;
}
UNIGPU_END

UNIGPU_API(adopt, char* address, uint64_t nbytes, uint64_t kind) {
  const std::lock_guard lock(engine.memory.mutex);
  engine.memory.adopt(address, nbytes, kind);
  return kOk;
}
UNIGPU_END

UNIGPU_API(disown, char* address, uint64_t* nbytes) {
  std::unique_lock lock(engine.memory.mutex);
  *nbytes = engine.memory.disown(address);
  lock.unlock();
  engine.checker.note_gone(uintptr_t(address), *nbytes);
  return kOk;
}
UNIGPU_END

UNIGPU_API(kind_at, char* address, uint64_t* kind_plus_one) {
  const std::lock_guard lock(engine.memory.mutex);
  *kind_plus_one = engine.memory.kind_at(address) + 1;
  return kOk;
}
UNIGPU_END

UNIGPU_API(share, char* address, uint64_t* descriptor, uint64_t* inode, uint64_t* offset,
           uint64_t* nbytes) {
  const std::lock_guard lock(engine.memory.mutex);
  const Export shared = engine.memory.share(address);
  *descriptor = shared.descriptor;
  *inode = shared.inode;
  *offset = shared.offset;
  *nbytes = shared.nbytes;
  return kOk;
}
UNIGPU_END

UNIGPU_API(copy, char* destination, const char* source, uint64_t nbytes, uint64_t stream) {
  return source ? transfer(destination, source, 0, nbytes, stream) : kInvalidValue;
}
UNIGPU_END

UNIGPU_API(set_bytes, char* address, uint64_t value, uint64_t nbytes, uint64_t stream) {
  return transfer(address, nullptr, value, nbytes, stream);
}
UNIGPU_END

}  // namespace unigpu::detail::cpu
