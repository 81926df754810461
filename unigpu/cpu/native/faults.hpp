// Turns a signal in queued work into a jump back to its worker, and passes all others on.
#pragma once

#include <sched.h>
#include <setjmp.h>
#include <signal.h>

#include <array>
#include <atomic>
#include <mutex>
#include <utility>

#include "division.hpp"

namespace unigpu::detail::cpu {

// The way out of the work that a thread is running.
struct Escape {
  sigjmp_buf target;
  int signal = 0;  // Zero if the work gave up by itself.
  int code = 0;
  char* address = nullptr;
  uintptr_t instruction = 0;
};

// Initial-exec, because a handler must not make the dynamic loader allocate.
inline thread_local Escape* current_escape __attribute__((tls_model("initial-exec")));

[[noreturn]] inline void leave_work() { siglongjmp(current_escape->target, 1); }

// Pages that are read-only for a moment while they are moved. A writer waits, then tries again.
class MovingPages {
 public:
  struct Move {
    explicit Move(MovingPages& pages) : pages(pages) { ++pages.phase_; }
    ~Move() { ++pages.phase_; }
    MovingPages& pages;
  };

  // Whether a write that faulted should be tried again. The move may have ended by now, so each
  // thread gets one more try after every move; a real fault then comes back at once.
  bool should_retry() const {
    static thread_local uint64_t seen __attribute__((tls_model("initial-exec")));
    uint64_t phase;
    while ((phase = phase_) % 2 == 1) sched_yield();
    return std::exchange(seen, phase) != phase;
  }

 private:
  std::atomic<uint64_t> phase_{0};  // Odd during a move.
};
inline MovingPages moving_pages;

class FaultHandlers {
 public:
  // Others, such as Python's faulthandler, replace handlers at any time, so this is called before
  // every piece of work.
  static void arm() {
    for (size_t index = 0; index < kSignals.size(); ++index) {
      struct sigaction found;
      sigaction(kSignals[index], nullptr, &found);
      if (!is_ours(found)) install(index);
    }
  }

  static inline std::mutex mutex;

 private:
  using Handler = void (*)(int, siginfo_t*, void*);
  static constexpr std::array<int, 5> kSignals{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};

  // A handler that we displace may itself pass signals on to an earlier one of ours. Each has its
  // own slot, with its own successor, so that such a chain ends.
  static constexpr size_t kSlots = 8;
  static inline struct sigaction displaced_[kSignals.size()][kSlots];
  static inline size_t slots_used_[kSignals.size()];

  template <size_t kSlot>
  static void handle_in_slot(int signal, siginfo_t* info, void* context) {
    handle(kSlot, signal, info, static_cast<ucontext_t*>(context));
  }

  static Handler handler(size_t slot) {
    static constexpr Handler kHandlers[kSlots] = {
        handle_in_slot<0>, handle_in_slot<1>, handle_in_slot<2>, handle_in_slot<3>,
        handle_in_slot<4>, handle_in_slot<5>, handle_in_slot<6>, handle_in_slot<7>};
    return kHandlers[slot];
  }

  static bool is_ours(const struct sigaction& action) {
    for (size_t slot = 0; slot < kSlots; ++slot) {
      if (action.sa_sigaction == handler(slot)) return true;
    }
    return false;
  }

  static void install(size_t index) {
    std::lock_guard lock(mutex);
    struct sigaction found, ours{};
    sigaction(kSignals[index], nullptr, &found);
    if (is_ours(found)) return;
    size_t slot = 0;
    while (slot < slots_used_[index] && displaced_[index][slot].sa_handler != found.sa_handler) {
      ++slot;
    }
    if (slot == kSlots) --slot;
    if (slot == slots_used_[index]) ++slots_used_[index];
    displaced_[index][slot] = found;
    ours.sa_sigaction = handler(slot);
    // Nothing is blocked in the handler, so jumping out of it leaves no mask to restore.
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    sigaction(kSignals[index], &ours, nullptr);
  }

  static uintptr_t instruction_of([[maybe_unused]] const ucontext_t* context) {
#if defined(__x86_64__)
    return context->uc_mcontext.gregs[REG_RIP];
#elif defined(__aarch64__)
    return context->uc_mcontext.pc;
#else
    return 0;
#endif
  }

  static void handle(size_t slot, int signal, siginfo_t* info, ucontext_t* context) {
    const bool from_instruction = info->si_code > 0;
    char* address = static_cast<char*>(info->si_addr);
    if (signal == SIGSEGV && info->si_code == SEGV_ACCERR && moving_pages.should_retry()) return;
    if (Escape* escape = current_escape; escape && from_instruction) {
      if (signal == SIGFPE && complete_division(context)) return;
      escape->signal = signal;
      escape->code = info->si_code;
      escape->address = address;
      escape->instruction = instruction_of(context);
      leave_work();
    }
    size_t index = 0;
    while (kSignals[index] != signal) ++index;
    const struct sigaction& next = displaced_[index][slot];
    if (next.sa_handler == SIG_IGN && !from_instruction) return;
    if (next.sa_handler == SIG_DFL || next.sa_handler == SIG_IGN) {
      ::signal(signal, SIG_DFL);
      raise(signal);
    } else if (next.sa_flags & SA_SIGINFO) {
      next.sa_sigaction(signal, info, context);
    } else {
      next.sa_handler(signal);
    }
  }
};

}  // namespace unigpu::detail::cpu
