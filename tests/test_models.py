import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxeda.models import (
    BayesianNetwork,
    DecisionTrees,
    Factorized,
    Independent,
    MarginalProduct,
    Polytree,
    Transformed,
    Tree,
)
from tests import reference

RING = [[0, 1], [1, 2], [2, 3], [3, 4], [4, 0]]
MODELS = {
    "independent": Independent(),
    "transformed": Transformed(Independent()),
    "nested": Transformed(Transformed(Independent(margin=0.05))),
    "tree": Tree(),
    "mes": Polytree(threshold=np.inf),
    "pls": Polytree(sampler="pls", threshold=np.inf),
    "wide pls": Polytree(sampler="pls", max_parents=5, threshold=np.inf, pseudo_counts=1),
    "factorized": Factorized(RING),
    "wide factorized": Factorized([range(6)]),
    "max entropy": Factorized(RING, max_entropy=True, margin=0.02),
    "network": BayesianNetwork(),
    "decision trees": DecisionTrees(max_parents=5, penalty=0.2, pseudo_counts=1),
    "marginal product": MarginalProduct(max_group_size=4),
    "transformed tree": Transformed(Tree()),
    "transformed polytree": Transformed(Polytree()),
    "transformed factorized": Transformed(Factorized(RING)),
}


def tangled(seed, size, n):
    """Biased independent bits behind random maps."""
    rng = np.random.default_rng(seed)
    bits = (rng.random((size, n)) < rng.uniform(0.05, 0.95, n)).astype(np.int32)
    return reference.apply_maps(rng.integers(0, n, (n, 2)), bits)


@pytest.mark.parametrize("size, n, max_maps", [(1201, 7, 14), (500, 16, 5), (4999, 23, None)])
def test_search_finds_the_maps_of_the_papers_algorithm(key, size, n, max_maps):
    compared = 0
    for seed in range(6):
        data = tangled(seed, size, n)
        maps, mapped, narrowest = reference.search_maps(data, max_maps or n)
        if narrowest < 1e-6:
            continue
        params = Transformed(Independent(), max_maps=max_maps).fit(key, data)
        assert list(map(tuple, params.maps[: params.num_maps].tolist())) == maps
        assert not params.maps[params.num_maps :].any()
        np.testing.assert_allclose(params.inner.probabilities, mapped.mean(0), rtol=1e-6)
        compared += 1
    assert compared >= 3


def test_search_takes_strict_gains_only_and_the_lowest_indices_of_ties(key):
    model = Transformed(Independent())
    assert model.fit(key, reference.all_points(3)).num_maps == 0
    copies = np.repeat([[0], [1]] * 4, 3, axis=1)
    assert model.fit(key, copies).maps.tolist() == [[0, 1], [1, 2], [0, 0]]


@pytest.mark.parametrize("kind", ["tangled", "sparse", "constant and tied"])
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_log_prob_sums_to_one_and_samples_follow_it(key, model, kind):
    data = tangled(0, 200, 6)
    if kind == "sparse":
        data = data[np.arange(200) % 5]
    elif kind == "constant and tied":
        data[:, 1], data[:, 2], data[:, 3], data[:, 5] = 0, data[:, 0], 1 - data[:, 0], 1
    params = model.fit(key, data)
    chex.assert_tree_all_finite(params)
    assert np.isfinite(model.log_prob(params, data)).all() and not model.is_collapsed(params)
    probabilities = np.exp(model.log_prob(params, reference.all_points(6)))
    assert probabilities.sum() == pytest.approx(1, abs=1e-5)
    samples = model.sample(key, params, 200_001)
    assert samples.dtype == np.int32
    reference.assert_follows(
        np.bincount(reference.point_index(samples), minlength=64), probabilities
    )


def test_maps_as_a_graph(key):
    params = Transformed(Independent()).fit(key, np.repeat([[0], [1]] * 4, 3, axis=1))
    assert sorted(params.to_networkx().edges(data="step")) == [(1, 0, 0), (2, 1, 1)]
    assert (len(graph := params.inner.to_networkx()), len(graph.edges)) == (3, 0)
    with pytest.raises(ValueError, match=r"leading axes \(2,\)"):
        jax.tree.map(lambda leaf: jnp.stack([leaf, leaf]), params).to_networkx()


def test_transformed_probabilities_are_those_of_the_mapped_marginals(key):
    data, points, model = tangled(0, 200, 6), reference.all_points(6), Transformed(Independent())
    params = model.fit(key, data)
    assert params.num_maps > 0
    p = reference.apply_maps(params.maps, data).mean(0)
    exact = np.where(reference.apply_maps(params.maps, points), p, 1 - p).prod(1)
    log_prob = model.log_prob(params, points.reshape(4, 16, 6))
    np.testing.assert_allclose(np.exp(log_prob).ravel(), exact, rtol=1e-5)


@pytest.mark.parametrize("n, size", [(1, 1), (2, 333)])
@pytest.mark.parametrize(
    "name", ["independent", "transformed", "tree", "mes", "network", "marginal product"]
)
def test_identical_rows_give_that_row_alone(key, name, n, size):
    model = MODELS[name]
    data = np.tile([1, 0][:n], (size, 1))
    params = model.fit(key, data)
    assert model.is_collapsed(params)
    assert model.log_prob(params, data[0]) == 0
    assert (model.sample(key, params, 50) == data[0]).all()


def test_pseudo_counts_margin_and_weights(key):
    data = [[1, 0, 1], [1, 0, 0], [1, 0, 0], [1, 0, 0]]
    for model, weights, expected in [
        (Independent(pseudo_counts=2), None, [5 / 6, 1 / 6, 2 / 6]),
        (Independent(margin=0.1), None, [0.9, 0.1, 0.25]),
        (Independent(), [3, 1, 0, 0], [1, 0, 0.75]),
        (Independent(), [0, 0, 0, 0], [0.5, 0.5, 0.5]),
    ]:
        np.testing.assert_allclose(model.fit(key, data, weights).probabilities, expected, rtol=1e-6)


def test_fit_vmaps_over_data_and_rates(key):
    data, margins = jnp.stack([tangled(seed, 40, 5) for seed in range(2)]), jnp.array([0.0, 0.3])

    def fit(bits, margin):
        return Transformed(Independent(margin=margin)).fit(key, bits)

    together, alone = jax.vmap(fit)(data, margins), fit(data[1], 0.3)
    np.testing.assert_array_equal(together.maps[1], alone.maps)
    np.testing.assert_allclose(together.inner.probabilities[1], alone.inner.probabilities)


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda key: Independent().fit(key, [[1, -1]]), "only 0 and 1, found -1"),
        (lambda key: Independent().fit(key, [1, 0]), r"table \[count, num_bits\]"),
        (lambda key: Independent().fit(key, [[1]], [1, 2]), "Expected 1 weights"),
        (lambda key: Independent().fit(0, [[1]]), "key must be a JAX key"),
        (lambda key: Independent(margin=0.6), "margin must be .* from 0 to 0.5"),
        (lambda key: Transformed(Independent), r"write Independent\(\)"),
        (lambda key: Transformed(Independent()).fit(key, [[1]], [1]), "takes no weights"),
    ],
)
def test_mistakes(key, mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake(key)
