// Moves control between a worker's own stack and its kernel stack.
//
// A suspended context is a pointer into its stack; for a kernel's thread, all of its state lies
// between `lowest_byte(context)` and the top. Every switch goes through `choose`, which runs on
// neither stack's live part and so is free to copy the kernel stack out and in.
#pragma once

#include <cstdint>

#include "pages.hpp"

#if defined(__x86_64__) && !defined(UNIGPU_PORTABLE_SWITCH)
#define UNIGPU_NATIVE_SWITCH 1
#else
#include <ucontext.h>
#endif

namespace unigpu::detail::cpu {

// Is given the context that was just suspended, and returns the one to resume.
using Chooser = void* (*)(void* suspended);

#ifdef UNIGPU_NATIVE_SWITCH

extern "C" void unigpu_cpu_switch(Chooser choose, void* spare_stack_top);

// Kernels cannot change the floating-point modes, so only the callee-saved registers are kept.
asm(R"(
    .pushsection .text
    .p2align 4
    .hidden unigpu_cpu_switch
    .globl unigpu_cpu_switch
    .type unigpu_cpu_switch, @function
  unigpu_cpu_switch:
    push %rbp
    push %rbx
    push %r12
    push %r13
    push %r14
    push %r15
    mov %rdi, %rax
    mov %rsp, %rdi
    mov %rsi, %rsp
    call *%rax
    mov %rax, %rsp
    pop %r15
    pop %r14
    pop %r13
    pop %r12
    pop %rbx
    pop %rbp
    ret
    .size unigpu_cpu_switch, . - unigpu_cpu_switch
    .popsection
)");

class Switcher {
 public:
  explicit Switcher(Chooser choose) : choose_(choose) {}

  void suspend() { unigpu_cpu_switch(choose_, spare_.end()); }

  // A context that calls `body`, which never returns, at the top of `stack`.
  void* start(const GuardedPages& stack, void (*body)()) {
    void** frame = reinterpret_cast<void**>(stack.end()) - 8;
    frame[6] = reinterpret_cast<void*>(body);
    frame[7] = nullptr;
    return frame;
  }

  static char* lowest_byte(void* context) { return static_cast<char*>(context); }

 private:
  Chooser choose_;
  GuardedPages spare_{256 << 10};
};

#else

class Switcher {
 public:
  explicit Switcher(Chooser choose) : choose_(choose) {}

  __attribute__((noinline)) void suspend() {
    Context here;
    here.lowest_byte = frame_of_callee();
    suspended_ = &here;
    active_ = this;
    prepare(choosing_, spare_, run_chooser);
    swapcontext(&here.registers, &choosing_.registers);
  }

  void* start(const GuardedPages& stack, void (*body)()) {
    prepare(starting_, stack, body);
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

  static void prepare(Context& context, const GuardedPages& stack, void (*body)()) {
    getcontext(&context.registers);
    context.registers.uc_stack.ss_sp = stack.begin();
    context.registers.uc_stack.ss_size = stack.size();
    context.registers.uc_link = nullptr;
    makecontext(&context.registers, body, 0);
  }

  static void run_chooser() {
    setcontext(&static_cast<Context*>(active_->choose_(active_->suspended_))->registers);
  }

  static inline thread_local Switcher* active_;
  Chooser choose_;
  GuardedPages spare_{256 << 10};
  Context choosing_, starting_;
  Context* suspended_;
};

#endif

}  // namespace unigpu::detail::cpu
