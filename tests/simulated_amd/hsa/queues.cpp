// A queue is a ring of 64-byte packets, which a thread of its own carries out in order.
#include "device/kernel.h"
#include "hsa/signals.h"

#include <hsa/amd_hsa_queue.h>

#include <algorithm>
#include <thread>

namespace simulation {
namespace {

union alignas(64) Packet {
  uint16_t header = HSA_PACKET_TYPE_INVALID;
  hsa_kernel_dispatch_packet_t dispatch;
  hsa_barrier_and_packet_t barrier;
  hsa_amd_barrier_value_packet_t value_barrier;

  int type() const { return __atomic_load_n(&header, __ATOMIC_ACQUIRE) & 0xff; }
};

struct Queue : amd_queue_t {
  std::vector<Packet> packets;
  std::atomic<uint64_t> read_index, write_index;
  std::atomic<bool> is_destroyed;
  Bell bell;
  Signal doorbell;
};

Queue& queue_of(const hsa_queue_t* queue) {
  return *reinterpret_cast<Queue*>(const_cast<hsa_queue_t*>(queue));
}

void carry_out(const Packet& packet) {
  switch (packet.type()) {
    case HSA_PACKET_TYPE_KERNEL_DISPATCH:
      return reinterpret_cast<const Kernel*>(packet.dispatch.kernel_object)->run(packet.dispatch);
    case HSA_PACKET_TYPE_BARRIER_AND:
      return common_bell.wait_until(
          [&] { return std::ranges::all_of(packet.barrier.dep_signal, is_complete); });
    case HSA_PACKET_TYPE_VENDOR_SPECIFIC:
      return common_bell.wait_until([&barrier = packet.value_barrier] {
        return !barrier.signal.handle ||
               satisfies(hsa_signal_load_relaxed(barrier.signal) & barrier.mask, barrier.cond,
                         barrier.value);
      });
    default:
      fail("packets of type " + std::to_string(packet.type()) + " are not simulated");
  }
}

void serve(Queue* queue, hsa_agent_t agent) {
  running_agent = agent.handle;
  for (;;) {
    Packet& slot = queue->packets[queue->read_index % queue->packets.size()];
    queue->bell.wait_until(
        [&] { return queue->is_destroyed || slot.type() != HSA_PACKET_TYPE_INVALID; });
    if (queue->is_destroyed) break;
    const Packet packet = slot;
    const uint64_t start_ns = now_ns();
    carry_out(packet);
    __atomic_store_n(&slot.header, HSA_PACKET_TYPE_INVALID, __ATOMIC_RELEASE);
    ++queue->read_index;
    // Every type of packet has this field in the same place.
    complete(packet.dispatch.completion_signal, start_ns);
  }
  // The rest stays, since `hsa_queue_destroy` may still be ringing the bell.
  queue->packets = std::vector<Packet>();
}

}  // namespace
}  // namespace simulation

using namespace simulation;

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                              void (*)(hsa_status_t, hsa_queue_t*, void*), void*, uint32_t,
                              uint32_t, hsa_queue_t** out) {
  auto* queue = new Queue{};
  queue->packets.resize(size);
  queue->doorbell.bell = &queue->bell;
  queue->hsa_queue.type = type;
  queue->hsa_queue.features = HSA_QUEUE_FEATURE_KERNEL_DISPATCH;
  queue->hsa_queue.base_address = queue->packets.data();
  queue->hsa_queue.doorbell_signal = {reinterpret_cast<uint64_t>(&queue->doorbell)};
  queue->hsa_queue.size = size;
  std::thread(serve, queue, agent).detach();
  return answer(out, &queue->hsa_queue);
}

hsa_status_t hsa_queue_destroy(hsa_queue_t* queue) {
  queue_of(queue).is_destroyed = true;
  queue_of(queue).bell.ring();
  return success;
}

uint64_t hsa_queue_add_write_index_screlease(const hsa_queue_t* queue, uint64_t count) {
  return queue_of(queue).write_index.fetch_add(count);
}

uint64_t hsa_queue_load_write_index_relaxed(const hsa_queue_t* queue) {
  return queue_of(queue).write_index;
}

uint64_t hsa_queue_load_read_index_relaxed(const hsa_queue_t* queue) {
  return queue_of(queue).read_index;
}

uint64_t hsa_queue_load_read_index_scacquire(const hsa_queue_t* queue) {
  return queue_of(queue).read_index;
}
