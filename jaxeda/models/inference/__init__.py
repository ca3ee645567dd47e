"""Working with a given structure: junction trees, IPF, messages and annealing."""
