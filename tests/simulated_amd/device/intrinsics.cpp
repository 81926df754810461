#include "device/intrinsics.h"

#include "device/atomics.h"
#include "device/block.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace simulation {
namespace {

Block& block() { return *Block::current; }

// Where a lane is

template <int axis>
unsigned thread_id() {
  return block().lane->thread_id[axis];
}

template <int axis>
unsigned block_id() {
  return block().block_id[axis];
}

const char* hidden_arguments() {
  const auto* arguments = static_cast<const char*>(block().packet->kernarg_address);
  return arguments + block().kernel->hidden_arguments_offset;
}

// How many bits of one half of a mask belong to lower lanes.
template <unsigned first_lane>
unsigned count_lower_lanes(uint32_t mask, unsigned addend) {
  const uint64_t lower_lanes = (uint64_t{1} << block().lane_id()) - 1;
  return addend + std::popcount(uint64_t{mask} << first_lane & lower_lanes);
}

// Sites

template <SiteKind kind>
void meet(unsigned site) {
  block().meet(site, kind);
}

void enter_call(unsigned site) {
  block().lane->move_to(site);
  ++block().lane->call_depth;
}

template <class Mask>
Mask ballot(unsigned site, unsigned predicate) {
  return block().meet(site, SiteKind::ordinary, predicate).nonzero_lanes;
}

// An inactive lane gives zero.
template <class T>
T read_lane(unsigned site, T value, unsigned source) {
  const Meeting& meeting = block().meet(site, SiteKind::ordinary, value);
  source &= block().wave_size - 1;
  return meeting.active_lanes >> source & 1 ? meeting.offered[source] : 0;
}

template <class T>
T read_first_lane(unsigned site, T value) {
  const Meeting& meeting = block().meet(site, SiteKind::ordinary, value);
  return meeting.offered[std::countr_zero(meeting.active_lanes)];
}

uint32_t permute_backward(unsigned site, unsigned byte_address, uint32_t value) {
  return read_lane(site, value, byte_address / 4);
}

unsigned source_in_quad(unsigned lane, unsigned selectors) {
  return (lane & ~3) + (selectors >> 2 * (lane & 3) & 3);
}

uint32_t swizzle(unsigned site, uint32_t value, unsigned pattern) {
  const unsigned lane = block().lane_id();
  if (pattern >> 8 == 0x80) return read_lane(site, value, source_in_quad(lane, pattern));
  if (pattern >> 15) fail("ds_swizzle " + std::to_string(pattern) + " is not simulated");
  const unsigned within_32 = ((lane & pattern) | pattern >> 5) ^ pattern >> 10;
  return read_lane(site, value, (lane & 32) | (within_32 & 31));
}

// The lane that a data-parallel primitive reads, or -1. A row is 16 lanes.
int dpp_source(int lane, unsigned control) {
  const int row = lane & ~15, column = lane & 15, amount = control & 15;
  if (control < 0x100) return source_in_quad(lane, control);
  switch (control & ~15) {
    case 0x100:
      return column + amount < 16 ? lane + amount : -1;  // row_shl
    case 0x110:
      return column >= amount ? lane - amount : -1;  // row_shr
    case 0x120:
      return row + ((column - amount) & 15);  // row_ror
    case 0x150:
      return row + amount;  // row_share
    case 0x160:
      return lane ^ amount;  // row_xmask
  }
  switch (control) {
    case 0x130:
      return lane < 63 ? lane + 1 : -1;  // wave_shl
    case 0x138:
      return lane - 1;  // wave_shr
    case 0x140:
      return lane ^ 15;  // row_mirror
    case 0x141:
      return lane ^ 7;  // row_half_mirror
    case 0x142:
      return row - 1;  // row_bcast:15
    case 0x143:
      return lane >= 32 ? 31 : -1;  // row_bcast:31
  }
  fail("the DPP control " + std::to_string(control) + " is not simulated");
}

uint32_t update_dpp(unsigned site, uint32_t old, uint32_t value, unsigned control, unsigned rows,
                    unsigned banks, unsigned missing_is_zero) {
  const Meeting& meeting = block().meet(site, SiteKind::ordinary, value);
  const int lane = block().lane_id(), source = dpp_source(lane, control);
  if (!(rows >> lane / 16 & banks >> lane / 4 % 4 & 1)) return old;
  if (source >= 0 && meeting.active_lanes >> source & 1) return meeting.offered[source];
  return missing_is_zero ? 0 : old;
}

uint32_t permute_across_rows(unsigned site, uint32_t old, uint32_t value, uint32_t low_selectors,
                             uint32_t high_selectors, unsigned fetch_inactive,
                             unsigned missing_is_zero) {
  const Meeting& meeting = block().meet(site, SiteKind::ordinary, value);
  const unsigned lane = block().lane_id();
  const uint64_t selectors = uint64_t{high_selectors} << 32 | low_selectors;
  const unsigned source = ((lane & ~15) ^ 16) + (selectors >> 4 * (lane & 15) & 15);
  if (meeting.active_lanes >> source & 1) return meeting.offered[source];
  if (fetch_inactive) fail("reading the registers of an inactive lane is not simulated");
  return missing_is_zero ? 0 : old;
}

// Bits

uint32_t permute_bytes(uint32_t high, uint32_t low, uint32_t selectors) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  const auto select = [&](unsigned selector) -> uint32_t {
    if (selector < 8) return bytes >> 8 * selector & 0xff;
    if (selector < 12) return bytes >> (16 * (selector - 8) + 15) & 1 ? 0xff : 0;
    return selector == 12 ? 0 : 0xff;
  };
  uint32_t result = 0;
  for (int shift = 0; shift < 32; shift += 8) result |= select(selectors >> shift & 0xff) << shift;
  return result;
}

