// CUB's scan and segmented sum of floats, on the default stream. With no `room`, each returns the
// bytes that it needs there.
#include <cub/cub.cuh>

extern "C" size_t scan(void* room, size_t nbytes, const float* x, float* out, int count) {
  cub::DeviceScan::InclusiveSum(room, nbytes, x, out, count);
  return nbytes;
}

extern "C" size_t segments(void* room, size_t nbytes, const float* x, float* out,
                           const long long* offsets, int count) {
  cub::DeviceSegmentedReduce::Sum(room, nbytes, x, out, count, offsets, offsets + 1);
  return nbytes;
}
