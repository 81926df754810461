"""CuPy's functions: those of NumPy and SciPy, wrapped, and what differs from them."""
