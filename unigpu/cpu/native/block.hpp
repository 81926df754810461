// Runs the threads of one block on one worker.
//
// A block starts as a plain loop over its threads, inside the image. A thread that has to wait is
// set aside by copying the used part of the kernel stack, and the loop starts again after it. So
// all threads have their locals at the same addresses, as on a GPU, and one guard serves them all.
#pragma once

#include <time.h>

#include <algorithm>
#include <cstdlib>

#include "module.hpp"
#include "switcher.hpp"
#include "warp.hpp"
#include "work.hpp"

namespace unigpu::detail::cpu {

// These two are mirrored in variant.py.
constexpr unsigned kMaxThreads = 1024;
constexpr unsigned kMaxSharedBytes = 227 << 10;
// Twice a GPU's limit on local memory, which leaves room for the C library's frames.
constexpr size_t kKernelStackBytes = 1 << 20;

inline std::string spell_index(uint64_t rank, const unsigned* shape) {
  return format("(%lu, %lu, %lu)", rank % shape[0], rank / shape[0] % shape[1],
                rank / shape[0] / shape[1]);
}

// Is told how a block's threads synchronise.
class BlockObserver {
 public:
  // `frame` is that of the engine's function that the kernel called.
  virtual void on_arrival(unsigned thread, int line, uintptr_t instruction, const void* frame) = 0;
  virtual void on_barrier() = 0;
  virtual void on_meeting(unsigned first_thread, const Warp& warp, LaneMask group) = 0;
  virtual void on_exit(unsigned thread) = 0;
  virtual void pause() = 0;
  virtual void resume() = 0;
};

inline thread_local Block* current_block __attribute__((tls_model("initial-exec")));

class Block {
 public:
  // Set by a launch before it runs blocks here.
  Work* work = nullptr;
  const Function* function = nullptr;
  char* thread_locals = nullptr;
  BlockContext context{};
  BlockObserver* observer = nullptr;
  // Asks for one more worker, for blocks that this one may be waiting for.
  std::function<void()> recruit;

  const GuardedPages stack{kKernelStackBytes};

  ~Block() {
    for (Saved& saved : saved_) free(saved.bytes);
  }

  void run() {
    size_ = live_ = context.block[0] * context.block[1] * context.block[2];
    warp_size_ = function->module->layout.warp_size;
    engine_starts_threads_ = function->module->layout.engine_starts_threads;
    started_ = at_barrier_ = in_favour_ = ready_count_ = yielded_count_ = 0;
    idle_rounds_ = 0;
    has_warps_ = false;
    state_ = State::kOutside;
    switcher_.suspend();
  }

  Votes barrier(unsigned thread, bool predicate, uintptr_t instruction) {
    begin_wait(thread, instruction);
    in_favour_ += predicate;
    if (++at_barrier_ == live_) release_barrier();
    switcher_.suspend();
    return votes_;
  }

  uint64_t meet(unsigned thread, WarpOperation operation, LaneMask mask, uint64_t value,
                unsigned source_lane, uintptr_t instruction) {
    Request& request = begin_wait(thread, instruction);
    Warp& warp = warp_of(thread);
    const unsigned lane = lane_of(thread);
    if (observer && !(mask & lane_bit(lane))) {
      note(thread, instruction, Cause::kMask, [&] {
        return format("bad warp mask: 0x%llx leaves out lane %u, which passed it", mask, lane);
      });
    }
    request.operation = operation;
    request.mask = mask | lane_bit(lane);
    request.value = value;
    request.source_lane = source_lane;
    warp.meeting |= lane_bit(lane);
    try_meeting(thread - lane, lane);
    switcher_.suspend();
    return request.result;
  }

  LaneMask active_mask(unsigned thread, int line, const char* caller, uintptr_t instruction) {
    Request& request = begin_wait(thread, instruction);
    request.line = line;
    request.function = caller;
    warp_of(thread).converging |= lane_bit(lane_of(thread));
    switcher_.suspend();
    return request.result;
  }

  // True for one call in many.
  bool is_time_to_yield() { return ++polls_ % 64 == 0; }

  void yield(unsigned thread, unsigned nanoseconds) {
    begin_wait(thread, 0);
    warp_of(thread).yielded |= lane_bit(lane_of(thread));
    sleep_ns_ = yielded_count_ == 0 ? nanoseconds : std::min(sleep_ns_, nanoseconds);
    yielded_[yielded_count_++] = thread;
    switcher_.suspend();
  }

  // The threads that yield are getting somewhere, so there is no reason to sleep.
  void note_progress() { idle_rounds_ = 0; }

  // Ends the launch. Takes `what` over, because nothing is destroyed on the way out.
  [[noreturn]] void fail(int thread, uintptr_t instruction, Cause cause, std::string&& what,
                         Place&& other = {}) {
    work->fail(failure(thread, instruction, cause, std::move(what), std::move(other)));
    unigpu_on_failure();
    leave_work();
  }

