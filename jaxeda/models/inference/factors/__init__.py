"""Monte Carlo moves on a sum of factors, for `Annealer`."""
