"""The hot paths, and the bookkeeping that no exception may cut short, in Cython."""