  // A finding after which the launch goes on. `describe` is called only if it is a new one.
  template <class Describe>
  void note(int thread, uintptr_t instruction, Cause cause, Describe describe) {
    if (work->is_new(cause, instruction, 0))
      work->note(failure(thread, instruction, cause, describe()));
  }

  Failure failure(int thread, uintptr_t instruction, Cause cause, std::string what,
                  Place other = {}) const {
    const unsigned* index = context.block_index;
    std::string where = format("kernel " UNIGPU_NAME UNIGPU_PLACE ", block (%u, %u, %u)",
                               function->name.c_str(), index[0], index[1], index[2]);
    if (thread >= 0) where += ", thread " + spell_index(thread, context.block);
    return {
        where + ": " + what, {function->module->place(instruction), other}, cause, function->name};
  }

  // The running thread, or -1 while the image's own loop is choosing threads.
  int thread() const { return state_ == State::kLooping ? -1 : current_; }
  unsigned size() const { return size_; }
  unsigned lane_of(unsigned thread) const { return thread & (warp_size_ - 1); }

 private:
  enum class State { kOutside, kLooping, kRunning, kFinished };

  struct Saved {
    void* context;
    char* bytes;
    size_t capacity;
  };

  // Lanes that spin this long may be waiting for a lane, or a block, that is being held back.
  static constexpr uint64_t kPatienceNs = 20'000'000;

  Warp& warp_of(unsigned thread) { return warps_[thread >> __builtin_ctz(warp_size_)]; }

  void unrank(unsigned thread, unsigned* index) const {
    const unsigned row = thread < context.block[0] ? 0 : thread / context.block[0];
    index[0] = thread - row * context.block[0];
    index[2] = row < context.block[1] ? 0 : row / context.block[1];
    index[1] = row - index[2] * context.block[1];
  }

  void make_warps() {
    has_warps_ = true;
    for (unsigned first = 0; first < size_; first += warp_size_) {
      const LaneMask lanes = ~LaneMask{0} >> (64 - std::min(warp_size_, size_ - first));
      warp_of(first) = {lanes, lanes, 0, 0, 0, requests_ + first};
    }
  }

  Request& begin_wait(unsigned thread, uintptr_t instruction) {
    if (state_ == State::kLooping) {
      if (!has_warps_) make_warps();
      while (started_ < thread) retire(started_++);
      current_ = started_++;
      state_ = State::kRunning;
    }
    requests_[thread].instruction = instruction;
    return requests_[thread];
  }

  void make_ready(unsigned thread) {
    ready_[(ready_head_ + ready_count_++) % kMaxThreads] = thread;
  }

  void retire(unsigned thread) {
    if (observer) observer->on_exit(thread);
    Warp& warp = warp_of(thread);
    const unsigned lane = lane_of(thread);
    warp.live &= ~lane_bit(lane);
    for_each_lane(warp.meeting, [&](unsigned other) {
      if (warp.meeting & lane_bit(other)) try_meeting(thread - lane, other);
    });
    note_progress();
    if (--live_ == at_barrier_ && live_ > 0) release_barrier();
  }

  void try_meeting(unsigned first_thread, unsigned lane) {
    Warp& warp = warp_of(first_thread);
    const LaneMask group = warp.complete_group(lane);
    if (group == 0) return;
    if (observer) observer->on_meeting(first_thread, warp, group);
    warp.answer(group);
    for_each_lane(group, [&](unsigned member) { make_ready(first_thread + member); });
  }

  void release_barrier() {
    if (observer) observer->on_barrier();
    // Every thread reads this before the next barrier can complete.
    votes_ = {in_favour_, at_barrier_};
    for (unsigned first = 0; first < size_; first += warp_size_) {
      for_each_lane(warp_of(first).live, [&](unsigned lane) { make_ready(first + lane); });
    }
    at_barrier_ = in_favour_ = 0;
  }

  static void run_threads() {
    Block& block = *current_block;
    block.function->entry(&block.context);
    if (block.state_ == State::kRunning) {
      block.retire(block.current_);
    } else if (block.has_warps_) {
      while (block.started_ < block.size_) block.retire(block.started_++);
    } else {
      block.live_ = 0;
    }
    block.state_ = State::kFinished;
    block.switcher_.suspend();
  }

  static void* choose(void* suspended) { return current_block->next_context(suspended); }

  void* next_context(void* suspended) {
    if (state_ == State::kOutside) outside_ = suspended;
    if (live_ == 0) return outside_;
    if (ready_count_ == 0 && started_ == size_) unblock();
    const bool is_waiting = state_ == State::kRunning;
    if (is_waiting && ready_count_ > 0 && ready_[ready_head_] == current_) {
      take_ready();
      return suspended;
    }
    if (is_waiting) save(suspended);
    return ready_count_ > 0 ? restore(take_ready()) : start_threads();
  }

  unsigned take_ready() {
    const unsigned thread = ready_[ready_head_];
    ready_head_ = (ready_head_ + 1) % kMaxThreads;
    --ready_count_;
    return thread;
  }

