// A loaded image and its kernels.
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <list>
#include <optional>
#include <stdexcept>
#include <system_error>

#include "../abi.h"
#include "failure.hpp"

extern "C" void* __tls_get_addr(void* module_and_offset);

namespace unigpu::detail::cpu {

// What the processor's ABI has __tls_get_addr add to an address.
#if defined(__powerpc__) || defined(__mips__)
constexpr size_t kThreadLocalBias = 0x8000;
#elif defined(__riscv)
constexpr size_t kThreadLocalBias = 0x800;
#else
constexpr size_t kThreadLocalBias = 0;
#endif

struct Extent {
  uint64_t offset, size;
};

// Offsets in the image's thread-local storage, and how it was compiled. Mirrored in driver.py.
struct ModuleLayout {
  uint64_t warp_size;
  uint64_t engine_starts_threads;
  uint64_t thread_index;
  uint64_t dynamic_shared;
  uint64_t has_frame_pointers;
  uint64_t has_debug_symbols;
};

struct Module;

struct Function {
  uint64_t handle;
  Module* module;
  std::string name;
  void (*entry)(const BlockContext*);
  uintptr_t address;  // The kernel's own.
  std::vector<Extent> parameters;
  std::vector<Extent> shared_variables;
  bool uses_dynamic_shared;
};

[[noreturn]] inline void throw_errno() { throw std::system_error(errno, std::generic_category()); }

class Descriptor {
 public:
  explicit Descriptor(int number) : number(number) {
    if (number < 0) throw_errno();
  }
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() { close(number); }

  void write_all(const char* data, size_t nbytes) const {
    while (nbytes > 0) {
      const ssize_t written = write(number, data, nbytes);
      if (written < 0 && errno == EINTR) continue;
      if (written < 0) throw_errno();
      data += written;
      nbytes -= written;
    }
  }

  const int number;
};

struct Module : std::enable_shared_from_this<Module> {
  Module(Image loaded, const ModuleLayout& layout) : image(std::move(loaded)), layout(layout) {
    file_.emplace(seldom_reused(memfd_create("unigpu-module", MFD_CLOEXEC)));
    file_->write_all(image->data(), image->size());
    library = dlopen(unique_path(file_->number).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!library) throw std::runtime_error(dlerror());
    // A debugger that attaches later reads the file by its path. A process has few descriptors, so
    // the file stays open only if it has debug symbols.
    if (!layout.has_debug_symbols) file_.reset();
    link_map* map;
    dlinfo(library, RTLD_DI_LINKMAP, &map);
    base = map->l_addr;
    dlinfo(library, RTLD_DI_TLS_MODID, &thread_local_id);
    const auto* header = reinterpret_cast<const Elf64_Ehdr*>(image->data());
    const auto* segments = reinterpret_cast<const Elf64_Phdr*>(image->data() + header->e_phoff);
    for (int index = 0; index < header->e_phnum; ++index) {
      const Elf64_Phdr& segment = segments[index];
      if (segment.p_type == PT_LOAD) size = segment.p_vaddr + segment.p_memsz;
    }
  }
  ~Module() {
    dlclose(library);
    if (hits) munmap(hits, size);
  }

  // _tracing.py describes the file.
  void record_hits_in(const char* path) {
    const Descriptor file(open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if ((errno = posix_fallocate(file.number, 0, size)) != 0) throw_errno();
    void* mapped = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.number, 0);
    if (mapped == MAP_FAILED) throw_errno();
    hits = static_cast<char*>(mapped);
  }

  // The calling thread's copy of the image's thread-local storage. dlinfo will not do: glibc's
  // gives null for the last module in a thread's table, once another library has been loaded.
  char* thread_locals() const {
    if (thread_local_id == 0) return nullptr;
    size_t request[2] = {thread_local_id, 0};
    return static_cast<char*>(__tls_get_addr(request)) - kThreadLocalBias;
  }

  Place place(uintptr_t instruction) const {
    return instruction - base < size ? Place{image, instruction - base} : Place{};
  }

  const Image image;
  const ModuleLayout layout;
  void* library;
  char* hits = nullptr;
  uintptr_t base, size = 0;
  size_t thread_local_id = 0;
  std::list<Function> functions;
  std::vector<Extent> private_thread_locals;  // Those that are not shared memory.
  std::vector<Extent> pieces;                 // All but the margins between variables.

 private:
  // A debugger would hang on the path of a closed file if a pipe had since taken its number.
  static int seldom_reused(int descriptor) {
    const int high = descriptor < 0 ? -1 : fcntl(descriptor, F_DUPFD_CLOEXEC, 900);
    if (high < 0) return descriptor;
    close(descriptor);
    return high;
  }

  // The loader hands back an earlier library that had the same path, and descriptors are reused.
  // So the path is made unique: it spells a serial number in binary, with "/." and "//".
  static std::string unique_path(int descriptor) {
    static std::atomic<uint64_t> loads{0};
    // To a debugger, "self" would be the debugger.
    char process[32] = {};
    if (readlink("/proc/self", process, sizeof process - 1) < 0) throw_errno();
    std::string path = format("/proc/%s/fd", process);
    for (uint64_t serial = ++loads; serial != 0; serial >>= 1) path += serial & 1 ? "/." : "//";
    return path + format("/%d", descriptor);
  }

  std::optional<Descriptor> file_;
};

}  // namespace unigpu::detail::cpu
