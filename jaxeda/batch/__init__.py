"""Many runs at once: `solve`, and the comparisons that are built on it."""
