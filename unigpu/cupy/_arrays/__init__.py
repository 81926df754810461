"""CuPy's array, as a NumPy view of managed memory."""
