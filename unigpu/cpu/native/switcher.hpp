// Moves control between a worker's own stack and those of a block's threads.
//
// A suspended context is a pointer into its stack; for a kernel's thread, all of its state lies
// between `lowest_byte(context)` and the top. `choose` runs on a spare stack, and so is free to
// copy a thread's stack out and in.
#pragma once

#include <cstdint>

#include "pages.hpp"

#if defined(__x86_64__) && !defined(UNIGPU_PORTABLE_SWITCH)
#define UNIGPU_NATIVE_SWITCH 1
#else
#include <ucontext.h>
#endif

namespace unigpu::detail::cpu {

// A context, and what the call that suspended it is to return.
struct Resume {
  void* context;
  uint64_t value;
};

extern "C" Resume unigpu_choose(void* suspended);

#ifdef UNIGPU_NATIVE_SWITCH

// Defines the function `name`, which suspends its caller and calls `handler` with the same five
// arguments and then the context. That returns what to resume, or `Switcher::to_chooser()`.
//
// Kernels cannot change the floating-point modes, so only the callee-saved registers are kept. It
// ends in a jump, since the processor would predict a return to the thread that has just left.
#define UNIGPU_SUSPENDING(name, handler)                                                     \
  asm(".pushsection .text; .p2align 5; .globl " #name "; .type " #name ", @function\n" #name \
      ": .cfi_startproc\n"                                                                   \
      "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"                   \
      "mov %rsp, %r9; sub $8, %rsp\n"                                                        \
      ".cfi_def_cfa_offset 64; .cfi_offset %rbp, -16\n"                                      \
      "call " #handler                                                                       \
      "; test %rax, %rax; jz 2f\n"                                                           \
      "1: mov %rax, %rsp; mov %rdx, %rax\n"                                                  \
      "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; pop %rcx; jmp *%rcx\n"    \
      "2: lea 8(%rsp), %rdi; mov %rdx, %rsp; call unigpu_choose; jmp 1b\n"                   \
      ".cfi_endproc; .size " #name ", . - " #name "; .popsection");

extern "C" uint64_t unigpu_suspend();

class Switcher {
 public:
  uint64_t suspend() { return unigpu_suspend(); }

  Resume to_chooser() const { return {nullptr, uintptr_t(spare_.end())}; }

  // A context that calls `body`, which never returns, below `top`.
  void* start(char* top, size_t, void (*body)()) {
    void** frame = reinterpret_cast<void**>(top) - 8;
    frame[6] = reinterpret_cast<void*>(body);
    frame[7] = nullptr;
    return frame;
  }

  static char* lowest_byte(void* context) { return static_cast<char*>(context); }

  // The caller's frame pointer, which its return address follows.
  static const void* frame_of(void* context) { return static_cast<void**>(context) + 5; }

 private:
  GuardedPages spare_{256 << 10};
};

#else

class Switcher {
 public:
  __attribute__((noinline)) uint64_t suspend() {
    Context here;
    here.lowest_byte = frame_of_callee();
    suspended_ = &here;
    active_ = this;
    prepare(choosing_, spare_.end(), spare_.size(), run_chooser);
    swapcontext(&here.registers, &choosing_.registers);
    return value_;
  }

  void* start(char* top, size_t size, void (*body)()) {
    prepare(starting_, top, size, body);
    return &starting_;
  }

  static char* lowest_byte(void* context) { return static_cast<Context*>(context)->lowest_byte; }

 private:
  struct Context {
    ucontext_t registers;
    char* lowest_byte;
  };

  __attribute__((noinline)) static char* frame_of_callee() {
    return static_cast<char*>(__builtin_frame_address(0));
  }

  static void prepare(Context& context, char* top, size_t size, void (*body)()) {
    getcontext(&context.registers);
    context.registers.uc_stack.ss_sp = top - size;
    context.registers.uc_stack.ss_size = size;
    context.registers.uc_link = nullptr;
    makecontext(&context.registers, body, 0);
  }

  static void run_chooser() {
    const Resume next = unigpu_choose(active_->suspended_);
    active_->value_ = next.value;
    setcontext(&static_cast<Context*>(next.context)->registers);
  }

  static inline thread_local Switcher* active_;
  uint64_t value_;
  GuardedPages spare_{256 << 10};
  Context choosing_, starting_;
  Context* suspended_;
};

#endif

}  // namespace unigpu::detail::cpu
