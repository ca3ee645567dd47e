"""`Study`: Bayesian optimisation over a table of measurements that are made elsewhere."""

from jaxeda.study.study import Study

__all__ = ["Study"]
