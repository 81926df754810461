// Decides where the lanes of a wavefront wait for each other, and in which order.
#include "device/intrinsics.h"
#include "device/translate.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/LoopSimplify.h>

#include <stdexcept>

namespace simulation {

using namespace llvm;

namespace {

// The name in `intrinsics()` of what the instruction calls, or nothing.
StringRef host_callee(const Instruction& instruction) {
  const auto* call = dyn_cast<CallInst>(&instruction);
  StringRef name = call ? call->getCalledOperand()->getName() : "";
  return name.consume_front(host_name("")) ? name : "";
}

bool is_site(const Instruction& instruction) {
  const StringRef name = host_callee(instruction);
  return !name.empty() && intrinsics().at(name.str()).is_site;
}

// A call that may have sites inside it.
bool is_impure_call(const Instruction& instruction) {
  const auto* call = dyn_cast<CallInst>(&instruction);
  if (!call) return false;
  const Function* callee = call->getCalledFunction();
  if (!callee) return host_callee(instruction).empty();
  return !callee->isDeclaration() && (callee->isConvergent() || !callee->doesNotAccessMemory());
}

void insert_before(Instruction& place, const std::string& intrinsic) {
  IRBuilder<> builder(&place);
  call_host(builder, intrinsic, builder.getVoidTy());
}

// Code that counts on lockstep shows it by volatile accesses, and by atomics that publish.
bool needs_lockstep(const Instruction& instruction) {
  if (const auto* exchange = dyn_cast<AtomicCmpXchgInst>(&instruction)) {
    return isReleaseOrStronger(exchange->getSuccessOrdering());
  }
  return isa<LoadInst, StoreInst>(instruction) && instruction.isVolatile();
}

// Whether the value can change through no act of this lane.
bool polls(const Instruction& instruction) {
  const StringRef name = host_callee(instruction);
  const bool reads_clock =
      name.ends_with("counter") || name.ends_with("time") || name.contains("sendmsg.rtn");
  return reads_clock || instruction.isAtomic() || instruction.isVolatile() ||
         is_impure_call(instruction);
}

// Whether the loop's end depends on something that it polls.
bool is_spin(const Loop& loop) {
  SetVector<const Instruction*> dependent;
  for (const BasicBlock* block : loop.blocks()) {
    for (const Instruction& instruction : *block) {
      if (polls(instruction)) dependent.insert(&instruction);
    }
  }
  for (size_t i = 0; i < dependent.size(); ++i) {
    const Instruction* instruction = dependent[i];
    for (const User* user : instruction->users()) {
      if (loop.contains(cast<Instruction>(user))) dependent.insert(cast<Instruction>(user));
    }
    if (!instruction->isTerminator()) continue;
    if (loop.isLoopExiting(instruction->getParent())) return true;
    // A branch decides what the phis behind it hold, such as a flag named `done`.
    for (const BasicBlock* successor : successors(instruction)) {
      if (successor == loop.getHeader()) continue;
      for (const PHINode& phi : successor->phis()) dependent.insert(&phi);
    }
  }
  return false;
}

// No lane begins a turn before the others have ended the last. No lane leaves a spin before the
// others either, so a lock that would deadlock inside a real wavefront does so here.
void add_loop_sites(const Loop& loop) {
  Instruction& end_of_turn = *loop.getLoopLatch()->getTerminator();
  if (is_spin(loop)) {
    insert_before(end_of_turn, "sim.spin");
    SmallVector<BasicBlock*> exits;
    loop.getUniqueExitBlocks(exits);
    for (BasicBlock* exit : exits) insert_before(*exit->getFirstNonPHIIt(), "sim.spin_end");
  } else if (any_of(loop.blocks(), [](BasicBlock* block) { return any_of(*block, is_site); })) {
    insert_before(end_of_turn, "sim.meet");
  }
}

// Numbers the sites in the order of the control flow, with each loop's before any that follow it.
void number_sites(const std::vector<BasicBlock*>& order, const LoopInfo& loops, const Loop* region,
                  unsigned& count) {
  for (BasicBlock* block : order) {
    const Loop* loop = loops.getLoopFor(block);
    if (loop == region) {
      for (Instruction& site : make_filter_range(*block, is_site)) {
        site.setOperand(0, ConstantInt::get(site.getOperand(0)->getType(), ++count));
      }
    } else if (loop && loop->getHeader() == block && loop->getParentLoop() == region) {
      number_sites(order, loops, loop, count);
    }
  }
}

}  // namespace

void place_sites(Function& function) {
  for (Instruction& instruction : make_early_inc_range(instructions(function))) {
    if (needs_lockstep(instruction)) {
      insert_before(instruction, "sim.meet");
    } else if (is_impure_call(instruction)) {
      insert_before(instruction, "sim.enter_call");
      insert_before(*instruction.getNextNode(), "sim.leave_call");
    }
  }

  DominatorTree dominators(function);
  LoopInfo loops(dominators);
  // This gives each loop one back edge, and exits that only it leads to.
  for (Loop* loop : std::vector(loops.begin(), loops.end())) {
    simplifyLoop(loop, &dominators, &loops, nullptr, nullptr, nullptr, false);
  }
  const auto outermost_first = loops.getLoopsInPreorder();
  for (const Loop* loop : reverse(outermost_first)) add_loop_sites(*loop);

  const ReversePostOrderTraversal<Function*> order(&function);
  unsigned count = 0;
  number_sites({order.begin(), order.end()}, loops, nullptr, count);
  if (count > UINT16_MAX) throw std::runtime_error(function.getName().str() + " is too large");
}

}  // namespace simulation
