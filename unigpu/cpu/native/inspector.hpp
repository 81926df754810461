// Judges each memory access of the blocks that one worker runs for one checked launch.
#pragma once

#include <optional>

#include "barriers.hpp"
#include "primitives.hpp"
#include "strays.hpp"
#include "synchrony.hpp"

namespace unigpu::detail::cpu {

// Is made, and does everything, with the checker's turn held.
class Inspector final : public BlockObserver {
 public:
  Inspector(Checker& checker, Block& block, std::shared_ptr<History> history)
      : checker(checker),
        regions(checker, block.work->position),
        block_(block),
        stream_(block.work->position.stream),
        barriers_(block),
        strays_(block),
        base_(block.function->module->base),
        order_(checker, block.work->position, std::move(history),
               block.function->module->layout.warp_size) {}

  ~Inspector() {
    if (has_turn_) checker.unlock();
  }

  Checker& checker;
  Regions regions;

  void begin_block(uint64_t serial) {
    share_turn();
    order_.begin_block(serial);
    regions.begin_block();
  }

  // A plain access that is about to happen.
  void access(uintptr_t address, size_t nbytes, Kind kind, uintptr_t instruction) {
    kind == Kind::kWrite ? share_turn() : count_step();
    const Window* window = regions.find(address);
    if (window && !window->page) return;
    if (window && nbytes <= window->end - address) {
      inspect(*window, address, nbytes, kind, instruction, !writes(kind));
    } else {
      access_pieces(address, nbytes, kind, instruction);
    }
  }

  void volatile_access(uintptr_t address, size_t nbytes, Kind kind, uintptr_t instruction) {
    share_turn();
    access_pieces(address, nbytes, kind, instruction);
    if (writes(kind)) {
      order_.on_atomic_write(block_.thread(), address);
    } else {
      order_.on_atomic_read(block_.thread(), address);
    }
  }

  // Before an atomic operation. `kind` is a read if `end_atomic` will be told what changed.
  void begin_atomic(uintptr_t address, size_t nbytes, Kind kind, bool uses_old_value,
                    uintptr_t instruction) {
    share_turn();
    if (address % nbytes != 0) misaligned(address, nbytes, instruction);
    const bool is_word_read = nbytes == 4 && kind == Kind::kAtomicRead;
    uintptr_t first = address;
    const Window* window = regions.find(first);
    // The word around a small element may stick out of the array.
    while (!window && is_word_read && first < address + 3) window = regions.find(++first);
    if (!window || (!is_word_read && address + nbytes > window->end)) {
      return out_of_bounds(address, nbytes, kind, instruction);
    }
    if (window->page) {
      inspect(*window, first, std::min(address + nbytes, window->end) - first, kind, instruction,
              uses_old_value, is_word_read);
    }
    order_.on_atomic_read(block_.thread(), address);
  }

  // `changed` has a bit set in each byte that was written and that `begin_atomic` took as read.
  void end_atomic(uintptr_t address, uint64_t changed, uintptr_t instruction) {
    if (changed != 0) {
      const unsigned first = __builtin_ctzll(changed) / 8, last = 7 - __builtin_clzll(changed) / 8;
      const bool is_one_piece = last - first == 0 || (last - first == 1 && first % 2 == 0);
      if (is_one_piece) {
        access_pieces(address + first, last - first + 1, Kind::kAtomicWrite, instruction);
      } else {
        access_pieces(address, last < 4 ? 4 : 8, Kind::kAtomicWrite, instruction);
      }
    }
    order_.on_atomic_write(block_.thread(), address);
  }

  // A compare-and-swap loop usually starts with a plain read, whose value the swap then verifies.
  __attribute__((noinline)) void forgive_read(uintptr_t address, size_t nbytes) {
    const unsigned thread = block_.thread();
    if (doubtful_ && doubtful_->address == address && doubtful_->now.thread == thread)
      doubtful_.reset();
    const Window* window = regions.find(address);
    if (!window || !window->page || address % nbytes != 0) return;
    for (Plane& plane : window->page->planes) {
      if (plane.kind != Kind::kRead || plane.latest < order_.serial()) continue;
      plane.for_each(address % kPageBytes, nbytes, [&](Access& read) {
        if (read.serial == order_.serial() && read.thread == thread) read = {};
      });
    }
  }

