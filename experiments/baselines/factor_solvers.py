"""Other solvers on `Factors`. Each returns a point or None, and its seconds if it proved it best.

Building a model is not timed.
"""

import itertools
import time

import jax
import jax.numpy as jnp
import numpy as np

from jaxeda.models.inference.colouring import colour
from jaxeda.problems.energy import Factors


def tables(factors: Factors):
    """Yield each term's scope and table, in whole numbers from 0; infinity forbids."""
    is_whole = all(np.all(g.costs[g.costs < np.inf] % 1 == 0) for g in factors.tables)
    for scopes, which, weights, costs in factors.tables:
        for scope, table, weight in zip(scopes.tolist(), which, weights, strict=True):
            shifted = weight * (costs[table] - costs[table].min())
            yield scope, np.round(shifted * (1 if is_whole else 1e6))
    for group in factors.conjunctions:  # Short ones, with no variable twice.
        for scope, values, weight in zip(*group, strict=True):
            table = np.zeros((2,) * len(scope))
            table[tuple(values)] = weight
            yield scope.tolist(), table


def toulbar2(factors: Factors, seconds: float, neighbourhoods: bool):
    import pytoulbar2

    terms = list(tables(factors))
    top = int(1 + sum(table[table < np.inf].max() for _, table in terms))
    model = pytoulbar2.CFN(top, vns=-4 if neighbourhoods else None)
    for variable, count in enumerate(factors.counts):
        model.AddVariable(f"x{variable}", range(count))
    for scope, table in terms:
        model.AddFunction(scope, np.minimum(table, top).astype(int).ravel().tolist())
    start = time.perf_counter()
    found = model.Solve(timeLimit=int(seconds))
    spent = time.perf_counter() - start
    return found and found[0], spent if spent < 0.9 * seconds else None


def cp_sat(factors: Factors, seconds: float):
    """One Boolean for each value, and one for each cost that a table can take."""
    from ortools.sat.python import cp_model

    model, costs = cp_model.CpModel(), []
    x = [[model.new_bool_var("") for _ in range(count)] for count in factors.counts]
    for values in x:
        model.add_exactly_one(values)
    for (*scope, last), table in tables(factors):
        for cost in np.unique(table[table > 0]):
            is_paid = model.new_bool_var("") if cost < np.inf else 0
            costs += [int(cost) * is_paid] if cost < np.inf else []
            for row in np.argwhere((table == cost).any(-1)).tolist():
                ends = (x[last][value] for value in np.flatnonzero(table[tuple(row)] == cost))
                held = itertools.chain((x[v][c] for v, c in zip(scope, row, strict=True)), ends)
                model.add(sum(held) <= len(scope) + is_paid)
    model.minimize(sum(costs))
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = seconds, 1
    if (status := solver.solve(model)) not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return None, None
    point = [np.argmax([solver.value(each) for each in values]) for values in x]
    return point, solver.wall_time if status == cp_model.OPTIMAL else None


def thrml_gibbs(factors: Factors, seconds: float, hot: float, cold: float):
    """One annealing by thrml's block Gibbs sampler, on one group of pairs, to its last point."""
    import equinox
    import thrml
    from thrml.models import CategoricalEBMFactor, CategoricalGibbsConditional

    ((scopes, which, weights, costs),), count = factors.tables, int(factors.counts.max())
    nodes = [thrml.CategoricalNode() for _ in factors.counts]
    colours = colour(np.bincount(scopes.ravel(), minlength=len(nodes)), [scopes])
    classes = [np.flatnonzero(colours == each) for each in np.unique(colours)]
    blocks = [thrml.Block([nodes[v] for v in members]) for members in classes]
    ends = [thrml.Block([nodes[v] for v in column]) for column in scopes.T]
    factor = CategoricalEBMFactor(ends, -jnp.float32(weights[:, None, None] * costs[which]))

    class Tempered(CategoricalGibbsConditional):
        def sample_given_parameters(self, key, logits, temperature, output):
            return jax.random.categorical(key, logits / temperature).astype(
                output.dtype
            ), temperature

    samplers = [Tempered(count)] * len(blocks)
    program = thrml.FactorSamplingProgram(thrml.BlockGibbsSpec(blocks, []), samplers, [factor], [])

    @equinox.filter_jit
    def anneal(program, sweeps):
        def sweep(index, state):
            key, heat = jax.random.key(index), hot * (cold / hot) ** (index / sweeps)
            return thrml.sample_blocks(key, state, [], program, [heat] * len(blocks))[0]

        return jax.lax.fori_loop(0, sweeps, sweep, [jnp.zeros(len(c), jnp.uint8) for c in classes])

    sweeps = 1
    for share in 0, 0.1, 1, 1:  # Compile, and find how many sweeps fill the time.
        start = time.perf_counter()
        state = jax.block_until_ready(anneal(program, jnp.int32(sweeps)))
        sweeps = max(int(sweeps * share * seconds / (time.perf_counter() - start)), 10)
    return np.concatenate(state)[np.argsort(np.concatenate(classes))], None
