// Which queued operations a program has ordered, whatever order they happen to run in.
//
// Operations take increasing serial numbers as they are queued. Only checked streams count here.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

namespace unigpu::detail::cpu {

// For each stream, by handle, the last serial number that is known to be complete.
using Clock = std::map<uint64_t, uint64_t>;

inline void merge(Clock& clock, const Clock& other) {
  for (const auto& [stream, serial] : other) clock[stream] = std::max(clock[stream], serial);
}

// One operation's place in the order.
struct Position {
  uint64_t stream = 0;
  uint64_t serial = 0;
  // Lists only the streams that had work which the host had not waited for.
  Clock others;
  // Everything up to this serial number precedes all the work that is queued or to come.
  uint64_t horizon = 0;

  bool follows(uint64_t other_stream, uint64_t other_serial) const {
    if (other_stream == stream) return true;
    if (other_serial > serial) return false;
    const auto found = others.find(other_stream);
    return found == others.end() || other_serial <= found->second;
  }
};

// What the host has waited for.
class HostOrder {
 public:
  // Where an operation that is queued now stands, if its stream knows `clock`.
  Position position(uint64_t stream, uint64_t serial, const Clock& clock) const {
    Position position{stream, serial, {}, 0};
    for (const auto& [other, progress] : unwaited_) {
      const auto known = clock.find(other);
      position.others[other] = std::max(progress.waited, known == clock.end() ? 0 : known->second);
    }
    return position;
  }

  // The host has waited for everything up to the returned serial number.
  uint64_t settled(uint64_t last_serial) const {
    for (const auto& entry : unwaited_) last_serial = std::min(last_serial, entry.second.waited);
    return last_serial;
  }

  void note_queued(uint64_t stream, uint64_t first, uint64_t last, Clock& clock) {
    unwaited_.try_emplace(stream, Progress{first - 1, 0}).first->second.queued = last;
    clock[stream] = last;
    for (auto entry = clock.begin(); entry != clock.end();) {
      entry = unwaited_.count(entry->first) ? std::next(entry) : clock.erase(entry);
    }
  }

  void note_waited(const Clock& clock) {
    for (const auto& [stream, serial] : clock) {
      const auto found = unwaited_.find(stream);
      if (found == unwaited_.end()) continue;
      found->second.waited = std::max(found->second.waited, serial);
      if (serial >= found->second.queued) unwaited_.erase(found);
    }
  }

 private:
  struct Progress {
    uint64_t waited, queued;
  };
  std::map<uint64_t, Progress> unwaited_;
};

}  // namespace unigpu::detail::cpu
