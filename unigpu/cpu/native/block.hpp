// Runs the threads of one block on one worker.
//
// A block starts as a plain loop over its threads, inside the image. A thread that has to wait is
// set aside with its stack, and the loop starts again after it.
#pragma once

#include <time.h>

#include <algorithm>

#include "module.hpp"
#include "stacks.hpp"
#include "switcher.hpp"
#include "warp.hpp"
#include "work.hpp"

namespace unigpu::detail::cpu {

constexpr unsigned kMaxSharedBytes = 227 << 10;  // Mirrored in variant.py.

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

  Stacks stacks;
  Switcher switcher;

  void run() {
    size_ = live_ = context.block[0] * context.block[1] * context.block[2];
    warp_size_ = function->module->layout.warp_size;
    warp_shift_ = __builtin_ctz(warp_size_);
    engine_starts_threads_ = function->module->layout.engine_starts_threads;
    started_ = at_barrier_ = in_favour_ = ready_head_ = ready_tail_ = yielded_count_ = 0;
    idle_rounds_ = 0;
    has_warps_ = has_own_stacks_ = false;
    state_ = State::kOutside;
    switcher.suspend();
  }

  // After each of these two, the thread must be suspended. It is resumed with its answer.
  __attribute__((always_inline)) void barrier(unsigned thread, bool predicate,
                                              uintptr_t instruction) {
    begin_wait(thread, instruction);
    in_favour_ += predicate;
    if (++at_barrier_ == live_) release_barrier();
  }

  __attribute__((always_inline)) void meet(unsigned thread, WarpOperation operation, LaneMask mask,
                                           uint64_t value, unsigned source_lane,
                                           uintptr_t instruction) {
    Request& request = begin_wait(thread, instruction);
    Warp& warp = warp_of(thread);
    const unsigned lane = lane_of(thread);
    if (observer && !(mask & lane_bit(lane))) {
      note(thread, instruction, Cause::kMask, [=] {
        return format("bad warp mask: 0x%llx leaves out lane %u, which passed it", mask, lane);
      });
    }
    request.ask(operation, mask | lane_bit(lane), value, source_lane);
    warp.meeting |= lane_bit(lane);
    if (!(mask & warp.live & ~warp.meeting)) try_meeting(thread - lane, lane);
  }

  LaneMask active_mask(unsigned thread, int line, const char* caller, uintptr_t instruction) {
    Request& request = begin_wait(thread, instruction);
    request.line = line;
    request.function = caller;
    warp_of(thread).converging |= lane_bit(lane_of(thread));
    return switcher.suspend();
  }

  // True for one call in many.
  bool is_time_to_yield() { return ++polls_ % 64 == 0; }

