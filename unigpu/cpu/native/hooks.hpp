// What an instrumented image calls: the hooks of -fsanitize=thread and of a few checks for
// undefined behaviour and of coverage, and the wrappers of the C library's memory functions. No
// sanitizer's runtime is involved.
//
// Without +check an image is instrumented only for its volatile accesses. A thread yields before
// each, so that a spin ends, and so that the lanes of a warp keep in step as on a GPU.
#pragma once

#include "inspector.hpp"
#include "primitives.hpp"

namespace unigpu::detail::cpu {
namespace {

// A static constructor may run instrumented code outside any block.
inline Inspector* current_inspector() {
  return current_block ? static_cast<Inspector*>(current_block->observer) : nullptr;
}

inline bool is_local(const volatile void* address) {
  return uintptr_t(address) - uintptr_t(current_block->stacks.first.begin()) < kKernelStackBytes;
}

template <Kind kKind>
__attribute__((noinline)) void inspect_access(uintptr_t address, size_t nbytes, uintptr_t caller) {
  from_kernel([&] { current_inspector()->access(address, nbytes, kKind, caller); });
}

template <Kind kKind>
inline void plain_access(const void* address, size_t nbytes, uintptr_t caller) {
  if (current_inspector() && !is_local(address) && nbytes > 0) {
    inspect_access<kKind>(uintptr_t(address), nbytes, caller);
  }
}

inline Inspector* inspector_for(const volatile void* address) {
  return current_inspector() && !is_local(address) ? current_inspector() : nullptr;
}

__attribute__((noinline)) void volatile_access(const void* address, size_t nbytes, Kind kind,
                                               uintptr_t caller) {
  if (!current_block || is_local(address)) return;
  if (writes(kind)) current_block->note_progress();
  current_block->yield(current_block->thread(), 0);
  if (Inspector* inspector = current_inspector()) {
    from_kernel([&] { inspector->volatile_access(uintptr_t(address), nbytes, kind, caller); });
  }
}

__attribute__((noinline)) void begin_atomic(const void* address, size_t nbytes, Kind kind,
                                            bool uses_old_value, uintptr_t caller) {
  from_kernel([&] {
    current_inspector()->begin_atomic(uintptr_t(address), nbytes, kind, uses_old_value, caller);
  });
}

__attribute__((noinline)) void end_atomic(const void* address, uint64_t changed, uintptr_t caller) {
  from_kernel([&] { current_inspector()->end_atomic(uintptr_t(address), changed, caller); });
}

inline void fence_if_releasing(Inspector* inspector, int order) {
  if (inspector && (order & 0xff) >= __ATOMIC_RELEASE) inspector->fence(true);
}

template <class T>
T atomic_load(const T* address, uintptr_t caller) {
  // A loop of loads is a spin. The yield comes first, so that the value is a fresh one.
  if (current_block && current_block->is_time_to_yield()) {
    current_block->yield(current_block->thread(), 0);
  }
  if (inspector_for(address)) begin_atomic(address, sizeof(T), Kind::kAtomicRead, true, caller);
  return __atomic_load_n(address, __ATOMIC_SEQ_CST);
}

// `update` does the operation and returns the old value.
template <class T, class Update>
T atomic_write(T* address, int order, bool uses_old_value, uintptr_t caller, Update update) {
  Inspector* inspector = inspector_for(address);
  fence_if_releasing(inspector, order);
  if (inspector) {
    begin_atomic(address, sizeof(T), Kind::kAtomicWrite, uses_old_value, caller);
    end_atomic(address, 0, caller);
  }
  return update();
}

// An operation that may be meant for a part of the word, and so writes only what it changes.
template <class T, class Update>
T atomic_edit(T* address, int order, uintptr_t caller, Update update) {
  Inspector* inspector = inspector_for(address);
  if (!inspector) return update();
  begin_atomic(address, sizeof(T), Kind::kAtomicRead, true, caller);
  const T old = update(), changed = old ^ __atomic_load_n(address, __ATOMIC_RELAXED);
  if (changed != 0) {
    fence_if_releasing(inspector, order);
    end_atomic(address, changed, caller);
  }
  return old;
}

template <class T>
T atomic_swap(T* address, T expected, T value, int order, uintptr_t caller) {
  if (Inspector* inspector = inspector_for(address)) {
    from_kernel([&] { inspector->forgive_read(uintptr_t(address), sizeof(T)); });
  }
  return atomic_edit(address, order, caller,
                     [&] { return __sync_val_compare_and_swap(address, expected, value); });
}

void* allocate_in_kernel(size_t nbytes) {
  char* address = static_cast<char*>(malloc(nbytes + 64));
  if (!address) return nullptr;
  memcpy(address, &nbytes, sizeof nbytes);
  address += 32;
  if (Inspector* inspector = current_inspector()) {
    const std::lock_guard lock(inspector->checker.memory.mutex);
    inspector->checker.memory.lend(Range::of(address, nbytes));
  }
  return address;
}

void free_in_kernel(void* pointer, uintptr_t caller) {
  if (!pointer) return;
  char* start = static_cast<char*>(pointer) - 32;
  if (Inspector* inspector = current_inspector()) {
    size_t nbytes;
    memcpy(&nbytes, start, sizeof nbytes);
    std::unique_lock lock(inspector->checker.memory.mutex);
    const bool was_lent = inspector->checker.memory.take_back(Range::of(pointer, nbytes));
    lock.unlock();
    if (!was_lent) {
      return current_block->note(current_block->thread(), caller, Cause::kBounds, [] {
        return "free of memory that malloc did not return, or that was freed already";
      });
    }
    inspector->checker.note_gone(uintptr_t(pointer), nbytes);
    inspector->checker.apply_changes();
    inspector->regions.refresh();
  }
  free(start);
}

// As the compilers lay them out for their undefined-behaviour checks.
struct SourceLocation {
  const char* file;
  uint32_t line, column;
};
struct TypeDescriptor {
  uint16_t kind, info;
  char name[1];
};
struct TypeMismatch {
  SourceLocation location;
  const TypeDescriptor* type;
  uint8_t log_alignment;
};
struct OutOfBounds {
  SourceLocation location;
  const TypeDescriptor *array_type, *index_type;
};
struct BadShift {
  SourceLocation location;
  const TypeDescriptor *value_type, *count_type;
};

int bits_of(const TypeDescriptor* integer) { return 1 << (integer->info >> 1); }

int64_t value_of(const TypeDescriptor* integer, uintptr_t handle) {
  if (bits_of(integer) > 64) return *reinterpret_cast<const int64_t*>(handle);
  const unsigned spare_bits = 64 - bits_of(integer);
  const bool is_signed = integer->info & 1;
  return is_signed ? int64_t(handle << spare_bits) >> spare_bits : handle;
}

}  // namespace

void unigpu_cpu_note_fence(bool whole_device) {
  if (Inspector* inspector = current_inspector()) inspector->fence(whole_device);
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

#define UNIGPU_HOOK extern "C" __attribute__((visibility("default")))

UNIGPU_HOOK void __sanitizer_cov_trace_pc() {
  if (!current_escape) return;
  const Module& module = *current_block->function->module;
  const uintptr_t offset = UNIGPU_CALLER + 1 - module.base;
  // Only the first hit writes, so that the cores do not fight over the line.
  if (module.hits && offset < module.size && !module.hits[offset]) module.hits[offset] = 1;
}

UNIGPU_HOOK void __tsan_init() {}
UNIGPU_HOOK void __tsan_func_entry(void*) {}
UNIGPU_HOOK void __tsan_func_exit() {}
UNIGPU_HOOK void __tsan_ignore_thread_begin() {}
UNIGPU_HOOK void __tsan_ignore_thread_end() {}
UNIGPU_HOOK void __tsan_atomic_signal_fence(int) {}
UNIGPU_HOOK void __tsan_atomic_thread_fence(int) { unigpu_cpu_note_fence(true); }

UNIGPU_HOOK void __tsan_read_range(void* address, size_t nbytes) {
  plain_access<Kind::kRead>(address, nbytes, UNIGPU_CALLER);
}
UNIGPU_HOOK void __tsan_write_range(void* address, size_t nbytes) {
  plain_access<Kind::kWrite>(address, nbytes, UNIGPU_CALLER);
}
UNIGPU_HOOK void __tsan_vptr_read(void** address) {
  plain_access<Kind::kRead>(address, sizeof(void*), UNIGPU_CALLER);
}
UNIGPU_HOOK void __tsan_vptr_update(void** address, void*) {
  plain_access<Kind::kWrite>(address, sizeof(void*), UNIGPU_CALLER);
}

#define UNIGPU_ACCESS_HOOKS(prefix, nbytes)                              \
  UNIGPU_HOOK void prefix##read##nbytes(void* address) {                 \
    plain_access<Kind::kRead>(address, nbytes, UNIGPU_CALLER);           \
  }                                                                      \
  UNIGPU_HOOK void prefix##write##nbytes(void* address) {                \
    plain_access<Kind::kWrite>(address, nbytes, UNIGPU_CALLER);          \
  }                                                                      \
  UNIGPU_HOOK void prefix##volatile_read##nbytes(void* address) {        \
    volatile_access(address, nbytes, Kind::kAtomicRead, UNIGPU_CALLER);  \
  }                                                                      \
  UNIGPU_HOOK void prefix##volatile_write##nbytes(void* address) {       \
    volatile_access(address, nbytes, Kind::kAtomicWrite, UNIGPU_CALLER); \
  }
