"""A search from end to end: run it, hold what it found, save it, and predict with its model."""
