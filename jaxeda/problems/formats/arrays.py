"""NumPy's `.npy` and Matrix Market as sources of coefficients, through their own readers."""

import io
import math
import tokenize
from typing import Any

import numpy as np

from jaxeda.problems.formats.lines import MAX_BYTES, Lines
from jaxeda.problems.formats.numbers import MAX_TERMS, Field, Numbers
from jaxeda.problems.structured.graphs import MAX_NODES, Graph, as_graph
from jaxeda.problems.structured.terms import finite


class Array:
    """A dense or sparse array, with what `Table` offers."""

    vartype = None
    like_coo = False

    def __init__(self, lines: Lines, values: Any) -> None:
        if values.dtype.kind not in "biuf" or values.ndim != 2:
            found = f"{values.dtype} of shape {values.shape}"
            raise lines.error(f"expected real numbers in rows and columns, found {found}")
        self._lines, self._values = lines, values
        self.unweighted = values.shape[1] == 2

    def layouts(self) -> list[str]:
        """Return which of "matrix" and "edges" the array may be."""
        values = self._values
        if not isinstance(values, np.ndarray) or values.shape[1] not in (2, 3):
            return ["matrix"]
        if len(values) != values.shape[1]:
            return ["edges"]
        is_regular = (values == values.T).all() or not np.tril(values, -1).any()
        has_nodes = not Field("a node", (0, 2**62)).faults(values[:, :2]).any()
        return ["matrix", "edges"] if has_nodes and not is_regular else ["matrix"]

    def graph(self, layout: str) -> Graph:
        """Return the entries as the file lists them."""
        values = self._values
        if layout == "matrix":
            return as_graph(values, False)
        if not isinstance(values, np.ndarray) or values.shape[1] not in (2, 3) or not len(values):
            raise self._lines.error("an edge list is a dense array with rows of 2 or 3 numbers")
        node, ends = Field("a node", (-(2**62), 2**62)), values[:, :2].ravel()
        if (faults := node.faults(ends)).any():
            raise self._lines.error(node.complaint(ends[faults][0].item()))
        labels, bits = np.unique(ends.astype(np.int64), return_inverse=True)
        if len(labels) > MAX_NODES:
            raise self._lines.error(f"more than {MAX_NODES:,} nodes")
        weights = np.ones(len(values)) if self.unweighted else finite("Weights", values[:, 2])
        weights = weights if weights.dtype.kind == "f" else weights.astype(object)  # No overflow.
        return Graph(len(labels), bits.reshape(-1, 2), weights, tuple(labels.tolist()))


def open_array(lines: Lines) -> Array | None:
    """Return the array, if the file begins as one of the two formats does."""
    start = lines.binary().read(32)
    if start.startswith(np.lib.format.MAGIC_PREFIX):
        return Array(lines, _read_npy(lines))
    return Array(lines, _read_matrix_market(lines)) if b"%MatrixMarket" in start else None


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
    if math.prod(shape) * dtype.itemsize > MAX_BYTES:
        raise lines.error(f"an array of shape {shape} is past the limit of 1 GiB")
    return np.load(lines.binary(), allow_pickle=False)


def _read_matrix_market(lines: Lines) -> Any:
    import scipy.io  # Slow to import, and seldom needed.

    number, _ = lines.head(1)[0]
    text = "".join(block for _, block in lines.blocks()).encode() + b"\n"
    try:
        rows, columns, entries, layout, field, symmetry = scipy.io.mminfo(io.BytesIO(text))
        if max(rows, columns) > MAX_NODES or entries > MAX_TERMS:
            raise lines.error(f"past {MAX_NODES:,} variables or {MAX_TERMS:,} entries", number)
        if rows != columns or not rows:
            raise lines.error(f"the matrix must be square, got shape {rows, columns}", number)
        if field == "complex":
            raise lines.error("the entries must be real numbers", 1)
        # SciPy reads as much of a word as is a number: 1,5 as 1. So they are checked first.
        body = Numbers(lines, number)
        weight = Field("an entry", (-(2**63), 2**63) if "integer" in field else None)
        if layout == "coordinate":
            ends = Field("a row", (1, rows)), Field("a column", (1, columns))
            body.take_lines(entries, "entries", *ends, *[weight] * (field != "pattern"))
        else:
            triangle = rows * (rows + (-1 if "skew" in symmetry else 1)) // 2
            body.take_lines(entries if symmetry == "general" else triangle, "entries", weight)
        body.finish("entries")
        values = scipy.io.mmread(io.BytesIO(text))
    except OverflowError as error:
        raise lines.error(str(error)) from None
    return scipy.sparse.coo_array(values)
