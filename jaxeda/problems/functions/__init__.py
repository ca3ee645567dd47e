"""Users' own objectives and constraints, in JAX or in Python."""
