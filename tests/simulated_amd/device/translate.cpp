// Address spaces are left in place: LLVM's x86 back end treats all of AMD's as ordinary memory.
#include "device/translate.h"

#include "device/atomics.h"
#include "device/intrinsics.h"

#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/ReplaceConstant.h>

#include <stdexcept>

namespace simulation {

using namespace llvm;

namespace {

constexpr unsigned global_address_space = 1, shared_address_space = 3;

[[noreturn]] void refuse(const Twine& what, const Instruction& place) {
  throw std::runtime_error(
      (what + ", in " + place.getFunction()->getName() + ", is not simulated").str());
}

void replace(Instruction& old, Value* replacement) {
  if (!old.getType()->isVoidTy()) old.replaceAllUsesWith(replacement);
  old.eraseFromParent();
}

// Variables

void drop_bookkeeping(Module& module) {
  StripDebugInfo(module);
  for (GlobalVariable& variable : make_early_inc_range(module.globals())) {
    if (!variable.getName().starts_with("llvm.")) continue;
    variable.replaceAllUsesWith(PoisonValue::get(variable.getType()));
    variable.eraseFromParent();
  }
  for (GlobalObject& object : module.global_objects()) {
    object.setComdat(nullptr);
    object.setSection("");
    if (object.hasLocalLinkage() || object.isDeclaration()) continue;
    object.setLinkage(GlobalValue::ExternalLinkage);
    object.setVisibility(GlobalValue::DefaultVisibility);
    // The host may write to any variable that it can name.
    if (auto* variable = dyn_cast<GlobalVariable>(&object)) variable->setConstant(false);
  }
}

void add_variable_table(Module& module) {
  IRBuilder<> builder(module.getContext());
  auto* row = StructType::get(builder.getPtrTy(global_address_space), builder.getInt64Ty());
  std::vector<Constant*> rows;
  for (GlobalVariable& variable : module.globals()) {
    if (variable.getAddressSpace() != global_address_space || variable.isDeclaration()) continue;
    const uint64_t nbytes = module.getDataLayout().getTypeAllocSize(variable.getValueType());
    if (nbytes) rows.push_back(ConstantStruct::get(row, &variable, builder.getInt64(nbytes)));
  }
  rows.push_back(Constant::getNullValue(row));
  Constant* table = ConstantArray::get(ArrayType::get(row, rows.size()), rows);
  new GlobalVariable(module, table->getType(), true, GlobalValue::ExternalLinkage, table,
                     variable_table_name);
}

// threadIdx and its like are declared but have no storage. Their addresses are never read through.
void define_weak_variables(Module& module) {
  for (GlobalVariable& variable : module.globals()) {
    if (!variable.hasExternalWeakLinkage()) continue;
    variable.setLinkage(GlobalValue::InternalLinkage);
    variable.setInitializer(Constant::getNullValue(variable.getValueType()));
  }
}

void move_into_shared_memory(GlobalVariable& variable, uint64_t offset) {
  convertUsersOfConstantsToInstructions({&variable});
  variable.removeDeadConstantUsers();
  std::map<Function*, Value*> addresses;
  for (Use& use : make_early_inc_range(variable.uses())) {
    Function* function = cast<Instruction>(use.getUser())->getFunction();
    Value*& address = addresses[function];
    if (!address) {
      IRBuilder<> builder(&*function->getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
      Value* start = call_host(builder, "sim.shared_memory", variable.getType());
      address = builder.CreateConstGEP1_64(builder.getInt8Ty(), start, offset);
    }
    use.set(address);
  }
  variable.eraseFromParent();
}

// Several queues may run a kernel at once, so `__shared__` variables become offsets into memory
// that belongs to the running block. Returns the offset of dynamic shared memory.
uint64_t place_shared_variables(Module& module) {
  const DataLayout& layout = module.getDataLayout();
  std::vector<GlobalVariable*> dynamic;
  uint64_t end = 0;
  for (GlobalVariable& variable : make_early_inc_range(module.globals())) {
    if (variable.getAddressSpace() != shared_address_space) continue;
    if (variable.isDeclaration()) {
      dynamic.push_back(&variable);
      continue;
    }
    const uint64_t offset = alignTo(end, layout.getPreferredAlign(&variable));
    end = offset + layout.getTypeAllocSize(variable.getValueType());
    move_into_shared_memory(variable, offset);
  }
  end = alignTo(end, 1024);
  for (GlobalVariable* variable : dynamic) move_into_shared_memory(*variable, end);
  return end;
}

// Instructions

Type* widened(Type* type) {
  if (type->isHalfTy()) return Type::getFloatTy(type->getContext());
  const bool is_narrow = type->isIntegerTy() && type->getIntegerBitWidth() < 32;
  return is_narrow ? Type::getInt32Ty(type->getContext()) : type;
}

Value* convert(IRBuilder<>& builder, Value* value, Type* type) {
  if (value->getType() == type) return value;
  return type->isIntegerTy() ? builder.CreateZExtOrTrunc(value, type)
                             : builder.CreateFPCast(value, type);
}

Value* ballot(IRBuilder<>& builder, Value* predicate, Type* mask_type) {
  Value* votes = call_host(builder, "llvm.amdgcn.ballot.i64", builder.getInt64Ty(),
                           {builder.CreateZExt(predicate, builder.getInt32Ty())});
  return convert(builder, votes, mask_type);
}

// AMD's headers use empty assembly statements to hide a value from the optimiser. A wait for memory
// is as good as empty, since the host has finished every access.
void translate_assembly(CallInst& call) {
  const StringRef text = cast<InlineAsm>(call.getCalledOperand())->getAsmString();
  const bool is_wait = text == "s_waitcnt vmcnt(0)" || text == "s_wait_storecnt 0";
  const bool is_empty = is_wait || text.trim().empty() || text.trim().starts_with(";");
  const bool is_identity =
      call.arg_size() == 1 && call.getArgOperand(0)->getType() == call.getType();
  if (!is_empty || !(is_identity || call.getType()->isVoidTy())) {
    refuse("the assembly \"" + text + "\"", call);
  }
  replace(call, is_identity ? call.getArgOperand(0) : nullptr);
}

// x86 would work in single precision, and so round twice.
Value* half_fma(IRBuilder<>& builder, CallInst& call) {
  Type* wide = call.getType()->getWithNewType(builder.getDoubleTy());
  std::vector<Value*> arguments;
  for (Value* value : call.args()) arguments.push_back(builder.CreateFPExt(value, wide));
  Value* result = builder.CreateIntrinsic(wide, llvm::Intrinsic::fma, arguments);
  return builder.CreateFPTrunc(result, call.getType());
}

// AMD's minimum and maximum put -0 below +0, and x86's do not.
Value* extremum(IRBuilder<>& builder, CallInst& call) {
  const bool is_minimum = call.getIntrinsicID() == llvm::Intrinsic::minnum;
  Value *a = call.getArgOperand(0), *b = call.getArgOperand(1);
  Value* ordered = is_minimum ? builder.CreateMinimum(a, b) : builder.CreateMaximum(a, b);
  return builder.CreateSelect(builder.CreateFCmpOEQ(a, b), ordered, builder.Insert(call.clone()));
}

// Null if the call may stay as it is.
Value* translate_intrinsic(CallInst& call, std::string name) {
  IRBuilder<> builder(&call);
  const auto argument = [&](unsigned i) { return call.getArgOperand(i); };
  if (name.starts_with("llvm.canonicalize.")) return argument(0);
  if (name.starts_with("llvm.fma.") && name.ends_with("f16")) return half_fma(builder, call);
  if (name.starts_with("llvm.minnum.") || name.starts_with("llvm.maxnum."))
    return extremum(builder, call);
  if (name.starts_with("llvm.amdgcn.icmp.") || name.starts_with("llvm.amdgcn.fcmp.")) {
    const auto predicate = CmpInst::Predicate(cast<ConstantInt>(argument(2))->getZExtValue());
    Value* vote = builder.CreateCmp(predicate, argument(0), argument(1));
    return ballot(builder, vote, call.getType());
  }
  if (name.starts_with("llvm.amdgcn.class.") && isa<ConstantInt>(argument(1))) {
    return builder.createIsFPClass(argument(0), cast<ConstantInt>(argument(1))->getZExtValue());
  }

  const StringRef chip = call.getFunction()->getFnAttribute("target-cpu").getValueAsString();
  if (name == "llvm.readcyclecounter" && chip.starts_with("gfx11")) {
    name = "sim.short_cycle_counter";
  }
  if (name.starts_with("llvm.amdgcn.") && name.ends_with(".f16")) {
    name.replace(name.size() - 2, 2, "32");
  }
  if (!intrinsics().contains(name)) {
    const bool is_amd = name.starts_with("llvm.amdgcn.") || name.starts_with("llvm.read_reg");
    if (is_amd) refuse("the intrinsic " + name, call);
    return nullptr;
  }
  std::vector<Value*> arguments;
  for (Value* value : call.args()) {
    arguments.push_back(convert(builder, value, widened(value->getType())));
  }
  Value* result = call_host(builder, name, widened(call.getType()), arguments);
  return convert(builder, result, call.getType());
}

// x86 faults on these divisions, where a GPU gives some number.
void make_division_total(Instruction& division) {
  if (isa<ConstantInt>(division.getOperand(1))) return;
  IRBuilder<> builder(&division);
  Type* type = division.getType();
  Value *dividend = division.getOperand(0), *divisor = division.getOperand(1);
  Value* faults = builder.CreateIsNull(divisor);
  if (division.getOpcode() == Instruction::SDiv || division.getOpcode() == Instruction::SRem) {
    Value* lowest = ConstantInt::get(type, APInt::getSignMask(type->getScalarSizeInBits()));
    Value* overflows =
        builder.CreateAnd(builder.CreateICmpEQ(dividend, lowest),
                          builder.CreateICmpEQ(divisor, Constant::getAllOnesValue(type)));
    faults = builder.CreateOr(faults, overflows);
  }
  division.setOperand(1, builder.CreateSelect(faults, ConstantInt::get(type, 1), divisor));
}

// AMD's conversions to 32-bit integers saturate.
void make_conversion_saturate(Instruction& conversion) {
  if (conversion.getType()->getScalarSizeInBits() != 32) return;
  IRBuilder<> builder(&conversion);
  const auto id =
      isa<FPToSIInst>(conversion) ? llvm::Intrinsic::fptosi_sat : llvm::Intrinsic::fptoui_sat;
  replace(conversion,
          builder.CreateIntrinsic(conversion.getType(), id, {conversion.getOperand(0)}));
}

void translate_instruction(Instruction& instruction) {
  if (auto* call = dyn_cast<CallInst>(&instruction)) {
    if (call->isInlineAsm()) return translate_assembly(*call);
    const Function* callee = call->getCalledFunction();
    if (!callee || !callee->isIntrinsic()) return;
    if (Value* value = translate_intrinsic(*call, callee->getName().str())) {
      replace(*call, value);
    }
  } else if (instruction.isIntDivRem()) {
    make_division_total(instruction);
  } else if (isa<FPToSIInst, FPToUIInst>(instruction)) {
    make_conversion_saturate(instruction);
  } else if (auto* fence = dyn_cast<FenceInst>(&instruction)) {
    // Only a fence that reaches beyond the block concerns other threads of the host.
    const SyncScope::ID agent = fence->getContext().getOrInsertSyncScopeID("agent");
    if (fence->getSyncScopeID() == agent) fence->setSyncScopeID(SyncScope::System);
  } else if (isa<IntToPtrInst>(instruction)) {
    const DataLayout& layout = instruction.getModule()->getDataLayout();
    if (layout.getPointerTypeSize(instruction.getType()) != sizeof(void*)) {
      refuse("making a 32-bit pointer from an integer", instruction);
    }
  }
}

// Kernels

// Adds the function that reads a kernel's arguments from a packet's buffer and calls the kernel.
// Returns where the user's arguments end.
uint64_t add_entry(Function& kernel) {
  Module& module = *kernel.getParent();
  const DataLayout& layout = module.getDataLayout();
  IRBuilder<> builder(module.getContext());
  auto* type = FunctionType::get(builder.getVoidTy(), {builder.getPtrTy()}, false);
  auto* entry =
      Function::Create(type, Function::ExternalLinkage, entry_name(kernel.getName().str()), module);
  builder.SetInsertPoint(BasicBlock::Create(module.getContext(), "", entry));

  std::vector<Value*> arguments;
  uint64_t end = 0;
  for (Argument& parameter : kernel.args()) {
    // A struct is passed as a pointer into the buffer.
    const bool in_place = parameter.hasByRefAttr();
    Type* stored = in_place ? parameter.getParamByRefType() : parameter.getType();
    const MaybeAlign declared = in_place ? parameter.getParamAlign() : MaybeAlign();
    const uint64_t offset = alignTo(end, layout.getValueOrABITypeAlignment(declared, stored));
    end = offset + layout.getTypeAllocSize(stored);
    Value* address = builder.CreateConstGEP1_64(builder.getInt8Ty(), entry->getArg(0), offset);
    arguments.push_back(in_place ? builder.CreateAddrSpaceCast(address, parameter.getType())
                                 : builder.CreateAlignedLoad(stored, address, Align(1)));
  }
  kernel.setCallingConv(CallingConv::C);
  kernel.setAttributes({});
  builder.CreateCall(&kernel, arguments);
  builder.CreateRetVoid();
  return end;
}

}  // namespace

CallInst* call_host(IRBuilder<>& builder, const std::string& intrinsic, Type* result,
                    ArrayRef<Value*> arguments) {
  std::vector<Value*> values;
  if (intrinsics().at(intrinsic).is_site) values.push_back(builder.getInt32(0));
  values.insert(values.end(), arguments.begin(), arguments.end());
  std::vector<Type*> types;
  for (Value* value : values) types.push_back(value->getType());
  Module& module = *builder.GetInsertBlock()->getModule();
  auto* type = FunctionType::get(result, types, false);
  return builder.CreateCall(module.getOrInsertFunction(host_name(intrinsic), type), values);
}

std::map<std::string, Kernel> translate(Module& module) {
  drop_bookkeeping(module);
  add_atomic_checks(module);
  add_variable_table(module);
  define_weak_variables(module);
  const uint64_t dynamic_shared_offset = place_shared_variables(module);
  std::vector<Function*> functions;
  for (Function& function : module) {
    if (!function.isDeclaration()) functions.push_back(&function);
  }
  std::map<std::string, Kernel> kernels;
  for (Function* function : functions) {
    for (Instruction& instruction : make_early_inc_range(instructions(*function))) {
      translate_instruction(instruction);
    }
    function->removeFnAttr("target-cpu");
    function->removeFnAttr("target-features");
    place_sites(*function);
    if (function->getCallingConv() == CallingConv::AMDGPU_KERNEL) {
      const std::string name = function->getName().str();
      kernels[name] = {name, nullptr, alignTo(add_entry(*function), 8), dynamic_shared_offset};
    }
  }
  return kernels;
}

}  // namespace simulation