  void yield(unsigned thread, unsigned nanoseconds) {
    begin_wait(thread, 0);
    warp_of(thread).yielded |= lane_bit(lane_of(thread));
    sleep_ns_ = yielded_count_ == 0 ? nanoseconds : std::min(sleep_ns_, nanoseconds);
    yielded_[yielded_count_++] = thread;
    switcher.suspend();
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
  __attribute__((noinline, cold)) void note(int thread, uintptr_t instruction, Cause cause,
                                            Describe describe) {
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

#ifdef UNIGPU_NATIVE_SWITCH
  // The converged case, which needs no call: a thread that has waited before arrives, not as the
  // last, and another is ready.
  bool can_pass_barrier() const { return can_pass() && at_barrier_ + 1 < live_; }

  bool can_pass_meeting(unsigned thread, LaneMask mask) {
    const Warp& warp = warp_of(thread);
    return can_pass() && (mask & warp.live & ~(warp.meeting | lane_bit(lane_of(thread))));
  }

  __attribute__((always_inline)) Resume pass_barrier(unsigned thread, bool predicate,
                                                     uintptr_t instruction, void* suspended) {
    ++at_barrier_;
    if (predicate) ++in_favour_;
    requests_[thread].instruction = instruction;
    return pass_on(thread, suspended);
  }

  __attribute__((always_inline)) Resume pass_meeting(unsigned thread, WarpOperation operation,
                                                     LaneMask mask, uint64_t value,
                                                     unsigned source_lane, uintptr_t instruction,
                                                     void* suspended) {
    const LaneMask own = lane_bit(lane_of(thread));
    warp_of(thread).meeting |= own;
    requests_[thread].ask(operation, mask | own, value, source_lane);
    requests_[thread].instruction = instruction;
    return pass_on(thread, suspended);
  }

  // Runs on the suspended thread's stack.
  __attribute__((always_inline)) Resume choose_quickly(void* suspended) {
    if (has_own_stacks_) {
      if (state_ == State::kRunning) contexts_[current_] = suspended;
      if (is_any_ready()) return resume_ready();
      if (started_ < size_) return start_threads();
    }
    return switcher.to_chooser();
  }
#endif

  Resume choose(void* suspended) {
    if (state_ == State::kOutside) outside_ = suspended;
    if (live_ == 0) return {outside_, 0};
    if (!is_any_ready() && started_ == size_) unblock();
    const bool is_waiting = state_ == State::kRunning;
    if (is_waiting) contexts_[current_] = suspended;
    const int next = is_any_ready() ? ready_[ready_head_ % kMaxThreads] : -1;
    if (!has_own_stacks_ && !(is_waiting && next == int(current_))) {
      if (is_waiting && !stacks.save(current_, Switcher::lowest_byte(suspended))) {
        fail(current_, 0, Cause::kFault, "no host memory is left for the thread's stack");
      }
      if (next >= 0) stacks.restore(next);
    }
    return next >= 0 ? resume_ready() : start_threads();
  }

  // The running thread, or -1 while the image's own loop is choosing threads.
  int thread() const { return state_ == State::kLooping ? -1 : current_; }
  unsigned size() const { return size_; }
  unsigned lane_of(unsigned thread) const { return thread & (warp_size_ - 1); }

 private:
  enum class State { kOutside, kLooping, kRunning, kFinished };

  static constexpr unsigned kLookAhead = 3;
  // Lanes that spin this long may be waiting for a lane, or a block, that is being held back.
  static constexpr uint64_t kPatienceNs = 20'000'000;

  Warp& warp_of(unsigned thread) { return warps_[thread >> warp_shift_]; }

  __attribute__((noinline)) void unrank(unsigned thread, unsigned* index) const {
    const unsigned row = thread < context.block[0] ? 0 : thread / context.block[0];
    index[0] = thread - row * context.block[0];
    index[2] = row < context.block[1] ? 0 : row / context.block[1];
    index[1] = row - index[2] * context.block[1];
  }

  __attribute__((noinline)) void make_warps() {
    has_warps_ = true;
    // The hooks of an instrumented image tell its locals by the range of the first stack.
    has_own_stacks_ = !engine_starts_threads_ && stacks.provide(size_);
    for (unsigned first = 0; first < size_; first += warp_size_) {
      const LaneMask lanes = ~LaneMask{0} >> (64 - std::min(warp_size_, size_ - first));
      warp_of(first) = {lanes, lanes, 0, 0, 0, requests_ + first, answers_ + first};
    }
  }

  __attribute__((always_inline)) Request& begin_wait(unsigned thread, uintptr_t instruction) {
    if (state_ == State::kLooping) {
      if (!has_warps_) make_warps();
      if (started_ < thread) retire_until(thread);
      current_ = started_++;
      state_ = State::kRunning;
    }
    requests_[thread].instruction = instruction;
    return requests_[thread];
  }

  void make_ready(unsigned first_thread, LaneMask lanes) {
    unsigned tail = ready_tail_;
    for_each_lane(lanes,
                  [&](unsigned lane) { ready_[tail++ % kMaxThreads] = first_thread + lane; });
    ready_tail_ = tail;
  }

  bool is_any_ready() const { return ready_head_ != ready_tail_; }

  __attribute__((noinline)) void retire_until(unsigned end) {
    while (started_ < end) retire(started_++);
  }

  __attribute__((always_inline)) void retire(unsigned thread) {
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

  __attribute__((noinline)) void try_meeting(unsigned first_thread, unsigned lane) {
    Warp& warp = warp_of(first_thread);
    const LaneMask group = warp.complete_group(lane);
    if (group == 0) return;
    if (observer) observer->on_meeting(first_thread, warp, group);
    warp.answer(group);
    make_ready(first_thread, group);
  }

  __attribute__((noinline)) void release_barrier() {
    if (observer) observer->on_barrier();
    uint64_t answer;
    const Votes votes{in_favour_, at_barrier_};
    memcpy(&answer, &votes, sizeof answer);
    std::fill_n(answers_, size_, answer);
    for (unsigned first = 0; first < size_; first += warp_size_)
      make_ready(first, warp_of(first).live);
    at_barrier_ = in_favour_ = 0;
  }

  static void run_threads() {
    Block& block = *current_block;
    block.function->entry(&block.context);
    if (block.state_ == State::kRunning) {
      block.retire(block.current_);
    } else if (block.has_warps_) {
      block.retire_until(block.size_);
    } else {
      block.live_ = 0;
    }
    block.state_ = State::kFinished;
    block.switcher.suspend();
  }

  bool can_pass() const { return has_own_stacks_ && state_ == State::kRunning && is_any_ready(); }

  __attribute__((always_inline)) Resume pass_on(unsigned thread, void* suspended) {
    const unsigned next = current_ = ready_[ready_head_++ % kMaxThreads];
    const Resume resume{contexts_[next], answers_[next]};
    // A block's stacks do not fit the cache, and its threads usually run in order.
    __builtin_prefetch(contexts_[next + kLookAhead]);
    contexts_[thread] = suspended;
    return resume;
  }

  __attribute__((always_inline)) Resume resume_ready() {
    const unsigned thread = ready_[ready_head_++ % kMaxThreads];
    make_current(thread);
    return {contexts_[thread], answers_[thread]};
  }

  __attribute__((always_inline)) void make_current(unsigned thread) {
    current_ = thread;
    state_ = State::kRunning;
    if (engine_starts_threads_) {
      char* index = thread_locals + function->module->layout.thread_index;
      unrank(thread, reinterpret_cast<unsigned*>(index));
    }
  }

  // Where the engine starts each thread itself, it always knows which one is running.
  __attribute__((noinline)) Resume start_threads() {
    char* const top = stacks.top(has_own_stacks_ ? started_ : 0);
    if (engine_starts_threads_) {
      if (!has_warps_) make_warps();
      make_current(started_++);
    } else {
      unrank(started_, context.first_thread);
      state_ = State::kLooping;
    }
    return {switcher.start(top, kKernelStackBytes, run_threads), 0};
  }

  // Every live thread is waiting for something. Makes at least one of them ready.
  void unblock() {
    work->leave_if_stopped();
    const bool out_of_patience = yielded_count_ > 0 && idle();
    for (unsigned first = 0; first < size_; first += warp_size_) {
      Warp& warp = warp_of(first);
      if (warp.converging && (!warp.yielded || out_of_patience)) {
        make_ready(first, warp.answer_earliest_site());
      }
      warp.yielded = 0;
    }
    for (unsigned index = 0; index < yielded_count_; ++index) make_ready(yielded_[index], 1);
    yielded_count_ = 0;
    if (!is_any_ready()) fail_deadlocked();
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

  State state_ = State::kOutside;
  void* outside_;
  unsigned size_, warp_size_, warp_shift_, live_, started_, current_ = 0;
  bool engine_starts_threads_, has_warps_, has_own_stacks_;

  unsigned ready_head_, ready_tail_, yielded_count_, at_barrier_, in_favour_;
  uint16_t ready_[kMaxThreads], yielded_[kMaxThreads];
  unsigned sleep_ns_, polls_ = 0;
  uint64_t idle_rounds_, idle_since_ns_;

  Warp warps_[kMaxThreads / 32];
  Request requests_[kMaxThreads];
  uint64_t answers_[kMaxThreads];
  void* contexts_[kMaxThreads + kLookAhead]{};
};

}  // namespace unigpu::detail::cpu
