"""The one protocol: an algorithm proposes points and learns from scores. It never evaluates."""

import abc
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike as JaxArrayLike, DTypeLike
from numpy.typing import ArrayLike

from jaxeda._core import checks, fitness_rules
from jaxeda._core.fitness_rules import Senses
from jaxeda._core.jit import bounded_jit
from jaxeda._core.precision import in_mode
from jaxeda._core.pytree import ArrayTree, Pytree, look_again
from jaxeda.algorithms import ask_tell, batches
from jaxeda.algorithms.state import State
from jaxeda.bits import Packed
from jaxeda.bits.scored import Scored
from jaxeda.problems import Problem
from jaxeda.spaces import Bits, Context, Encoding
from jaxeda.spaces.encoding import Points, labelled


class Sizes(NamedTuple):
    """What is fixed before a run starts.

    Attributes:
        rows: the points in a batch.
        working_bytes: an estimate of one run's memory, beyond a few copies of a batch.
        default_evaluations: the budget of a run that is given none. None stands for 100
            generations or, if the algorithm `is_phased`, 4,000 evaluations for each bit.
        stride: the batches of a phase that an accelerator runs between two waits for the host.
    """

    rows: int
    working_bytes: int = 0
    default_evaluations: int | None = None
    stride: int = 1


class AlgorithmStatus(NamedTuple):
    """How a search stands.

    Attributes:
        converged: this ends the run.
        capped: whether its model ever reached a cap.
        lacks_gradient: whether all the gradients that it read were zero or not finite.
    """

    converged: JaxArrayLike = False
    capped: JaxArrayLike = False
    lacks_gradient: JaxArrayLike = False


class Algorithm(Pytree, abc.ABC):
    """A frozen pytree of settings: sizes and switches are static, rates are leaves.

    Users call `init`, `ask`, `tell` and `mode`. A subclass writes `sizes`, `start`, `propose` and
    `learn`, and may write `prepare`, `status`, `current` and `read_coefficients`. CONTRIBUTING.md
    has a recipe.
    """

    is_phased: ClassVar[bool] = False
    """Whether a generation has many batches, as in `Phased`. Otherwise it is one batch."""

    learns_from_starts: ClassVar[bool] = False
    """Whether a phased algorithm keeps what `learn` makes of the `initial_bits`."""

    reads_gradients: ClassVar[bool] = False
    """Whether the batches that it learns from must have their `gradients`."""

    _is_black_box: ClassVar[bool] = False  # Whether it can do without `read_coefficients`.

    # For the choice of a program: whether its arithmetic gives the same bits however it is
    # optimised, whether its time goes into LAPACK, and roughly the nanoseconds that each bit of a
    # population costs on one core.
    _is_exact: ClassVar[bool] = False
    _calls_lapack: ClassVar[bool] = False
    _cost_per_bit: ClassVar[float] = 1

    def init(
        self,
        key: Array,
        num_bits: int | Encoding,
        sense: Senses = "max",
        dtype: DTypeLike = jnp.float32,
        initial_bits: Points = None,
        constrained: bool = False,
    ) -> State:
        """Return the state before the first generation. Evaluates nothing.

        Args:
            key: consumed.
            num_bits: the length of a point, or an `Encoding`. `ask` and `tell` deal in its bits.
            sense: "max" or "min", or a tuple for several objectives.
            dtype: holds the fitness.
            initial_bits: `[k, num_bits]`, or an encoding's points, that lead the first generation.
            constrained: whether points will come with a violation.
        """
        encoding = num_bits if isinstance(num_bits, Encoding) else None
        context = Context(
            encoding.space if encoding else Bits(checks.integer("num_bits", num_bits)),
            fitness_rules.check_senses(sense),
            fitness_rules.check_dtype(dtype),
            checks.switch("constrained", constrained),
        )
        encoding = labelled(context.num_bits, encoding, None)
        starts = check_starts(initial_bits, encoding, self, context)
        look_again(self)
        self._try_out(context)
        return batches.start(checks.key(key), self, context, starts)

    def ask(self, key: Array, state: State) -> tuple[Array, State]:
        """Return int32 `[rows, num_bits]` to evaluate, and the state. Consumes `key`.

        `rows` never changes: it is `population_size` or `ask_size`. Only the rows marked in the new
        `state.wanted` need evaluating.
        """
        _check_black_box(self)
        return ask_tell.ask(checks.key(key), self, check_state(state))

    def tell(
        self,
        key: Array,
        state: State,
        bits: ArrayLike,
        fitness: ArrayLike,
        violation: ArrayLike | None = None,
        *,
        gradient: ArrayTree = None,
        violation_gradient: ArrayTree = None,
    ) -> State:
        """Learn from `bits` `[rows, num_bits]` and their `fitness`. Consumes `key`.

        `fitness` `[rows]` is in the user's own sign, with NaN where it is missing. Rows that are
        not in `state.wanted` are ignored, and not counted. After `init(constrained=True)`,
        `violation` has a number or a row of them for each point, as in `problems.constrain`.

        `GradientAnnealer` needs the fitness's `gradient` at each point, and other algorithms ignore
        it. It is `[rows, length]`, `[rows, length, count]` for one-hot categories, or a tree for
        `Encoding.like`. That of each point's total violation is optional.
        """
        _check_black_box(self)
        told = ask_tell.check_told(self, state := check_state(state), bits, fitness, violation)
        gradients = ask_tell.check_gradients(self, state, gradient, violation_gradient)
        return ask_tell.tell(checks.key(key), self, state, *told, gradients)

    def mode(self, state: State) -> Array:
        """Return int32 `[num_bits]`: the model's most probable point, or the search's current one.

        Unlike `state.best_bits`, it follows an objective that changes. It is exact for independent
        variables; other models are searched. `RandomSearch` and `SurrogateSearch` have no such
        point, and give the best since `state.forget_best()`, as `Annealer` does at a restart.
        `GradientAnnealer` gives the best since that call or its own last restart.
        """
        look_again(self)
        return _mode(self, check_state(state))

    @abc.abstractmethod
    def sizes(self, context: Context) -> Sizes:
        """Return the size of a batch, and what else is fixed."""

    @abc.abstractmethod
    def start(
        self, key: Array, context: Context, starts: Packed | None
    ) -> tuple[ArrayTree, ArrayTree]:
        """Return the first `params` and `memory`. `starts` are the user's `initial_bits`."""

    def prepare(self, key: Array, context: Context, state: State) -> State:
        """Do the work that comes before a phase: here, before a generation's one batch."""
        return state

    def propose(self, key: Array, context: Context, state: State) -> tuple[Packed, State]:
        """Return a batch. It may be any bits: `Space.legal` then makes points of them."""
        raise NotImplementedError(f"{type(self).__name__} needs a propose method.")

    def learn(self, key: Array, context: Context, state: State, batch: Scored) -> State:
        """Update `params` and `memory` from the evaluated batch, which `state.record` includes."""
        raise NotImplementedError(f"{type(self).__name__} needs a learn method.")

    def status(self, state: State) -> AlgorithmStatus:
        """Report on the search. By default it never converges."""
        return AlgorithmStatus()

    def current(self, key: Array, state: State) -> Array:
        """Return `[num_bits]`, bits or their chances, of which `mode` is the nearest point."""
        return state.best_bits

    def read_coefficients(self, problem: Problem) -> ArrayTree:
        """Return what `context.coefficients` is to hold. A black-box search reads nothing."""
        return None

    def _for_problem(self, problem: Problem) -> Self:
        """Return it with the static settings that it takes from the problem's coefficients."""
        return self

    def _try_out(self, context: Context) -> None:
        """Refuse users' code in it that hands back what a compiled program could not report."""

    def _continuing(self, state: State) -> Self:
        """Return it ready to go on from a `state` made under another default `ask_size`."""
        return self

    def _at_capacity(self, context: Context, capacity: int) -> tuple[Self, Context]:
        """Return it with a population of `capacity`, and a context that has its true sizes as data.

        The two must give the same run as before. By default they are left as they are.
        """
        return self, context