#define UNIGPU_SIZED_HOOKS(nbytes)     \
  UNIGPU_ACCESS_HOOKS(__tsan_, nbytes) \
  UNIGPU_ACCESS_HOOKS(__tsan_unaligned_, nbytes)
UNIGPU_SIZED_HOOKS(1)
UNIGPU_SIZED_HOOKS(2)
UNIGPU_SIZED_HOOKS(4)
UNIGPU_SIZED_HOOKS(8)
UNIGPU_SIZED_HOOKS(16)

#define UNIGPU_WRITE_HOOK(bits, name, builtin, uses_old_value)                               \
  UNIGPU_HOOK uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t* address,           \
                                                          uint##bits##_t value, int order) { \
    return atomic_write(address, order, uses_old_value, UNIGPU_CALLER,                       \
                        [&] { return builtin(address, value, __ATOMIC_SEQ_CST); });          \
  }
#define UNIGPU_EDIT_HOOK(bits, name)                                                         \
  UNIGPU_HOOK uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t* address,           \
                                                          uint##bits##_t value, int order) { \
    return atomic_edit(address, order, UNIGPU_CALLER,                                        \
                       [&] { return __atomic_##name(address, value, __ATOMIC_SEQ_CST); });   \
  }
#define UNIGPU_SWAP_HOOK(bits, name)                                                              \
  UNIGPU_HOOK int __tsan_atomic##bits##_##name(uint##bits##_t* address, uint##bits##_t* expected, \
                                               uint##bits##_t value, int order, int) {            \
    const uint##bits##_t wanted = *expected;                                                      \
    return (*expected = atomic_swap(address, wanted, value, order, UNIGPU_CALLER)) == wanted;     \
  }
