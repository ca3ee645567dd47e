"""The algorithms that fit a model to a whole population, and sample the next."""