  void fence(bool whole_device) { order_.on_fence(block_.thread(), whole_device); }

  void misaligned(uintptr_t address, size_t alignment, uintptr_t instruction) {
    note(instruction, Cause::kAlignment, [&] {
      return format("misaligned access: the address 0x%lx is not a multiple of %zu", address,
                    alignment);
    });
  }

  void note_bad_index(int64_t index, const char* type, uintptr_t instruction) {
    if (bad_index_) confirm_bad_index();
    bad_index_ = {index, type, instruction, block_.thread()};
  }

  // The access would damage the thread's stack, so the launch cannot go on.
  [[noreturn]] void overran_local(const char* type, uintptr_t instruction) {
    confirm_doubts();
    block_.fail(
        block_.thread(), instruction, Cause::kBounds,
        format("out of bounds in local memory: an access of type %s leaves its variable", type));
  }

  // Reports what was held back in case the thread's next step excused it.
  void confirm_doubts() {
    strays_.confirm();
    if (rewrite_) judge_rewrite();
    if (doubtful_) report(*std::exchange(doubtful_, {}));
    if (bad_index_) confirm_bad_index();
  }

  void on_arrival(unsigned thread, int line, uintptr_t instruction, const void* frame) override {
    from_kernel([&] { barriers_.arrive(thread, line, instruction, frame); });
  }

  void on_barrier() override {
    confirm_doubts();
    barriers_.release();
    order_.on_barrier();
    count_step();
  }

  void on_exit(unsigned) override { confirm_doubts(); }

  void on_meeting(unsigned first_thread, const Warp& warp, LaneMask group) override {
    const unsigned lane = lowest_lane(group);
    const Request& request = warp.requests[lane];
    const LaneMask exited = request.mask & warp.existing & ~warp.live;
    if (exited && request.operation != WarpOperation::kSync) {
      block_.note(first_thread + lane, request.instruction, Cause::kMask, [&] {
        return format("bad warp mask: 0x%llx names lane %u, which exited without taking part",
                      request.mask, lowest_lane(exited));
      });
    }
    if (warp.all_read_one_absent_lane(group)) {
      block_.note(first_thread + lane, request.instruction, Cause::kMask, [&] {
        return format("bad warp mask: the shuffle reads lane %u, which is not among 0x%llx",
                      request.source_lane, group);
      });
    }
    count_step();
    order_.on_meeting(first_thread, group, group == warp.live);
  }

  void pause() override {
    has_turn_ = false;
    checker.unlock();
  }

  void resume() override {
    checker.lock();
    has_turn_ = true;
    regions.refresh();
  }

 private:
  struct Race {
    uintptr_t address;
    unsigned nbytes;
    Access now, earlier;
    Kind kind, earlier_kind;
    bool is_shared;
  };

  // Unless the array is local, the access that follows gives a better report.
  struct BadIndex {
    int64_t index;
    const char* type;
    uintptr_t instruction;
    int thread;
  };

  void count_step() {
    if (++steps_ % (1 << 12) == 0) block_.work->leave_if_stopped();
  }

  // Lets other streams' work in. Never happens between a plain read and a swap that follows it.
  void share_turn() {
    count_step();
    if (++shares_ % (1 << 16) != 0) return;
    pause();
    resume();
  }

  __attribute__((noinline)) void access_pieces(uintptr_t begin, size_t size, Kind kind,
                                               uintptr_t instruction) {
    bool has_value = writes(kind);
    const Window* window = nullptr;
    for (uintptr_t address = begin; address < begin + size || !window;) {
      window = regions.find(address);
      if (!window) return out_of_bounds(begin, size, kind, instruction);
      const size_t nbytes = std::min(begin + size, window->end) - address;
      has_value = has_value || !window->page || !is_uninitialised(*window, address, nbytes);
      if (window->page) inspect(*window, address, nbytes, kind, instruction, false);
      address += nbytes;
    }
    if (!has_value) uninitialised(*window, size, kind, instruction);
  }

