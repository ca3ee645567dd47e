"""The programs that `solve` compiles, and how many runs each holds."""
