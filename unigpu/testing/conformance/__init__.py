"""What must hold on every backend. `unigpu matrix` runs it."""
