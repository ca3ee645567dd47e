"""A kind of space and a search that reads coefficients, each written outside the package."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest

import jaxeda
from jaxeda import Status, problems
from jaxeda._core.pytree import static
from jaxeda.algorithms.base import Sizes
from jaxeda.algorithms.coefficients import from_energies
from jaxeda.bits import pack, uniform, unpack
from jaxeda.spaces import Space
from jaxeda.spaces.encoding import ArrayEncoding
from tests import reference


class Even(Space, tag="even"):
    """Bits with an even number of ones. A move flips two that are side by side."""

    length: int = static()

    @property
    def counts(self):
        return (2,) * self.length

    @property
    def num_points(self):
        return 2 ** (self.length - 1)

    @property
    def num_moves(self):
        return self.length - 1

    def sample(self, key, size):
        return self.legal(key, uniform(key, self.length, size))

    def legal(self, key, points):
        bits = unpack(points)
        return pack(bits.at[:, -1].set(bits[:, :-1].sum(1, bits.dtype) % 2))

    def move(self, positions, moves):
        places = jnp.arange(self.length)
        return positions ^ ((places == moves) | (places == moves + 1))

    def listing(self):
        points = itertools.product([False, True], repeat=self.length)
        return np.array([point for point in points if sum(point) % 2 == 0])


@pytest.mark.parametrize(
    "search",
    [jaxeda.UMDA(margin=0.1), jaxeda.Auto(), jaxeda.SurrogateSearch(window=32)],
    ids=lambda search: type(search).__name__,
)
def test_searches_stay_in_a_new_space_and_find_its_best_point(search, tmp_path):
    """All ones would be best, but 15 is odd, so the lightest bit must go."""
    seen, weights = [], np.roll(np.arange(1, 16), 4)
    problem = problems.from_python(lambda x: seen.append(x) or x @ weights, ArrayEncoding(Even(15)))
    jaxeda.solve(problem, search, target=119, max_evaluations=5000).save(tmp_path / "result")
    assert jaxeda.load(tmp_path / "result").best_point.tolist() == [(weights > 1).tolist()]
    assert not (np.sum(seen, 1) % 2).any()


def test_a_small_new_space_is_used_up():
    problem = problems.from_function(lambda x: x.sum(), ArrayEncoding(Even(5)))
    result = jaxeda.solve(problem, jaxeda.HillClimber(), max_evaluations=10_000)
    assert result.status == Status.CONVERGED and result.best_fitness == 4


def dense(energies, context):
    return [(np.float32(each.couplings.toarray()), np.float32(each.linear)) for each in energies]


class SteepestDescent(jaxeda.Algorithm):
    """Proposes random points after `num_bits` of the flips that lower their energy most."""

    def sizes(self, context):
        return Sizes(rows=16)

    def read_coefficients(self, problem):
        return from_energies(self, problem, dense)

    def start(self, key, context, starts):
        return None, None

    def propose(self, key, context, state):
        couplings, linear = context.coefficients
        bits = unpack(context.space.sample(key, 16))
        for _ in range(context.num_bits):
            changes = (1 - 2 * bits) * (bits @ couplings + linear)
            steepest = jnp.arange(context.num_bits) == changes.argmin(1)[:, None]
            bits ^= steepest & (changes < 0)
        return pack(bits), state

    def learn(self, key, context, state, batch):
        return state


@pytest.mark.parametrize("sense, best", [("min", np.min), ("max", np.max)])
def test_a_new_search_reads_each_instances_coefficients(sense, best):
    """16 evaluations find the best of 4,096 points."""
    matrices = np.random.default_rng(0).integers(-9, 10, (3, 12, 12))
    stack = problems.stack([problems.qubo(matrix, sense) for matrix in matrices])
    result = jaxeda.solve(stack, SteepestDescent(), max_evaluations=16)
    points = reference.all_points(12)
    optima = best(np.einsum("pi,kij,pj->kp", points, matrices, points), axis=1)
    np.testing.assert_array_equal(result.best_fitness[:, 0], optima)


def test_such_a_search_refuses_a_black_box():
    with pytest.raises(TypeError, match="SteepestDescent needs the coefficients"):
        jaxeda.solve(problems.trap(10), SteepestDescent())
