"""Devices, streams, arrays, kernels and their lifetime, written once above the backends."""
