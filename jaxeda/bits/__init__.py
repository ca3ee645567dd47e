"""Bit-level kernels on populations packed 32 individuals to a word."""

from jaxeda.bits.counting import (
    as_numbers,
    count_ones,
    pair_distances,
    popcount,
    tally,
    weighted_tally,
)
from jaxeda.bits.duplicates import find_duplicates
from jaxeda.bits.fusion import materialise
from jaxeda.bits.packed import (
    Packed,
    concatenate,
    overlay,
    pack,
    pack_last_axis,
    take,
    take_one,
    transpose,
    unpack,
    unpack_last_axis,
)
from jaxeda.bits.patterns import ancestral, count_patterns
from jaxeda.bits.ranking import label_of_largest, largest
from jaxeda.bits.sampling import bernoulli, random_words, split_key, uniform
from jaxeda.bits.xor_maps import apply_maps, undo_maps

__all__ = [
    "Packed",
    "ancestral",
    "apply_maps",
    "as_numbers",
    "bernoulli",
    "concatenate",
    "count_ones",
    "count_patterns",
    "find_duplicates",
    "label_of_largest",
    "largest",
    "materialise",
    "overlay",
    "pack",
    "pack_last_axis",
    "pair_distances",
    "popcount",
    "random_words",
    "split_key",
    "take",
    "take_one",
    "tally",
    "transpose",
    "undo_maps",
    "uniform",
    "unpack",
    "unpack_last_axis",
    "weighted_tally",
]
