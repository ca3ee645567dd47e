"""Random instances in every file format, each with its objective in plain NumPy."""

from typing import NamedTuple

import numpy as np

from tests import reference

N = 7
X = reference.all_points(N)
S = 2 * X - 1


class Instance(NamedTuple):
    text: str
    sense: str
    values: np.ndarray
    violations: np.ndarray | int = 0


def lines(*rows, between=" "):
    return "".join(between.join(map(str, row)) + "\n" for row in rows)


def triples(rng, count, diagonal=False):
    """Different pairs i <= j with weights. The first few touch every node."""
    chain = [(i, i + 1) for i in range(N - 1)]
    rest = [(i, j) for i in range(N) for j in range(i, N) if j > i + 1 or (diagonal and i == j)]
    i, j = np.concatenate([chain, rng.permutation(rest)[: count - len(chain)]]).T
    return i, j, rng.integers(1, 50, count) * rng.choice([-1, 1], count)


def maxcut(rng):
    i, j, w = triples(rng, 9)
    body = lines(*zip(j + 1, i + 1, w, strict=True))
    return Instance(f"{N} 9\n" + body, "max", (X[:, i] != X[:, j]) @ w)


def biqmac_sparse(rng):
    i, j, w = triples(rng, 16, diagonal=True)
    q = np.zeros((N, N), int)
    q[i, j] = q[j, i] = w
    body = lines(*zip(i + 1, j + 1, w, strict=True))
    return Instance(f"{N} 16\n" + body, "min", np.einsum("pi,ij,pj->p", X, q, X))


def orlib_bqp(rng):
    first, second = biqmac_sparse(rng), biqmac_sparse(rng)
    return Instance("2\n" + first.text + second.text, "max", first.values)


def qbsolv(rng):
    i, j, w = triples(rng, 16, diagonal=True)
    body = lines(*sorted(zip(i, j, w / 4, strict=True), key=lambda row: row[0] != row[1]))
    header = f"p qubo 0 {N} {sum(i == j)} {sum(i != j)}\n"
    return Instance(header + body, "min", (X[:, i] * X[:, j]) @ w / 4)


def ising_dsmga(rng):
    i, j, w = triples(rng, 2 * N)
    energy = -(S[:, i] * S[:, j]) @ w
    body = lines(*zip(i + 1, j + 1, w, strict=True))
    return Instance(f"{N}\n{energy.min() / N:.6f}\n" + body, "min", energy)


def ising_p3(rng):
    i, j, w = triples(rng, 9)
    energy = -(S[:, i] * S[:, j]) @ w
    header = f"{energy.min()} {''.join(map(str, X[energy.argmin()]))}\n9\n"
    return Instance(header + lines(*zip(i, j, w, strict=True)), "min", energy)


def clauses(rng):
    sizes = [3, 1, 2, 3, 6, 2, 3, 2]
    literals = [(rng.permutation(N)[:k] + 1) * rng.choice([-1, 1], k) for k in sizes]
    literals[0][0] = N
    return literals, np.stack([~(S[:, abs(c) - 1] * c > 0).any(1) for c in literals], 1)


def cnf(rng):
    literals, false = clauses(rng)
    return Instance(f"p cnf {N} 8\n" + lines(*([*c, 0] for c in literals)), "min", false.sum(1))


def wcnf(rng, top=2**63 - 1):
    (literals, false), w, hard = clauses(rng), rng.integers(0, 90, 8), np.arange(8) % 3 == 1
    marks = [top if is_hard else weight for weight, is_hard in zip(w, hard, strict=True)]
    body = lines(*([mark, *c, 0] for mark, c in zip(marks, literals, strict=True)))
    header = "" if top == "h" else f"p wcnf {N} 8 {top}\n"
    return Instance(header + body, "min", false @ (w * ~hard), false[:, hard].sum(1))


def wcnf2022(rng):
    return wcnf(rng, top="h")


def nk(rng):
    tables, order = rng.random((4, 8)).round(9), rng.permutation(N)
    windows = [X[:, order[start : start + 3]] for start in range(0, N, 2)]
    values = sum(t[reference.point_index(w)] for t, w in zip(tables, windows, strict=True))
    return Instance(lines([N, 2, 2], tables.ravel(), [values.max()], order), "max", values)


def mknap(rng):
    profits, weights = rng.integers(1, 999, N) / 10, rng.integers(0, 30, (2, N))
    excess = np.maximum(X @ weights.T - [40, 50], 0).sum(1)
    best = (X @ profits)[excess == 0].max().round(1)
    text = lines([1], [N, 2, best], profits, *weights, [40, 50])
    return Instance(text, "max", X @ profits, excess)


def qubo_matrix(rng):
    q = rng.integers(-9, 9, (N, N)) / 2
    return Instance(lines(*q, between=","), "min", np.einsum("pi,ij,pj->p", X, q, X))


def maxcut_edges(rng):
    i, j, w = triples(rng, 9)
    body = lines(*zip(i + 1, j + 1, w, strict=True), between=",")
    return Instance("source,target,weight\n" + body, "max", (X[:, i] != X[:, j]) @ w)


WRITERS = {
    writer.__name__: writer
    for writer in [
        *(maxcut, biqmac_sparse, orlib_bqp, qbsolv, ising_dsmga, ising_p3),
        *(cnf, wcnf, wcnf2022, nk, mknap, qubo_matrix, maxcut_edges),
    ]
}
