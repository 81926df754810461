// Loaded code objects. Their machine code is never run: their kernels and variables are those of a
// translation of the bitcode that they carry.
#include "device/kernel.h"
#include "device/program.h"
#include "device/support.h"
#include "hsa/common.h"

#include <elf.h>

#include <cstdio>
#include <map>
#include <span>
#include <stdexcept>

namespace simulation {
namespace {

struct Symbol {
  hsa_symbol_kind_t kind;
  void* address;
  uint32_t nbytes;
  Kernel kernel;
};

struct Executable {
  std::unique_ptr<Program> program;
  std::map<std::string, Symbol> symbols;
};

// The HIP runtime has parsed a code object before it arrives here, so this checks no bounds.
class CodeObject {
 public:
  explicit CodeObject(std::string bytes) : bytes_(std::move(bytes)) {}

  // Empty if there is none of that name.
  std::string_view section(std::string_view name) const {
    const auto& header = *at<Elf64_Ehdr>(0);
    const std::span sections(at<Elf64_Shdr>(header.e_shoff), header.e_shnum);
    for (const Elf64_Shdr& section : sections) {
      if (at<char>(sections[header.e_shstrndx].sh_offset + section.sh_name) == name) {
        return {at<char>(section.sh_offset), section.sh_size};
      }
    }
    return {};
  }

  // The size of each variable and kernel descriptor.
  std::map<std::string, uint32_t> objects() const {
    const std::string_view table = section(".dynsym");
    std::map<std::string, uint32_t> found;
    for (const Elf64_Sym& symbol : std::span(reinterpret_cast<const Elf64_Sym*>(table.data()),
                                             table.size() / sizeof(Elf64_Sym))) {
      if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT) {
        found[section(".dynstr").data() + symbol.st_name] = symbol.st_size;
      }
    }
    return found;
  }

 private:
  template <class T>
  const T* at(size_t offset) const {
    return reinterpret_cast<const T*>(bytes_.data() + offset);
  }

  std::string bytes_;
};

void load(Executable& executable, const CodeObject& code) {
  const auto program = [&]() -> Program& {
    if (!executable.program) {
      executable.program = std::make_unique<Program>(code.section(".llvmbc"));
    }
    return *executable.program;
  };
  for (const auto& [name, nbytes] : code.objects()) {
    // Nothing reads this mark of one compile, and bitcode from another compile lacks it.
    if (name.starts_with("__hip_cuid_")) continue;
    if (name.ends_with(".kd")) {
      const std::string kernel = name.substr(0, name.size() - 3);
      Symbol& symbol = executable.symbols[name];
      symbol = {HSA_SYMBOL_KIND_KERNEL, &symbol.kernel, nbytes,
                is_built_in(kernel) ? built_in_kernel(kernel) : program().kernel(kernel)};
    } else if (!code.section(".llvmbc").empty()) {
      executable.symbols[name] = {HSA_SYMBOL_KIND_VARIABLE, program().address(name), nbytes};
    }
  }
}

Executable& executable_of(hsa_executable_t executable) {
  return *reinterpret_cast<Executable*>(executable.handle);
}

}  // namespace
}  // namespace simulation

using namespace simulation;

hsa_status_t hsa_code_object_reader_create_from_memory(const void* bytes, size_t nbytes,
                                                       hsa_code_object_reader_t* out) {
  return answer(out, new CodeObject({static_cast<const char*>(bytes), nbytes}));
}

hsa_status_t hsa_code_object_reader_destroy(hsa_code_object_reader_t reader) {
  delete reinterpret_cast<CodeObject*>(reader.handle);
  return success;
}

hsa_status_t hsa_executable_create_alt(hsa_profile_t, hsa_default_float_rounding_mode_t,
                                       const char*, hsa_executable_t* out) {
  return answer(out, new Executable);
}

hsa_status_t hsa_executable_destroy(hsa_executable_t executable) {
  delete &executable_of(executable);
  return success;
}

hsa_status_t hsa_executable_load_agent_code_object(hsa_executable_t executable, hsa_agent_t,
                                                   hsa_code_object_reader_t reader, const char*,
                                                   hsa_loaded_code_object_t*) {
  try {
    load(executable_of(executable), *reinterpret_cast<CodeObject*>(reader.handle));
    return success;
  } catch (const std::runtime_error& error) {
    std::fprintf(stderr, "simulated_amd: cannot load a code object: %s\n", error.what());
    return HSA_STATUS_ERROR_INVALID_CODE_OBJECT;
  }
}

hsa_status_t hsa_executable_freeze(hsa_executable_t, const char*) { return success; }

hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t executable, const char* name,
                                               const hsa_agent_t*, hsa_executable_symbol_t* out) {
  auto& symbols = executable_of(executable).symbols;
  const auto found = symbols.find(name);
  return found == symbols.end() ? HSA_STATUS_ERROR_INVALID_SYMBOL_NAME : answer(out, &*found);
}

hsa_status_t hsa_executable_iterate_symbols(hsa_executable_t executable,
                                            hsa_status_t (*visit)(hsa_executable_t,
                                                                  hsa_executable_symbol_t, void*),
                                            void* data) {
  for (auto& entry : executable_of(executable).symbols) {
    if (auto status = visit(executable, {reinterpret_cast<uint64_t>(&entry)}, data)) {
      return status;
    }
  }
  return success;
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t handle,
                                            hsa_executable_symbol_info_t attribute, void* out) {
  const auto& [name, symbol] =
      *reinterpret_cast<decltype(Executable::symbols)::value_type*>(handle.handle);
  switch (attribute) {
    case HSA_EXECUTABLE_SYMBOL_INFO_TYPE:
      return answer(out, symbol.kind);
    case HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH:
      return answer<uint32_t>(out, name.size());
    case HSA_EXECUTABLE_SYMBOL_INFO_NAME:
      name.copy(static_cast<char*>(out), name.size());
      return success;
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT:
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS:
      return answer(out, symbol.address);
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE:
      return answer(out, symbol.nbytes);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK:
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_IS_CONST:
      return answer(out, false);
    default:
      return unknown_attribute;
  }
}