#define UNIGPU_ATOMIC_HOOKS(bits)                                                               \
  UNIGPU_HOOK uint##bits##_t __tsan_atomic##bits##_load(const uint##bits##_t* address, int) {   \
    return atomic_load(address, UNIGPU_CALLER);                                                 \
  }                                                                                             \
  UNIGPU_HOOK uint##bits##_t __tsan_atomic##bits##_compare_exchange_val(                        \
      uint##bits##_t* address, uint##bits##_t expected, uint##bits##_t value, int order, int) { \
    return atomic_swap(address, expected, value, order, UNIGPU_CALLER);                         \
  }                                                                                             \
  UNIGPU_SWAP_HOOK(bits, compare_exchange_strong)                                               \
  UNIGPU_SWAP_HOOK(bits, compare_exchange_weak)                                                 \
  UNIGPU_WRITE_HOOK(bits, store, __atomic_exchange_n, false)                                    \
  UNIGPU_WRITE_HOOK(bits, exchange, __atomic_exchange_n, false)                                 \
  UNIGPU_WRITE_HOOK(bits, fetch_add, __atomic_fetch_add, true)                                  \
  UNIGPU_WRITE_HOOK(bits, fetch_sub, __atomic_fetch_sub, true)                                  \
  UNIGPU_EDIT_HOOK(bits, fetch_and)                                                             \
  UNIGPU_EDIT_HOOK(bits, fetch_or)                                                              \
  UNIGPU_EDIT_HOOK(bits, fetch_xor)                                                             \
  UNIGPU_EDIT_HOOK(bits, fetch_nand)
