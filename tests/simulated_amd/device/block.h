// Runs one block at a time on the calling thread, with a fiber for each lane that has to wait.
//
// A real wavefront runs its lanes in lockstep. Here a lane runs alone until it comes to a *site*: a
// place where the other lanes matter. When every lane of a wavefront waits, those at the earliest
// site go on together, and they are that site's active lanes. sites.cpp numbers the sites so that
// this makes lanes meet again wherever the hardware would.
#pragma once

#include "device/kernel.h"
#include "device/support.h"

#include <array>
#include <vector>

namespace simulation {

enum class SiteKind {
  ordinary,
  barrier,   // The wavefront also waits for the block's others.
  spin,      // The end of one turn of a loop that waits for somebody else.
  spin_end,  // The way out of such a loop.
};

// The sites of the calls that a lane is inside, outermost first, and then its own, in 16 bits each.
using Position = unsigned __int128;

struct Lane {
  std::array<unsigned, 3> thread_id;
  unsigned index;  // in the block
  void* stack_pointer;
  Position position;
  unsigned call_depth;
  SiteKind site_kind;
  uint64_t offered;

  void move_to(unsigned site);
};

// What the lanes that met at a site brought along. It lasts until the lane's next site.
struct Meeting {
  uint64_t active_lanes;
  uint64_t nonzero_lanes;
  std::array<uint64_t, 64> offered;
};

class Block {
 public:
  Block();
  ~Block();

  // The one that this thread is running.
  static thread_local constinit Block* current;

  const Kernel* kernel;
  const hsa_kernel_dispatch_packet_t* packet;
  std::array<unsigned, 3> block_id;
  Lane* lane;
  const unsigned wave_size;

  void run_grid(const Kernel& kernel, const hsa_kernel_dispatch_packet_t& packet);
  const Meeting& meet(unsigned site, SiteKind kind, uint64_t offered = 0);

  unsigned lane_id() const { return lane->index & (wave_size - 1); }
  char* shared_memory() { return shared_.front().bytes; }
  bool is_shared(const void* address) const;
  bool is_private(const void* address) const;

 private:
  struct Wave {
    uint64_t live_lanes;
    uint64_t lanes_at_barrier;
  };
  struct alignas(1024) SharedChunk {
    char bytes[1024];
  };

  void run_block();
  [[noreturn]] static void run_lanes();
  void* fresh_stack(const Lane& owner) const;
  Lane* next_lane();
  bool wake_a_wave();
  uint64_t gather(unsigned wave_index);
  void rest_if_idle();

  std::array<Lane, max_block_size> lanes_ = {};
  std::array<Wave, max_block_size / 32> waves_;
  unsigned lane_count_, wave_count_, started_count_;
  unsigned turn_;         // The wavefront whose lanes are running.
  uint64_t woken_lanes_;  // Those of them that have yet to.
  uint64_t idle_spins_;
  Meeting meeting_;
  std::vector<SharedChunk> shared_;
  char* stacks_;
  void* thread_stack_pointer_;
};

}  // namespace simulation
