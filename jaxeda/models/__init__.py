"""Probabilistic models of bit vectors, usable alone or inside `jaxeda.EDA`."""

from jaxeda.models.base import Model
from jaxeda.models.independent import Independent, IndependentParams
from jaxeda.models.transformed import Transformed, TransformedParams

__all__ = ["Independent", "IndependentParams", "Model", "Transformed", "TransformedParams"]
