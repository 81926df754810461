"""Memory as ranges of bytes: pools, pinning and staging."""