uint32_t align_bytes(uint32_t high, uint32_t low, uint32_t count) {
  return (uint64_t{high} << 32 | low) >> 8 * (count & 3);
}

// Maths. AMD's own library is in the bitcode, built on these few instructions. They are correctly
// rounded here, or nearly, where the hardware's are approximations.

template <class T>
T reciprocal(T x) {
  return 1 / x;
}

template <class T>
T reciprocal_root(T x) {
  return 1 / std::sqrt(double{x});
}

template <class T>
T root(T x) {
  return std::sqrt(x);
}

template <class T>
T fraction(T x) {
  return std::min(x - std::floor(x), std::nextafter(T{1}, T{0}));
}

template <class T>
T mantissa(T x) {
  int ignored;
  return std::frexp(x, &ignored);
}

template <class T>
int exponent(T x) {
  int result = 0;
  if (std::isfinite(x)) std::frexp(x, &result);
  return result;
}

float median(float a, float b, float c) {
  if (std::isnan(a) || std::isnan(b) || std::isnan(c)) return std::fmin(std::fmin(a, b), c);
  return std::clamp(c, std::min(a, b), std::max(a, b));
}

double radians(float turns) { return 2 * std::numbers::pi * std::remainder(turns, 1.0); }

// 53 bits of 2/pi, from those that matter for reducing x by pi/2.
double trig_preop(double x, unsigned segment) {
  static constexpr uint64_t two_over_pi[] = {
      0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
      0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484,
      0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f,
      0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d, 0x7527bac7ebe5f17b,
      0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};
  const int biased_exponent = std::bit_cast<uint64_t>(x) >> 52 & 0x7ff;
  const int skipped = 53 * (segment & 31) + std::max(biased_exponent - 1077, 0);
  uint64_t bits = 0;
  for (int i = skipped; i < skipped + 53; ++i) {
    bits = bits << 1 | (i < 1201 ? two_over_pi[i / 64] >> (63 - i % 64) & 1 : 0);
  }
  return std::ldexp(double(bits), -53 - skipped + (biased_exponent >= 1968 ? 128 : 0));
}

// Everything else

uint64_t wall_clock() { return now_ns() / ns_per_wall_clock_tick; }

uint64_t answer_message(unsigned message) {
  constexpr unsigned get_real_time = 0x83;
  if (message != get_real_time) fail("s_sendmsg_rtn " + std::to_string(message) + " is unknown");
  return wall_clock();
}

void trap() { fail("the kernel " + block().kernel->name + " trapped"); }

void nothing() {}

template <class Function>
Intrinsic plain(Function function) {
  return {reinterpret_cast<void*>(+function), false};
}

template <class Function>
Intrinsic site(Function function) {
  return {reinterpret_cast<void*>(+function), true};
}

}  // namespace

