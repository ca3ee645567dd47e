"""Bayesian optimisation: `SurrogateSearch`, and the parts that it shares with `Study`."""
