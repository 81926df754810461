// Threads that take tickets from one queue. There is always a thread for each ticket, up to a
// limit far above the number of cores, so work that spins never keeps other work from running.
#pragma once

#include <fenv.h>
#include <pthread.h>

#include <condition_variable>
#include <deque>

#include "block.hpp"

namespace unigpu::detail::cpu {

using Lock = std::unique_lock<std::mutex>;

inline unsigned count_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::max(1L, sysconf(_SC_NPROCESSORS_ONLN));
}

// Every method needs `mutex` to be held, and `serve` is called with it held.
template <class Ticket>
class Workers {
 public:
  using Serve = std::function<void(const Ticket&, Block&, Lock&)>;

  Workers(std::mutex& mutex, Serve serve) : mutex_(mutex), serve_(std::move(serve)) {}

  const unsigned cores = count_cores();

  // Throws unless there is a worker, so that queued work is sure to run.
  void require_one() {
    if (total_ == 0 && !spawn()) throw std::system_error(EAGAIN, std::generic_category());
  }

  void post(const Ticket& ticket) {
    tickets_.push_back(ticket);
    has_tickets_ = true;
  }

  void withdraw(const Ticket& ticket) {
    tickets_.erase(std::remove(tickets_.begin(), tickets_.end(), ticket), tickets_.end());
  }

  unsigned spare_cores() const { return cores - std::min<size_t>(cores, busy + tickets_.size()); }

  // Finds a thread for each ticket that was posted.
  void dispatch() {
    while (looking_ < tickets_.size()) {
      if (sleeping_ > 0) {
        --sleeping_;
        ++looking_;
        ++wakeups_;
        wake_.notify_one();
      } else if (total_ >= cores + kExtraWorkers || !spawn()) {
        return;
      }
    }
  }

  // In a forked child, which has none of the threads.
  void forget() {
    tickets_.clear();
    total_ = busy = looking_ = sleeping_ = wakeups_ = 0;
    new (&wake_) std::condition_variable;
  }

  unsigned busy = 0;  // Kept by `serve`.

 private:
  static constexpr unsigned kExtraWorkers = 256;
  static constexpr uint64_t kPollNs = 30'000;
  static constexpr std::chrono::seconds kIdleLifetime{5};

  struct Worker {
    Workers* pool;
    GuardedPages signal_stack{256 << 10};
    Block block;
  };

  bool spawn() {
    std::unique_ptr<Worker> worker;
    try {
      worker.reset(new Worker);
    } catch (const std::bad_alloc&) {
      return false;
    }
    worker->pool = this;
    // Signals from outside, such as Ctrl-C, are for the program's own threads.
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGPROF}) {
      sigdelset(&blocked, signal);
    }
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    pthread_t thread;
    const int error = pthread_create(&thread, nullptr, thread_main, worker.get());
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (error != 0) return false;
    worker.release();
    pthread_detach(thread);
    ++total_;
    ++looking_;
    return true;
  }

  static void* thread_main(void* argument) {
    const std::unique_ptr<Worker> worker(static_cast<Worker*>(argument));
    pthread_setname_np(pthread_self(), "unigpu-cpu");
    fesetenv(FE_DFL_ENV);
    stack_t stack{};
    stack.ss_sp = worker->signal_stack.begin();
    stack.ss_size = worker->signal_stack.size();
    sigaltstack(&stack, nullptr);
    current_block = &worker->block;
    worker->pool->serve_tickets(worker->block);
    stack.ss_flags = SS_DISABLE;
    sigaltstack(&stack, nullptr);
    return nullptr;
  }

  void serve_tickets(Block& block) {
    Lock lock(mutex_);
    while (wait_for_ticket(lock)) {
      const Ticket ticket = std::move(tickets_.front());
      tickets_.pop_front();
      --looking_;
      dispatch();
      serve_(ticket, block, lock);
      ++looking_;
    }
    --total_;
  }

  // Returns false if the thread is one too many and should end.
  bool wait_for_ticket(Lock& lock) {
    while (tickets_.empty()) {
      // Polling for a moment spares a loop of small launches a wake-up each.
      has_tickets_ = false;
      lock.unlock();
      for (const uint64_t end = now_ns() + kPollNs; !has_tickets_ && now_ns() < end;) sched_yield();
      lock.lock();
      if (!tickets_.empty()) break;
      --looking_;
      ++sleeping_;
      while (!wake_.wait_for(lock, kIdleLifetime, [&] { return wakeups_ > 0; })) {
        if (total_ > cores) {
          --sleeping_;
          return false;
        }
      }
      --wakeups_;
    }
    return true;
  }

  std::mutex& mutex_;
  Serve serve_;
  std::condition_variable wake_;
  std::deque<Ticket> tickets_;
  std::atomic<bool> has_tickets_{false};
  size_t total_ = 0, looking_ = 0, sleeping_ = 0, wakeups_ = 0;
};

}  // namespace unigpu::detail::cpu