  void save(void* suspended) {
    Saved& saved = saved_[current_];
    const char* lowest = Switcher::lowest_byte(suspended);
    const size_t nbytes = stack.end() - lowest;
    if (nbytes > saved.capacity) {
      char* larger = static_cast<char*>(realloc(saved.bytes, nbytes));
      if (!larger)
        fail(current_, 0, Cause::kFault, "no host memory is left for the thread's stack");
      saved.bytes = larger;
      saved.capacity = nbytes;
    }
    memcpy(saved.bytes, lowest, nbytes);
    saved.context = suspended;
    saved_bytes_[current_] = nbytes;
  }

  void* restore(unsigned thread) {
    memcpy(stack.end() - saved_bytes_[thread], saved_[thread].bytes, saved_bytes_[thread]);
    make_current(thread);
    return saved_[thread].context;
  }

  void make_current(unsigned thread) {
    current_ = thread;
    state_ = State::kRunning;
    if (engine_starts_threads_) {
      char* index = thread_locals + function->module->layout.thread_index;
      unrank(thread, reinterpret_cast<unsigned*>(index));
    }
  }

  // Where the engine starts each thread itself, it always knows which one is running.
  void* start_threads() {
    if (engine_starts_threads_) {
      if (!has_warps_) make_warps();
      make_current(started_++);
    } else {
      unrank(started_, context.first_thread);
      state_ = State::kLooping;
    }
    return switcher_.start(stack, run_threads);
  }

  // Every live thread is waiting for something. Makes at least one of them ready.
  void unblock() {
    work->leave_if_stopped();
    const bool out_of_patience = yielded_count_ > 0 && idle();
    for (unsigned first = 0; first < size_; first += warp_size_) {
      Warp& warp = warp_of(first);
      if (warp.converging && (!warp.yielded || out_of_patience)) {
        for_each_lane(warp.answer_earliest_site(),
                      [&](unsigned lane) { make_ready(first + lane); });
      }
      warp.yielded = 0;
    }
    for (unsigned index = 0; index < yielded_count_; ++index) make_ready(yielded_[index]);
    yielded_count_ = 0;
    if (ready_count_ == 0) fail_deadlocked();
  }

  // Gives the processor away now and then. Returns whether the spinning has gone on for long.
  bool idle() {
    constexpr unsigned kShortestSleepNs = 2'000, kNapNs = 50'000, kLongestSleepNs = 1'000'000;
    const bool sleeps = sleep_ns_ >= kShortestSleepNs;
    if (idle_rounds_++ == 0) idle_since_ns_ = 0;
    if (!sleeps && idle_rounds_ % 64 != 0) return false;
    if (observer) observer->pause();
    if (sleeps || idle_rounds_ % 1024 == 0) {
      const timespec duration{0, sleeps ? std::min(sleep_ns_, kLongestSleepNs) : kNapNs};
      nanosleep(&duration, nullptr);
    } else {
      sched_yield();
    }
    const uint64_t now = now_ns();
    const bool out_of_patience = idle_since_ns_ != 0 && now - idle_since_ns_ > kPatienceNs;
    if (idle_since_ns_ == 0 || out_of_patience) idle_since_ns_ = now;
    if (out_of_patience) recruit();
    if (observer) observer->resume();
    return out_of_patience;
  }

  [[noreturn]] void fail_deadlocked() {
    unsigned first = 0;
    while (!warp_of(first).meeting) first += warp_size_;
    const Warp& warp = warp_of(first);
    const unsigned lane = lowest_lane(warp.meeting);
    const Request& request = warp.requests[lane];
    LaneMask absent = 0;
    for_each_lane(request.mask & warp.live, [&](unsigned other) {
      const bool agrees = ((warp.requests[other].mask ^ request.mask) & warp.live) == 0;
      if (!(warp.meeting & lane_bit(other)) || !agrees) absent |= lane_bit(other);
    });
    const unsigned other = lowest_lane(absent);
    fail(first + lane, request.instruction, observer ? Cause::kMask : Cause::kFault,
         format("bad warp mask: 0x%llx names lane %u, which waits %s" UNIGPU_PLACE, request.mask,
                other, warp.meeting & lane_bit(other) ? "with another mask" : "at a barrier"),
         function->module->place(warp.requests[other].instruction));
  }

  Switcher switcher_{choose};
  State state_ = State::kOutside;
  void* outside_;
  unsigned size_, warp_size_, live_, started_, current_ = 0;
  bool engine_starts_threads_, has_warps_;

  unsigned ready_head_ = 0, ready_count_, yielded_count_, at_barrier_, in_favour_;
  uint16_t ready_[kMaxThreads], yielded_[kMaxThreads];
  Votes votes_;
  unsigned sleep_ns_, polls_ = 0;
  uint64_t idle_rounds_, idle_since_ns_;

  Warp warps_[kMaxThreads / 32];
  Request requests_[kMaxThreads];
  Saved saved_[kMaxThreads]{};
  unsigned saved_bytes_[kMaxThreads];
};

}  // namespace unigpu::detail::cpu
