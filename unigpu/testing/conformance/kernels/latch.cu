// Holds its stream until the host sets gate[0]. Sets gate[1] as it starts.
__global__ void latch(unsigned* gate) {
  volatile unsigned* flags = gate;
  flags[1] = 1;
  __threadfence_system();
  while (flags[0] == 0) {
    __nanosleep(20000);
  }
}
