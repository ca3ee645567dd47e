"""Bit-level kernels on populations packed 32 individuals to a word."""

from jaxeda.bits.counting import count_ones, pair_distances, popcount
from jaxeda.bits.duplicates import find_duplicates
from jaxeda.bits.fusion import materialise
from jaxeda.bits.packed import Packed, pack, pack_last_axis, take, unpack, unpack_last_axis
from jaxeda.bits.patterns import ancestral, count_patterns
from jaxeda.bits.ranking import label_of_largest, largest
from jaxeda.bits.sampling import bernoulli, random_words, split_key, uniform
from jaxeda.bits.xor_maps import apply_maps, undo_maps
