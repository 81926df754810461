"""Source to `Binary`: includes, kernel discovery, signatures and the disk cache."""