  __attribute__((noinline)) void inspect(const Window& window, uintptr_t address, unsigned nbytes,
                                         Kind kind, uintptr_t instruction, bool needs_value,
                                         bool is_word_read = false) {
    if (bad_index_) confirm_bad_index();
    strays_.before_access(window.is_shared && kind == Kind::kWrite ? window.page : nullptr, address,
                          nbytes);
    if (rewrite_ && kind != Kind::kRead) judge_rewrite();
    const unsigned thread = block_.thread(), offset = address % kPageBytes;
    const Access now{order_.serial(), thread,        nbytes < 4 && !is_word_read,
                     is_word_read,    order_.time(), uint32_t(instruction - base_)};
    Page& page = *window.page;
    for (Plane& plane : page.planes) {
      if (!conflict(kind, plane.kind)) continue;
      plane.for_each(offset, nbytes, [&](const Access& earlier) {
        if (earlier.serial != 0 &&
            !order_.precedes(earlier, plane.stream, thread, window.is_shared) &&
            earlier.may_race_with(now) &&
            !(is_atomic(plane.kind) && order_.was_a_hand_off(earlier, address))) {
          race({address, nbytes, now, earlier, kind, plane.kind, window.is_shared});
        }
      });
    }
    if (needs_value && !page.is_written(offset) && is_uninitialised(window, address, nbytes)) {
      uninitialised(window, nbytes, kind, instruction);
    }
    if (writes(kind)) page.set_written(offset, nbytes, true);

    // Only two of the accesses that may overlap in time are kept. A later write is likeliest to
    // race with the first. If the writer itself made that one, it is likeliest to race with the
    // access of another warp, so such a one is preferred as the second.
    const auto overlaps = [&](const Access& cell) {
      return order_.is_in_launch(cell) && !order_.precedes(cell, stream_, thread, window.is_shared);
    };
    int first = -1;
    record(page.plane(stream_, kind), offset, nbytes, now, [&](const Access& cell) {
      const bool keeps = kind != Kind::kWrite && overlaps(cell);
      if (keeps && cell.serial == now.serial) first = cell.thread;
      return keeps;
    });
    if (first < 0) return;
    const bool is_far = !order_.share_a_warp(thread, first);
    record(page.plane(stream_, kind, true), offset, nbytes, now, [&](const Access& cell) {
      return (!is_far || !order_.share_a_warp(cell.thread, first)) && overlaps(cell);
    });
  }

  template <class Keeps>
  __attribute__((always_inline)) static void record(Plane& plane, unsigned offset, unsigned nbytes,
                                                    const Access& now, Keeps keeps) {
    plane.fit(offset, nbytes);
    plane.latest = std::max<uint64_t>(plane.latest, now.serial);
    plane.for_each(offset, nbytes, [&](Access& cell) {
      if (!keeps(cell)) cell = now;
    });
  }

  // A struct's padding is never written, so one written byte makes the whole read good.
  __attribute__((noinline)) static bool is_uninitialised(const Window& window, uintptr_t address,
                                                         size_t nbytes) {
    if (!window.starts_uninitialised) return false;
    const uintptr_t end = std::min(round_up(address + nbytes, 8), window.end);
    for (uintptr_t byte = std::max(address & -8, window.begin); byte < end; ++byte) {
      if (window.page->is_written(byte % kPageBytes)) {
        if (byte >= address && byte < address + nbytes) return false;
      } else if (*reinterpret_cast<const uint8_t*>(byte) != kUninitialised) {
        return false;
      }
    }
    return true;
  }

