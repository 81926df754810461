"""One CUDA or HIP C++ kernel, with the same answer on NVIDIA, on AMD and with no GPU."""
