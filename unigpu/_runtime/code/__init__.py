"""Loaded code: modules, kernels and their arguments."""
