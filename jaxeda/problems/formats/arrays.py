"""NumPy's `.npy` and Matrix Market as sources of coefficients."""

import math
import re
import tokenize

import numpy as np

from jaxeda.problems.formats.lines import MAX_BYTES, Lines
from jaxeda.problems.formats.numbers import NODE, Field, Numbers, count_of, exact, size_in
from jaxeda.problems.structured.graphs import Graph, added_up, as_graph
from jaxeda.problems.structured.terms import finite

_BANNER = re.compile(
    r"%+matrixmarket\s+matrix\s+(coordinate|array)\s+(real|double|(?:unsigned-)?integer|pattern)"
    r"\s+(general|symmetric|hermitian|skew-symmetric)"
)


def is_array(lines: Lines) -> bool:
    """Whether the file begins as one of the two formats does."""
    start = lines.binary().read(32)
    return start.startswith(np.lib.format.MAGIC_PREFIX) or b"%matrixmarket" in start.lower()


def read_array(lines: Lines, layout: str) -> tuple[str, Graph] | None:
    """Return the layout and the entries; or None, if no `layout` is given and both would fit."""
    if not lines.binary().read(32).startswith(np.lib.format.MAGIC_PREFIX):
        return "matrix", _read_matrix_market(lines)
    values = _read_npy(lines)
    ends, is_narrow = values[:, :2].ravel(), values.shape[1] in (2, 3)
    if not layout and is_narrow and len(values) == values.shape[1]:
        is_regular = (values == values.T).all() or not np.tril(values, -1).any()
        if not (is_regular or NODE.faults(ends).any() or (ends < 0).any()):
            return None
    if layout == "matrix" or not (layout or (is_narrow and len(values) != values.shape[1])):
        return "matrix", as_graph(values, False)
    if not is_narrow or not len(values):
        raise lines.error("an edge list is an array with rows of 2 or 3 numbers")
    if (faults := NODE.faults(ends)).any():
        raise lines.error(NODE.complaint(ends[faults][0].item()))
    labels, bits = np.unique(ends.astype(np.int64), return_inverse=True)
    weights = finite("Weights", values[:, 2]) if values.shape[1] > 2 else np.ones(len(values), bool)
    return "edges", Graph(len(labels), bits.reshape(-1, 2), weights, tuple(labels.tolist()))


def _read_npy(lines: Lines) -> np.ndarray:
    npy, file = np.lib.format, lines.binary()
    is_first = npy.read_magic(file) == (1, 0)
    try:
        read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
    except (tokenize.TokenError, SyntaxError, TypeError):
        raise lines.error("the array's header is damaged") from None
    if dtype.hasobject:
        raise lines.error("the array holds pickled objects, which are never loaded: save numbers")
    if dtype.kind not in "biuf" or len(shape) != 2:
        raise lines.error(f"expected real numbers in rows and columns, found {dtype} {shape}")
    if math.prod(shape) * dtype.itemsize > MAX_BYTES:
        raise lines.error(f"an array of shape {shape} is past the limit of 1 GiB")
    return np.load(lines.binary(), allow_pickle=False)


def _read_matrix_market(lines: Lines) -> Graph:
    """SciPy's reader takes as much of a word as is a number: 1e3, in a file of integers, as 1."""
    if not (banner := _BANNER.match(lines.preamble().lower())):
        raise lines.error("expected a Matrix Market banner for a matrix of real numbers", 1)
    (layout, field, symmetry), body = banner.groups(), Numbers(lines)
    listed = [count_of("entries")] if layout == "coordinate" else []
    n, width, *count = body.take_line(size_in("rows"), size_in("columns"), *listed)
    if n != width:
        raise body.error(f"the matrix must be square, got shape {n, width}", 0)
    entry = [Field("an entry", (-(2**63), 2**63 - 1) if "integer" in field else None)]
    if count:
        ends = Field("a row", (1, n)), Field("a column", (1, n))
        i, j, *values = body.take_lines(count[0], "entries", *ends, *entry * (field != "pattern"))
        pairs, weights = np.stack([i, j], 1) - 1, values[0] if values else np.ones(len(i))
    else:  # Column after column: all of each, or what lies on or below the diagonal.
        above = {"general": n, "skew-symmetric": -1}.get(symmetry, 0)
        size = n * n if above == n else n * (n + 1) // 2 + above * n
        (weights,) = body.take_lines(size, "entries", *entry)
        pairs = np.argwhere(np.tri(n, k=above, dtype=bool).T)[:, ::-1]
    body.finish("entries")
    weights = exact(weights)
    if symmetry != "general":
        is_off, sign = pairs[:, 0] != pairs[:, 1], -1 if "skew" in symmetry else 1
        pairs = np.vstack([pairs, pairs[is_off, ::-1]])
        weights = np.append(weights, sign * weights[is_off])
    _, pairs, weights, _ = added_up(Graph(n, pairs, weights))
    return Graph(n, pairs[weights != 0], weights[weights != 0])
