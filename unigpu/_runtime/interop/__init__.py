"""Arrays of other libraries and other processes, in both directions."""
