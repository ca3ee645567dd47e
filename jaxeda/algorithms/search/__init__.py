"""The algorithms that move a few points at a time, and the random baseline."""