UNIGPU_ATOMIC_HOOKS(8)
UNIGPU_ATOMIC_HOOKS(16)
UNIGPU_ATOMIC_HOOKS(32)
UNIGPU_ATOMIC_HOOKS(64)

// The linker sends calls to `__wrap_`, and newer versions of Clang call `__tsan_` themselves.
#define UNIGPU_COPY_HOOK(name)                                                   \
  UNIGPU_HOOK void* name(void* destination, const void* source, size_t nbytes) { \
    plain_access<Kind::kRead>(source, nbytes, UNIGPU_CALLER);                    \
    plain_access<Kind::kWrite>(destination, nbytes, UNIGPU_CALLER);              \
    return memmove(destination, source, nbytes);                                 \
  }
#define UNIGPU_MEMORY_HOOKS(prefix)                                               \
  UNIGPU_COPY_HOOK(prefix##memcpy)                                                \
  UNIGPU_COPY_HOOK(prefix##memmove)                                               \
  UNIGPU_HOOK void* prefix##memset(void* destination, int value, size_t nbytes) { \
    plain_access<Kind::kWrite>(destination, nbytes, UNIGPU_CALLER);               \
    return memset(destination, value, nbytes);                                    \
  }
UNIGPU_MEMORY_HOOKS(__wrap_)
UNIGPU_MEMORY_HOOKS(__tsan_)

// malloc and free, and the forms of new and delete.
#define UNIGPU_ALLOCATION_HOOK(name) \
  UNIGPU_HOOK void* __wrap_##name(size_t nbytes) { return allocate_in_kernel(nbytes); }
#define UNIGPU_FREE_HOOK(name) \
  UNIGPU_HOOK void __wrap_##name(void* pointer) { free_in_kernel(pointer, UNIGPU_CALLER); }
UNIGPU_ALLOCATION_HOOK(malloc)
UNIGPU_ALLOCATION_HOOK(_Znwm)
UNIGPU_ALLOCATION_HOOK(_Znam)
UNIGPU_FREE_HOOK(free)
UNIGPU_FREE_HOOK(_ZdlPv)
UNIGPU_FREE_HOOK(_ZdaPv)
UNIGPU_FREE_HOOK(_ZdlPvm)
UNIGPU_FREE_HOOK(_ZdaPvm)

UNIGPU_HOOK void __ubsan_handle_type_mismatch_v1(const TypeMismatch* data, uintptr_t address) {
  Inspector* inspector = current_inspector();
  if (!inspector) return;
  // The compiler calls this for an address that is misaligned, or else beyond its object. Other
  // hooks see the latter, except for a local variable. A local's misalignment is no bug, since a
  // GPU keeps it in registers or aligns it for the access.
  const size_t alignment = size_t{1} << data->log_alignment;
  const bool is_in_stack = is_local(reinterpret_cast<void*>(address));
  if (address % alignment != 0) {
    if (!is_in_stack) inspector->misaligned(address, alignment, UNIGPU_CALLER);
  } else if (is_in_stack) {
    inspector->overran_local(data->type->name, UNIGPU_CALLER);
  }
}

UNIGPU_HOOK void __ubsan_handle_out_of_bounds(const OutOfBounds* data, uintptr_t index) {
  if (Inspector* inspector = current_inspector()) {
    inspector->note_bad_index(value_of(data->index_type, index), data->array_type->name,
                              UNIGPU_CALLER);
  }
}

UNIGPU_HOOK void __ubsan_handle_shift_out_of_bounds(const BadShift* data, uintptr_t,
                                                    uintptr_t count) {
  if (!current_inspector()) return;
  current_block->note(current_block->thread(), UNIGPU_CALLER, Cause::kShift, [&] {
    return format(
        "bad shift: %d bits are shifted by %ld, for which NVIDIA and AMD give "
        "different results",
        bits_of(data->value_type), value_of(data->count_type, count));
  });
}

UNIGPU_HOOK void __ubsan_handle_builtin_unreachable(const SourceLocation*) {
  current_block->fail(-1, UNIGPU_CALLER, Cause::kFault,
                      "code that is marked unreachable was reached");
}

}  // namespace unigpu::detail::cpu
