// Launches, copies and fills on a stream of cpu+check.
#pragma once

#include "inspector.hpp"
#include "launch.hpp"

namespace unigpu::detail::cpu {

class CheckedLaunch final : public Launch {
 public:
  template <class... Arguments>
  explicit CheckedLaunch(Checker& checker, const Arguments&... arguments)
      : Launch(arguments...), checker_(checker) {
    is_checked = true;
  }

 private:
  static Inspector* inspector_of(const Block& block) {
    return static_cast<Inspector*>(block.observer);
  }

  void enter(Block& block) override {
    Launch::enter(block);
    std::unique_lock turn(checker_);
    auto history = checker_.remember(*this, {function_.name, module_->image, context_, 0, 0, {}});
    block.observer = new Inspector(checker_, block, std::move(history));
    turn.release();

    Regions& regions = inspector_of(block)->regions;
    const auto in_thread_locals = [&](const Extent& extent) {
      return Range::of(block.thread_locals + extent.offset, extent.size);
    };
    for_each_shared_variable(
        [&](const Extent& extent) { regions.add_shared(in_thread_locals(extent)); });
    for (const Extent& extent : module_->private_thread_locals) {
      regions.add_untracked(in_thread_locals(extent));
    }
    regions.add_untracked(Range::of(values_.data(), values_.size() * sizeof(uintptr_t)));
  }

  void run(Block& block, uint64_t item) override {
    inspector_of(block)->begin_block(position.serial + item);
    Launch::run(block, item);
  }

  void leave(Block& block) override {
    if (Inspector* inspector = inspector_of(block)) inspector->confirm_doubts();
    delete inspector_of(block);
    block.observer = nullptr;
  }

  Checker& checker_;
};

class CheckedTransfer final : public Transfer {
 public:
  template <class... Arguments>
  explicit CheckedTransfer(Checker& checker, const Arguments&... arguments)
      : Transfer(arguments...), checker_(checker) {
    is_checked = true;
  }

 private:
  void enter(Block&) override {
    const std::lock_guard turn(checker_);
    checker_.remember(*this, {name(), nullptr, {}, 0, 0, {}});
    const uintptr_t destination = uintptr_t(destination_), source = uintptr_t(source_);
    std::unique_lock lock(checker_.memory.mutex);
    const Range from = checker_.memory.range_at(source), to = checker_.memory.range_at(destination);
    lock.unlock();
    // Ordinary host memory comes and goes unannounced, so it is not tracked.
    if (from.holds(source)) record(source, Kind::kRead);
    if (to.holds(destination)) record(destination, Kind::kWrite);
    if (!to.starts_uninitialised) return;
    checker_.shadow.set_written(destination, nbytes_, true);
    if (from.starts_uninitialised) pass_on_uninitialised(destination, source);
  }

  void record(uintptr_t begin, Kind kind) {
    std::string other;
    Place place;
    if (checker_.find_unordered(begin, nbytes_, kind, position, other, place)) {
      note({format("race between streams: the %s by %s of %zu bytes conflicts with %s%s",
                   name_of(kind), name(), nbytes_, other.c_str(), kStreamAdvice),
            {place},
            Cause::kStream});
    }
    for_each_piece(begin, nbytes_, [&](uintptr_t address, unsigned nbytes) {
      Page& page = checker_.shadow.page(address);
      page.drop_settled(position.stream, position.horizon);
      Plane& plane = page.plane(position.stream, kind);
      plane.fit(address % kPageBytes, nbytes);
      plane.latest = position.serial;
      const Access access{position.serial, 0, (address | nbytes) % 4 != 0, false, 0, 0};
      plane.for_each(address % kPageBytes, nbytes, [&](Access& cell) { cell = access; });
    });
  }

  // Copying what was never written is no fault, but the copy is no better than the original.
  void pass_on_uninitialised(uintptr_t destination, uintptr_t source) {
    for_each_piece(source, nbytes_, [&](uintptr_t address, unsigned nbytes) {
      const Page& page = checker_.shadow.page(address);
      if (page.is_all_written()) return;
      for (uintptr_t byte = address, end; byte < address + nbytes; byte = end + 1) {
        for (end = byte; end < address + nbytes && !page.is_written(end % kPageBytes);) ++end;
        checker_.shadow.set_written(byte - source + destination, end - byte, false);
      }
    });
  }

  Checker& checker_;
};

}  // namespace unigpu::detail::cpu
