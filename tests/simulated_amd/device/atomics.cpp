// Finds the atomic instructions that a kernel would have, and checks the memory that each meets.
//
// The rules are those of "Hardware atomics operation support" in ROCm's manual, for devices on a
// PCIe bus with atomics.
#include "device/atomics.h"

#include "device/block.h"
#include "device/translate.h"

#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/IR/InstIterator.h>

#include <mutex>
#include <stdexcept>

namespace simulation {

using namespace llvm;

namespace {

// AMD's code generator replaces some atomic operations by compare-and-swap or by a load. This is
// the pass that does so, and each operation that it leaves becomes an instruction.
void expand_as_amd_does(Module& module) {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUTargetMC();
  });
  const char* triple = LLVMGetTarget(wrap(&module));
  LLVMTargetRef target;
  if (LLVMGetTargetFromTriple(triple, &target, nullptr)) {
    throw std::runtime_error(std::string("LLVM has no target ") + triple);
  }
  // Each function names its own processor.
  LLVMTargetMachineRef machine = LLVMCreateTargetMachine(
      target, triple, "", "", LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelDefault);
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(wrap(&module), "atomic-expand", machine, options);
  LLVMDisposePassBuilderOptions(options);
  LLVMDisposeTargetMachine(machine);
  if (error) throw std::runtime_error(LLVMGetErrorMessage(error));
}

// Before LLVM 20, Clang's builtin for a float addition is an intrinsic and not an `atomicrmw`.
void replace_float_intrinsic(Instruction& instruction) {
  auto* call = dyn_cast<CallInst>(&instruction);
  const StringRef name = call ? call->getCalledOperand()->getName() : "";
  if (!name.starts_with("llvm.amdgcn.global.atomic.fadd.")) return;
  call->replaceAllUsesWith(IRBuilder<>(call).CreateAtomicRMW(
      AtomicRMWInst::FAdd, call->getArgOperand(0), call->getArgOperand(1), MaybeAlign(),
      AtomicOrdering::Monotonic, call->getContext().getOrInsertSyncScopeID("agent")));
  call->eraseFromParent();
}

bool has_system_scope(const AtomicRMWInst& atomic) {
  return atomic.getSyncScopeID() == SyncScope::System ||
         atomic.getSyncScopeID() == atomic.getContext().getOrInsertSyncScopeID("one-as");
}

void add_check(AtomicRMWInst& atomic) {
  const AtomicRMWInst::BinOp operation = atomic.getOperation();
  if (operation == AtomicRMWInst::Add || operation == AtomicRMWInst::Xchg) return;
  // These chips do a load and a store where PCIe has no operation, which only their own waves see
  // as one step.
  const StringRef chip = atomic.getFunction()->getFnAttribute("target-cpu").getValueAsString();
  const bool emulates =
      chip.starts_with("gfx94") || chip.starts_with("gfx95") || chip.starts_with("gfx12");
  if (emulates && !has_system_scope(atomic)) return;
  IRBuilder<> builder(&atomic);
  call_host(builder, "sim.check_atomic", builder.getVoidTy(),
            {builder.CreateAddrSpaceCast(atomic.getPointerOperand(), builder.getPtrTy()),
             builder.getInt32(operation),
             builder.getInt32(atomic.isFloatingPointOperation() && !emulates)});
}

}  // namespace

void add_atomic_checks(Module& module) {
  expand_as_amd_does(module);
  for (Function& function : module) {
    for (Instruction& instruction : make_early_inc_range(instructions(function))) {
      replace_float_intrinsic(instruction);
    }
    for (Instruction& instruction : instructions(function)) {
      if (auto* atomic = dyn_cast<AtomicRMWInst>(&instruction)) add_check(*atomic);
    }
  }
}

void check_atomic(const void* address, unsigned operation, unsigned needs_cache) {
  const Block& block = *Block::current;
  if (block.is_shared(address) || block.is_private(address)) return;
  const Place place = place_of(address);
  if (place == Place::own || (place == Place::own_fine_grained && !needs_cache)) return;
  const char* memory = place == Place::host   ? "host"
                       : place == Place::peer ? "peer"
                                              : "fine-grained";
  fail("the kernel " + block.kernel->name + " has an atomic " +
       AtomicRMWInst::getOperationName(AtomicRMWInst::BinOp(operation)).str() + " on " + memory +
       " memory, where the hardware would lose updates");
}

}  // namespace simulation
