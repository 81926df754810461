"""Copy, apply, reduce and scatter: their checks, their plans and their kernels."""
