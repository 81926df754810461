#include "device/program.h"

#include "device/intrinsics.h"
#include "device/translate.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Support/Endian.h>
#include <llvm/Support/TargetSelect.h>

#include <mutex>
#include <stdexcept>

namespace simulation {
namespace {

using namespace llvm;

void check(Error error) {
  if (error) throw std::runtime_error(toString(std::move(error)));
}

template <class T>
T checked(Expected<T> value) {
  check(value.takeError());
  return std::move(*value);
}

// A linked code object carries the bitcode of each part, and then that of the whole. Each is a
// magic word followed by blocks, whose second word says how many more there are.
std::string_view last_module(std::string_view bitcode) {
  size_t start = 0;
  for (size_t at = 0; at + 8 <= bitcode.size();) {
    if (bitcode.substr(at, 4) == "BC\xc0\xde") {
      start = at;
      at += 4;
    } else {
      at += 8 + 4 * size_t{support::endian::read32le(&bitcode[at + 4])};
    }
  }
  return bitcode.substr(start);
}

std::unique_ptr<orc::LLJIT> make_jit() {
  static std::once_flag once;
  std::call_once(once, [] {
    InitializeNativeTarget();
    InitializeNativeTargetAsmPrinter();
  });
  auto machine = checked(orc::JITTargetMachineBuilder::detectHost());
  // The bitcode is optimised already, and tests spend far longer compiling kernels than in them.
  machine.setCodeGenOptLevel(CodeGenOptLevel::None);
  auto jit = checked(orc::LLJITBuilder()
                         .setJITTargetMachineBuilder(std::move(machine))
                         .setPlatformSetUp(orc::setUpInactivePlatform)
                         .create());

  orc::SymbolMap symbols;
  for (const auto& [name, intrinsic] : intrinsics()) {
    symbols[jit->mangleAndIntern(host_name(name))] = {
        orc::ExecutorAddr::fromPtr(intrinsic.function), JITSymbolFlags::Exported};
  }
  orc::JITDylib& library = jit->getMainJITDylib();
  check(library.define(orc::absoluteSymbols(std::move(symbols))));
  // Code generation calls on these for maths and for conversions of 16-bit floats.
  for (const char* name : {"libm.so.6", "libgcc_s.so.1"}) {
    library.addGenerator(checked(orc::DynamicLibrarySearchGenerator::Load(name, '\0')));
  }
  return jit;
}

}  // namespace

Program::Program(std::string_view bitcode) {
  if (bitcode.empty()) {
    throw std::runtime_error("it has no bitcode. Compile it under tests/simulated_amd/run.");
  }
  auto context = std::make_unique<LLVMContext>();
  auto module =
      checked(parseBitcodeFile(MemoryBufferRef(last_module(bitcode), "code object"), *context));
  kernels_ = translate(*module);
  jit_ = make_jit();
#if LLVM_VERSION_MAJOR >= 21
  module->setTargetTriple(jit_->getTargetTriple());
#else
  module->setTargetTriple(jit_->getTargetTriple().str());
#endif
  module->setDataLayout(jit_->getDataLayout());
  check(jit_->addIRModule({std::move(module), std::move(context)}));
  variables_ = static_cast<const Variable*>(address(variable_table_name));
  for (const Variable* each = variables_; each->start; ++each) add_variable(*each);
}

Program::~Program() {
  for (const Variable* each = variables_; each->start; ++each) remove_variable(*each);
}

Kernel Program::kernel(const std::string& name) {
  void* const entry = address(entry_name(name));
  Kernel kernel = kernels_.at(name);
  kernel.entry = reinterpret_cast<decltype(kernel.entry)>(entry);
  return kernel;
}

void* Program::address(const std::string& symbol) {
  return checked(jit_->lookup(symbol)).toPtr<void*>();
}

}  // namespace simulation
