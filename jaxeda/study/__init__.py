"""`Study`: Bayesian optimisation over a table of measurements that are made elsewhere."""