@bounded_jit
def _mode(algorithm: Algorithm, state: State) -> Array:
    key = jax.random.key(0)
    return state.space.nearest(key, algorithm.current(key, state))


def check_algorithm(algorithm: object) -> Algorithm:
    """Return `algorithm` if it is one, with a single value for each rate."""
    if not isinstance(algorithm, Algorithm):
        raise TypeError(f"Expected an algorithm, such as jaxeda.IFCA(), got {algorithm!r}.")
    for name, value in vars(algorithm).items():
        if shape := getattr(value, "shape", ()):
            raise ValueError(f"{name} has shape {shape}: to sweep a rate, put run under jax.vmap.")
    look_again(algorithm)
    return algorithm


def _check_black_box(algorithm: Algorithm) -> None:
    reads_some = type(algorithm).read_coefficients is not Algorithm.read_coefficients
    if reads_some and not algorithm._is_black_box:
        raise TypeError(
            "This algorithm reads the problem's coefficients, so it needs solve, run or step. "
            "For ask and tell, use Auto."
        )
    look_again(algorithm)


def check_state(state: object) -> State:
    """Return `state` if it is that of one run."""
    if not isinstance(state, State):
        raise TypeError(f"Expected the state that init returned, got {type(state).__name__}.")
    if shape := jnp.shape(state.generations):
        raise ValueError(f"Expected one run's state, got a batch of shape {shape}: use jax.vmap.")
    return in_mode(state)


def check_starts(
    initial_bits: Points, encoding: Encoding, algorithm: Algorithm, context: Context
) -> Array | None:
    """Return a user's starting points as int32 `[k, num_bits]`, or None if there are none."""
    if initial_bits is None:
        return None
    bits = jnp.atleast_2d(encoding.as_bits("initial_bits", initial_bits))
    if not algorithm.is_phased and len(bits) > (size := algorithm.sizes(context).rows):
        raise ValueError(f"initial_bits has {len(bits)} rows, more than population_size, {size}.")
    return checks.rows("initial_bits", bits) if bits.size else None
