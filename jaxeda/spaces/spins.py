"""Points whose values are -1 and 1, as in dimod's spin models."""

import functools
from collections.abc import Hashable, Sequence
from typing import Any

from jaxeda._core import checks, fitness_rules
from jaxeda.spaces.encoding import ArrayEncoding, Encoding, Labels, Points, labelled
from jaxeda.spaces.plain_bits import Bits


class SpinEncoding(ArrayEncoding):
    """Bit 1 is spin 1, and bit 0 is spin -1. It takes bits for points too."""

    @functools.cached_property
    def variables(self) -> dict[Any, Sequence[Any]]:  # type: ignore[override]
        return dict.fromkeys(range(self.num_bits), (-1, 1))

    def to_positions(self, points: Points) -> Any:
        spins = fitness_rules.real_numbers("Points", self._without_labels(points))
        if checks.is_traced(spins) or (abs(spins) == 1).all():
            return super().to_positions(spins > 0)
        return super().to_positions(spins)

    def from_positions(self, positions: Any) -> Points:
        is_batch_of_dictionaries = (
            self.names and positions.ndim > 1 and not checks.is_traced(positions)
        )
        return super().from_positions(positions if is_batch_of_dictionaries else 2 * positions - 1)

    def _identity(self) -> Hashable:
        return "spins", super()._identity()

    def _are_points(self, given: Points) -> bool:
        return True


def point_encoding(
    num_bits: int, encoding: Encoding | None, labels: Labels | None, spins: bool
) -> Encoding:
    """As `labelled`, for a problem whose points may be `spins`."""
    return SpinEncoding(Bits(num_bits), labels) if spins else labelled(num_bits, encoding, labels)