const std::map<std::string, Intrinsic>& intrinsics() {
  static const auto& table = *new std::map<std::string, Intrinsic>{
      {"sim.meet", site(meet<SiteKind::ordinary>)},
      {"sim.spin", site(meet<SiteKind::spin>)},
      {"sim.spin_end", site(meet<SiteKind::spin_end>)},
      {"sim.enter_call", site(enter_call)},
      {"sim.leave_call", plain([] { --block().lane->call_depth; })},
      {"sim.shared_memory", plain([] { return block().shared_memory(); })},
      {"sim.check_atomic", plain(check_atomic)},
      {"sim.short_cycle_counter", plain([]() -> uint64_t { return now_ns() % (1 << 20); })},

      {"llvm.amdgcn.workitem.id.x", plain(thread_id<0>)},
      {"llvm.amdgcn.workitem.id.y", plain(thread_id<1>)},
      {"llvm.amdgcn.workitem.id.z", plain(thread_id<2>)},
      {"llvm.amdgcn.workgroup.id.x", plain(block_id<0>)},
      {"llvm.amdgcn.workgroup.id.y", plain(block_id<1>)},
      {"llvm.amdgcn.workgroup.id.z", plain(block_id<2>)},
      {"llvm.amdgcn.mbcnt.lo", plain(count_lower_lanes<0>)},
      {"llvm.amdgcn.mbcnt.hi", plain(count_lower_lanes<32>)},
      {"llvm.amdgcn.wavefrontsize", plain([] { return block().wave_size; })},
      {"llvm.amdgcn.dispatch.ptr", plain([] { return block().packet; })},
      {"llvm.amdgcn.implicitarg.ptr", plain(hidden_arguments)},
      {"llvm.amdgcn.is.shared", plain([](void* p) -> int { return block().is_shared(p); })},
      {"llvm.amdgcn.is.private", plain([](void* p) -> int { return block().is_private(p); })},

      {"llvm.amdgcn.s.barrier", site(meet<SiteKind::barrier>)},
      {"llvm.amdgcn.wave.barrier", site(meet<SiteKind::ordinary>)},
      {"llvm.amdgcn.ballot.i32", site(ballot<uint32_t>)},
      {"llvm.amdgcn.ballot.i64", site(ballot<uint64_t>)},
      {"llvm.amdgcn.ds.bpermute", site(permute_backward)},
      {"llvm.amdgcn.ds.swizzle", site(swizzle)},
      {"llvm.amdgcn.update.dpp.i32", site(update_dpp)},
      {"llvm.amdgcn.permlanex16.i32", site(permute_across_rows)},
      {"llvm.amdgcn.readlane.i32", site(read_lane<uint32_t>)},
      {"llvm.amdgcn.readlane.i64", site(read_lane<uint64_t>)},
      {"llvm.amdgcn.readfirstlane.i32", site(read_first_lane<uint32_t>)},
      {"llvm.amdgcn.readfirstlane.i64", site(read_first_lane<uint64_t>)},

      {"llvm.amdgcn.perm", plain(permute_bytes)},
      {"llvm.amdgcn.alignbyte", plain(align_bytes)},

      {"llvm.amdgcn.rcp.f32", plain(reciprocal<float>)},
      {"llvm.amdgcn.rcp.f64", plain(reciprocal<double>)},
      {"llvm.amdgcn.rsq.f32", plain(reciprocal_root<float>)},
      {"llvm.amdgcn.rsq.f64", plain(reciprocal_root<double>)},
      {"llvm.amdgcn.sqrt.f32", plain(root<float>)},
      {"llvm.amdgcn.sqrt.f64", plain(root<double>)},
      {"llvm.amdgcn.fract.f32", plain(fraction<float>)},
      {"llvm.amdgcn.fract.f64", plain(fraction<double>)},
      {"llvm.amdgcn.frexp.mant.f32", plain(mantissa<float>)},
      {"llvm.amdgcn.frexp.mant.f64", plain(mantissa<double>)},
      {"llvm.amdgcn.frexp.exp.i32.f32", plain(exponent<float>)},
      {"llvm.amdgcn.frexp.exp.i32.f64", plain(exponent<double>)},
      {"llvm.amdgcn.fmed3.f32", plain(median)},
      {"llvm.amdgcn.exp2.f32", plain([](float x) { return std::exp2(x); })},
      {"llvm.amdgcn.log.f32", plain([](float x) { return std::log2(x); })},
      {"llvm.amdgcn.sin.f32", plain([](float x) -> float { return std::sin(radians(x)); })},
      {"llvm.amdgcn.cos.f32", plain([](float x) -> float { return std::cos(radians(x)); })},
      {"llvm.amdgcn.trig.preop.f64", plain(trig_preop)},

      {"llvm.readcyclecounter", plain(now_ns)},
      {"llvm.readsteadycounter", plain(wall_clock)},
      {"llvm.amdgcn.s.memtime", plain(now_ns)},
      {"llvm.amdgcn.s.memrealtime", plain(wall_clock)},
      {"llvm.amdgcn.s.sendmsg.rtn.i64", plain(answer_message)},
      {"llvm.amdgcn.s.sendmsg", plain(interrupt_host)},
      {"llvm.amdgcn.s.sleep", plain(nothing)},
      {"llvm.amdgcn.s.waitcnt", plain(nothing)},
      {"llvm.amdgcn.sched.barrier", plain(nothing)},
      {"llvm.trap", plain(trap)},
  };
  return table;
}

}  // namespace simulation
