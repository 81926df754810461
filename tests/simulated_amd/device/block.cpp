#include "device/block.h"

#include "hsa/common.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <memory>

extern "C" void switch_stacks(void** save_here, void* resume_this);

namespace simulation {
namespace {

// Not a power of two, so that the tops of the stacks fall into different cache sets.
constexpr size_t stack_bytes = (512 << 10) + 448;
constexpr size_t all_stacks_bytes = max_block_size * stack_bytes;

uint64_t bit(unsigned index) { return uint64_t{1} << index; }

bool contains(const void* start, size_t nbytes, const void* address) {
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start) < nbytes;
}

}  // namespace

thread_local constinit Block* Block::current = nullptr;

void Kernel::run(const hsa_kernel_dispatch_packet_t& packet) const {
  running_kernel = name.c_str();
  if (is_built_in(name)) {
    entry(static_cast<const char*>(packet.kernarg_address));
  } else {
    static thread_local const auto block = std::make_unique<Block>();
    block->run_grid(*this, packet);
  }
  running_kernel = nullptr;
}

void Lane::move_to(unsigned site) {
  const unsigned shift = 112 - 16 * std::min(call_depth, 7u);
  position = ((position >> shift & ~Position{0xffff}) | site) << shift;
}

Block::Block() : wave_size(wavefront_size()) {
  void* stacks = mmap(nullptr, all_stacks_bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (stacks == MAP_FAILED) fail("no memory for the lanes' stacks");
  madvise(stacks, all_stacks_bytes, MADV_NOHUGEPAGE);
  stacks_ = static_cast<char*>(stacks);
  current = this;
}

Block::~Block() { munmap(stacks_, all_stacks_bytes); }

bool Block::is_shared(const void* address) const {
  return contains(shared_.data(), shared_.size() * sizeof(SharedChunk), address);
}

bool Block::is_private(const void* address) const {
  return contains(stacks_, all_stacks_bytes, address);
}

void Block::run_grid(const Kernel& new_kernel, const hsa_kernel_dispatch_packet_t& new_packet) {
  kernel = &new_kernel;
  packet = &new_packet;
  if (packet->private_segment_size > stack_bytes / 2) fail(kernel->name + " needs too much stack");

  const unsigned width = packet->workgroup_size_x, height = packet->workgroup_size_y,
                 depth = packet->workgroup_size_z;
  lane_count_ = width * height * depth;
  wave_count_ = (lane_count_ + wave_size - 1) / wave_size;
  for (unsigned i = 0; i < lane_count_; ++i) {
    lanes_[i].index = i;
    lanes_[i].thread_id = {i % width, i / width % height, i / (width * height)};
  }

  // Shared memory starts as rubbish on the hardware too.
  const size_t shared_bytes = kernel->dynamic_shared_offset + packet->group_segment_size;
  shared_.resize(shared_bytes / sizeof(SharedChunk) + 1);
  std::memset(shared_.data(), 0xa5, shared_.size() * sizeof(SharedChunk));

  auto& [x, y, z] = block_id;
  for (z = 0; z < packet->grid_size_z / depth; ++z) {
    for (y = 0; y < packet->grid_size_y / height; ++y) {
      for (x = 0; x < packet->grid_size_x / width; ++x) run_block();
    }
  }
}

void Block::run_block() {
  for (unsigned w = 0; w < wave_count_; ++w) {
    const unsigned size = std::min(wave_size, lane_count_ - w * wave_size);
    waves_[w] = {.live_lanes = ~uint64_t{0} >> (64 - size), .lanes_at_barrier = 0};
  }
  started_count_ = turn_ = woken_lanes_ = idle_spins_ = 0;
  lane = next_lane();
  switch_stacks(&thread_stack_pointer_, lane->stack_pointer);
}

// The body of every fiber. A lane that ends leaves its fiber to the next one that has not started,
// so a kernel without sites is a plain loop.
void Block::run_lanes() {
  Block& block = *current;
  for (;;) {
    block.kernel->entry(static_cast<const char*>(block.packet->kernarg_address));
    const unsigned wave_index = block.lane->index >> std::countr_zero(block.wave_size);
    block.waves_[wave_index].live_lanes &= ~bit(block.lane_id());
    if (block.started_count_ == block.lane_count_) break;
    block.lane = &block.lanes_[block.started_count_++];
  }
  block.lane = block.next_lane();
  void* abandoned;
  switch_stacks(&abandoned, block.lane ? block.lane->stack_pointer : block.thread_stack_pointer_);
  __builtin_unreachable();
}

// A stack on which `switch_stacks` returns into `run_lanes`, aligned as after a call.
void* Block::fresh_stack(const Lane& owner) const {
  auto* top = reinterpret_cast<void**>(stacks_ + (owner.index + 1) * stack_bytes);
  top[-1] = nullptr;
  top[-2] = reinterpret_cast<void*>(run_lanes);
  return top - 8;
}

const Meeting& Block::meet(unsigned site, SiteKind kind, uint64_t offered) {
  Lane* const self = lane;
  self->move_to(site);
  self->site_kind = kind;
  self->offered = offered;
  lane = next_lane();
  if (lane != self) switch_stacks(&self->stack_pointer, lane->stack_pointer);
  return meeting_;
}

// Null once every lane has ended.
Lane* Block::next_lane() {
  if (started_count_ < lane_count_) {
    Lane& next = lanes_[started_count_++];
    next.stack_pointer = fresh_stack(next);
    return &next;
  }
  if (!woken_lanes_ && !wake_a_wave()) return nullptr;
  const unsigned first = std::countr_zero(woken_lanes_);
  woken_lanes_ &= ~bit(first);
  return &lanes_[turn_ * wave_size + first];
}

// Wavefronts take turns, one site at a time, so that one may spin while another works.
bool Block::wake_a_wave() {
  for (unsigned tried = 0; tried < wave_count_; ++tried) {
    turn_ = (turn_ + 1) % wave_count_;
    Wave& wave = waves_[turn_];
    if (!wave.live_lanes || wave.lanes_at_barrier) continue;
    const uint64_t active = gather(turn_);
    const SiteKind kind = lanes_[turn_ * wave_size + std::countr_zero(active)].site_kind;
    if (kind == SiteKind::barrier) {
      wave.lanes_at_barrier = active;
      continue;
    }
    if (kind == SiteKind::spin) rest_if_idle();
    if (kind == SiteKind::spin_end) idle_spins_ = 0;
    woken_lanes_ = active;
    return true;
  }

  // Every wavefront that is left is at a barrier. Opening it makes it an ordinary site.
  bool any_left = false;
  for (unsigned w = 0; w < wave_count_; ++w) {
    for (uint64_t& rest = waves_[w].lanes_at_barrier; rest; rest &= rest - 1) {
      lanes_[w * wave_size + std::countr_zero(rest)].site_kind = SiteKind::ordinary;
      any_left = true;
    }
  }
  return any_left && wake_a_wave();
}

// Fills `meeting_` from a wavefront's lanes at the earliest site, and returns them.
uint64_t Block::gather(unsigned wave_index) {
  const Lane* const lanes = &lanes_[wave_index * wave_size];
  Position earliest = ~Position{0};
  uint64_t active = 0, nonzero = 0;
  for (uint64_t rest = waves_[wave_index].live_lanes; rest; rest &= rest - 1) {
    const unsigned i = std::countr_zero(rest);
    if (lanes[i].position < earliest) {
      earliest = lanes[i].position;
      active = 0;
    }
    if (lanes[i].position == earliest) active |= bit(i);
    if (lanes[i].offered) nonzero |= bit(i);
    meeting_.offered[i] = lanes[i].offered;
  }
  meeting_.nonzero_lanes = nonzero & active;
  return meeting_.active_lanes = active;
}

// A spinning kernel waits for another thread, which may need this processor.
void Block::rest_if_idle() {
  constexpr uint64_t spins_per_rest = 128, longest_rest_us = 1000;
  if (++idle_spins_ % spins_per_rest == 0) {
    usleep(std::min(10 * idle_spins_ / spins_per_rest, longest_rest_us));
  }
}

}  // namespace simulation
