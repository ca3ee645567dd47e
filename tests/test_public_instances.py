"""The public instances, where they are present, against readers in plain Python."""

import csv
import lzma
from pathlib import Path

import numpy as np
import pytest

from jaxeda import problems
from tests import reference

PUBLIC = Path(__file__).parents[2] / "shared" / "instances"
INDEX = PUBLIC / "index.csv"
ROWS = list(csv.DictReader(INDEX.read_text().splitlines())) if INDEX.exists() else []


def score(row, x):
    """Return the objective of points `[count, n]`, and whether they are feasible."""
    path, format, s = PUBLIC / row["file"], row["format"], 2 * x - 1
    text = (lzma.decompress if path.suffix == ".xz" else bytes)(path.read_bytes()).decode()
    lines = [
        w for line in text.split("\n%")[0].splitlines() if (w := line.split()) and w[0][0] != "c"
    ]
    words = iter(word for line in lines for word in line)

    def take(*shape):
        return np.array([float(next(words)) for _ in range(int(np.prod(shape)))]).reshape(shape)

    def triples(skip, base):
        i, j, w = np.array(lines[skip:], float).T
        return i.astype(int) - base, j.astype(int) - base, w

    if format == "maxcut":
        i, j, w = triples(1, 1)
        return (x[:, i] != x[:, j]) @ w, True
    if format == "qbsolv":
        i, j, w = triples(1, 0)
        return (x[:, i] * x[:, j]) @ w, True
    if format.startswith("ising"):
        i, j, w = triples(2, int(format == "ising_dsmga"))
        return -(s[:, i] * s[:, j]) @ w, True
    if format in ("orlib_bqp", "biqmac_sparse"):
        take(int(format == "orlib_bqp"))
        for _ in range(int(row["instance"])):
            n, m = take(2).astype(int)
            (i, j, w), q = take(m, 3).astype(int).T, np.zeros((n, n))
            q[i - 1, j - 1] = q[j - 1, i - 1] = w
        return np.einsum("pi,ij,pj->p", x, q, x), True
    if format == "mknap":
        take(1)
        for _ in range(int(row["instance"])):
            n, m, _ = take(3).astype(int)
            profits, weights, capacities = take(n), take(m, n), take(m)
        return x @ profits, (x @ weights.T <= capacities).all(1)
    if format == "nk":
        n, k, step = take(3).astype(int)
        windows = [x[:, start : start + k + 1] for start in range(0, n, step)]
        return sum(take(2 ** (k + 1))[reference.point_index(w)] for w in windows), True

    header = lines.pop(0) if lines[0][0] == "p" else []
    top, cost, feasible = header[4:], np.zeros(len(x)), np.ones(len(x), bool)
    for clause in (" ".join(map(" ".join, lines)) + " ").split(" 0 ")[:-1]:
        weight, *literals = ["1"] * (format == "cnf") + clause.split()
        literals = np.array(literals, int)
        false = ~(s[:, abs(literals) - 1] * literals > 0).any(1)
        if weight == "h" or (top and int(weight) >= int(top[0])):
            feasible &= ~false
        else:
            cost += int(weight) * false
    return cost, feasible


@pytest.mark.skipif(not ROWS, reason="the public instances are not part of the project")
@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row['file']}:{row['instance']}")
def test_size_sense_and_values(row):
    format = row["format"] if row["format"] in ("maxcut", "biqmac_sparse") else None
    problem = problems.read(PUBLIC / row["file"], format, int(row["instance"]))
    assert problem.num_bits == int(row["n"])
    assert problem.sense == ("min" if row["format"] == "qbsolv" else row["sense"])
    if problem.has_optimum:
        assert abs(problem.optimum - float(row["best_known"])) <= problem.tolerance
    shares = np.linspace(0, 1, 40)[:, None]
    x = (np.random.default_rng(0).random((40, problem.num_bits)) < shares).astype(int)
    values, feasible = score(row, x)
    np.testing.assert_allclose(problem.evaluate(x), values, rtol=0, atol=problem.tolerance)
    np.testing.assert_array_equal(problem.violation(x) == 0, feasible)
