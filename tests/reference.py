"""Slow, obvious NumPy versions, written from the definitions and sharing no code with jaxeda."""

import itertools

import numpy as np
from scipy import stats
from scipy.special import entr, softmax

FALSE_ALARM = 1e-5  # For each statistical check, over its choice of key.


def all_points(n):
    """Row i is i in binary, with its first bit the highest."""
    return np.array(list(itertools.product([0, 1], repeat=n)), np.int32)


def point_index(bits):
    return np.asarray(bits) @ (1 << np.arange(bits.shape[-1])[::-1])


def assert_follows(counts, probabilities):
    """A chi-squared test, with rare outcomes pooled and impossible ones absent."""
    counts, probabilities = np.asarray(counts), np.asarray(probabilities, float)
    assert not counts[probabilities == 0].any()
    expected = counts.sum() * probabilities / probabilities.sum()
    rare = expected < 10
    observed, pooled = counts[~rare], expected[~rare]
    if expected[rare].sum() > 0:
        observed[pooled.argmin()] += counts[rare].sum()
        pooled[pooled.argmin()] += expected[rare].sum()
    assert stats.chisquare(observed, pooled).pvalue > FALSE_ALARM


def assert_standard_normal(scores):
    """None of the z-scores is beyond what their number makes plausible."""
    assert np.abs(scores).max() < stats.norm.isf(FALSE_ALARM / 2 / np.size(scores))


def apply_maps(maps, bits):
    bits = np.array(bits)
    for j, k in np.asarray(maps):
        if j != k:
            bits[:, j] ^= bits[:, k]
    return bits


def entropy(column):
    ones = min(column.sum(), len(column) - column.sum())
    return entr(ones / len(column)) + entr(1 - ones / len(column))


def search_maps(bits, max_maps):
    """Algorithm 1 of the I-FCA paper. Also returns the narrowest lead that a chosen map had."""
    n, maps, narrowest = bits.shape[1], [], np.inf
    pairs = list(itertools.permutations(range(n), 2))
    while pairs and len(maps) < max_maps:
        gains = np.array([entropy(bits[:, j]) - entropy(bits[:, j] ^ bits[:, k]) for j, k in pairs])
        if gains.max() <= 0:
            break
        narrowest = min(narrowest, gains.max() - np.sort(gains)[-2])
        maps.append(pairs[gains.argmax()])
        bits = apply_maps(maps[-1:], bits)
    return maps, bits, narrowest


def frequencies(points, variables, weights=None, counts=None):
    """The marginal of some columns, with an axis for each. Without `counts`, they are bits."""
    table = np.zeros([2 if counts is None else counts[v] for v in variables])
    np.add.at(
        table, tuple(np.int64(points[:, list(variables)]).T), 1 if weights is None else weights
    )
    return table / table.sum()


def mutual_information(bits, i, j, weights=None):
    joint = frequencies(bits, (i, j), weights)
    return entr(joint.sum(0)).sum() + entr(joint.sum(1)).sum() - entr(joint).sum()


def maximum_entropy(n, subsets, marginals):
    """The distribution over n bits, or variables with the counts n, by Newton's method, not IPF."""
    points = all_points(n) if isinstance(n, int) else np.array(list(np.ndindex(*n)))
    cells = [
        np.eye(np.size(m))[np.ravel_multi_index(points[:, list(s)].T, np.shape(m))]
        for s, m in zip(subsets, marginals, strict=True)
    ]
    features, target = np.hstack(cells), np.concatenate([np.ravel(m) for m in marginals])
    theta = np.zeros(len(target))
    for _ in range(200):
        p = softmax(features @ theta)
        mean = p @ features
        covariance = (features.T * p) @ features - np.outer(mean, mean)
        theta += 0.3 * np.linalg.pinv(covariance, 1e-10) @ (target - mean)
    assert np.abs(target - mean).max() < 1e-6
    return p


def colliders(graph, costs, max_parents):
    """Step 3 of PADA2, one pair at a time. Returns the set of arcs."""
    triples = [(x, z, y) for z in graph for x, y in itertools.combinations(graph[z], 2)]
    arcs = set()
    for cost, (x, z, y) in sorted((costs[x, y], (x, z, y)) for x, z, y in triples):
        parents = {tail for tail, head in arcs if head == z} | {x, y}
        if cost < np.inf and not {(z, x), (z, y)} & arcs and len(parents) <= max_parents:
            arcs |= {(x, z), (y, z)}
    return arcs


def truncate(bits, fitness, count, distinct):
    """Indices of the best rows to maximise: valid before invalid, first copies before repeats."""
    seen, ranks = set(), []
    for index, (row, value) in enumerate(zip(map(tuple, bits), fitness, strict=True)):
        if not value > -np.inf:
            ranks.append((2, 0, index))
            continue
        ranks.append((int(distinct and row in seen), -value, index))
        seen.add(row)
    return [index for _, _, index in sorted(ranks)[:count]]


def umda_generation_of_best(rng, objective, n, size, generations):
    probabilities, best, found = np.full(n, 0.5, np.float32), -np.inf, 0
    for generation in range(generations):
        bits = (rng.random((size, n), np.float32) < probabilities).view(np.int8)
        fitness = objective(bits)
        if fitness.max() > best:
            best, found = fitness.max(), generation
        probabilities = bits[np.argsort(-fitness, kind="stable")[: size // 2]].mean(0, np.float32)
    return found


def block_sum(bits, values):
    ones = bits.reshape(len(bits), -1, len(values) - 1).sum(-1)
    return np.array(values)[ones].sum(-1)


def cut(adjacency, bits):
    bits = bits.astype(adjacency.dtype)
    return np.einsum("pi,ij,pj->p", bits, adjacency, 1 - bits)
