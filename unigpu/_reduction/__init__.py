"""The public face of reductions. Pickled operators name this package, so it keeps its name."""