  __attribute__((noinline)) void race(const Race& race) {
    // A block whose threads all store the same value is too common to call a bug.
    if (race.earlier.serial == order_.serial() && race.kind == Kind::kWrite &&
        race.earlier_kind == Kind::kWrite) {
      rewrite_ = race;
      memcpy(overwritten_, reinterpret_cast<const void*>(race.address), race.nbytes);
      return;
    }
    if (doubtful_ && doubtful_->address != race.address) confirm_doubts();
    if (race.kind != Kind::kRead || race.earlier_kind != Kind::kAtomicWrite) return report(race);
    if (!doubtful_) doubtful_ = race;
  }

  __attribute__((cold)) void report(const Race& race) {
    const bool in_block = race.earlier.serial == order_.serial();
    const bool in_launch = order_.is_in_launch(race.earlier);
    const Cause cause = in_launch ? Cause::kRace : Cause::kStream;
    const History* history = checker.history_of(race.earlier.serial);
    const uintptr_t other_site =
        uintptr_t(history ? history->image.get() : nullptr) << 16 ^ race.earlier.instruction;
    if (!block_.work->is_new(cause, base_ + race.now.instruction, other_site)) return;
    Place place;
    std::string what =
        format("race %s: this %s conflicts with %s%s",
               race.is_shared ? "in shared memory"
               : in_block     ? "in global memory within a block"
               : in_launch    ? "in global memory between blocks"
                              : "between streams",
               name_of(race.kind), checker.describe(race.earlier, race.earlier_kind, place).c_str(),
               in_block    ? ", with no barrier between them"
               : in_launch ? ", with no hand-off by fence and atomic between them"
                           : kStreamAdvice);
    block_.work->note(block_.failure(race.now.thread, base_ + race.now.instruction, cause,
                                     std::move(what), std::move(place)));
  }

  // A hook comes before its store, so the value is known only later.
  __attribute__((noinline)) void judge_rewrite() {
    const void* now = reinterpret_cast<const void*>(rewrite_->address);
    if (memcmp(overwritten_, now, rewrite_->nbytes) != 0) report(*rewrite_);
    rewrite_.reset();
  }

  __attribute__((noinline)) void confirm_bad_index() {
    block_.note(bad_index_->thread, bad_index_->instruction, Cause::kBounds, [&] {
      return format("out of bounds: index %ld of an array of type %s", bad_index_->index,
                    bad_index_->type);
    });
    bad_index_.reset();
  }

  __attribute__((noinline)) void out_of_bounds(uintptr_t address, size_t nbytes, Kind kind,
                                               uintptr_t instruction) {
    bad_index_.reset();
    strays_.confirm();
    const auto describe = [&] {
      const char* action = is_atomic(kind) ? "atomic or volatile access" : name_of(kind);
      return format("%s out of bounds ", action) + regions.describe_outside(address, nbytes);
    };
    if (regions.is_harmless(address, nbytes)) return note(instruction, Cause::kBounds, describe);
    block_.fail(block_.thread(), instruction, Cause::kBounds, describe());
  }

  __attribute__((noinline)) void uninitialised(const Window& window, size_t nbytes, Kind kind,
                                               uintptr_t instruction) {
    if (window.is_shared) return strays_.note(instruction, nbytes, kind);
    note(instruction, Cause::kUninitialised, [&] {
      return format(
          "read of uninitialised global memory: nothing has written these %zu bytes since they "
          "were allocated",
          nbytes);
    });
  }

  template <class Describe>
  void note(uintptr_t instruction, Cause cause, Describe describe) {
    block_.note(block_.thread(), instruction, cause, describe);
  }

  Block& block_;
  const uint64_t stream_;
  Barriers barriers_;
  Strays strays_;
  const uintptr_t base_;
  Synchrony order_;
  bool has_turn_ = true;
  unsigned steps_ = 0, shares_ = 0;
  std::optional<BadIndex> bad_index_;
  std::optional<Race> doubtful_;  // A plain read that a swap may yet excuse.
  std::optional<Race> rewrite_;   // A store that is harmless if it leaves these bytes as they are:
  char overwritten_[kPageBytes];
};

}  // namespace unigpu::detail::cpu
