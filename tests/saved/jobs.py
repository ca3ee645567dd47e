"""The jobs whose checkpoints each format version has left here, stopped in mid-run; and a study.

`python -m tests.saved.jobs` writes the samples of today's formats, unless they are there.
"""

import contextlib
from pathlib import Path

import jax
import numpy as np

import jaxeda
from jaxeda import Encoding, problems
from jaxeda._core import saved_format
from jaxeda.study import table

N, SIZE = 12, 24
WEIGHTS = np.arange(1, N + 1, dtype=np.int32)
Q = np.random.RandomState(0).normal(size=(N, N)).astype(np.float32)
RECIPE = Encoding(salt=range(40), flour=["rye", "spelt", None], warm=bool)
FLOWS = np.random.RandomState(0).randint(9, size=(2, 6, 6))
DENSE = np.random.RandomState(0).randint(-9, 10, (130, 130))


def python_objective(x):
    return float(x @ WEIGHTS % 17 + x.sum())


def taste(point):
    return point["salt"] * 7 % 11 + len(point["flour"] or "") - point["warm"] / 2


def noisy_objective(key, x):
    return x @ WEIGHTS + jax.random.normal(key)


PROBLEMS = {
    "trap": lambda: problems.trap(N, order=4),
    "qubo": lambda: problems.qubo(Q),
    "jax": lambda: problems.from_function(lambda x, w: (w @ x) ** 2 % 31, N, args=(WEIGHTS,)),
    "python": lambda: problems.from_python(python_objective, N),
    "constrained": lambda: problems.constrain(problems.onemax(N), lambda x: x.sum() - 5),
    "labelled": lambda: problems.qubo(Q, labels=list("abcdefghijkl")),
    "named": lambda: problems.from_python(taste, RECIPE),
    "categories": lambda: problems.colouring(np.ones((8, 8), int) - np.eye(8, dtype=int), 3),
    "subset": lambda: problems.from_function(lambda x: x @ Q @ x, Encoding.subset(N, 5)),
    "two": lambda: problems.from_function(lambda x: (x @ WEIGHTS, x.sum()), N, ("max", "min")),
    "noisy": lambda: problems.from_function(noisy_objective, N, noisy=True),
    "dense": lambda: problems.qubo(DENSE),
    "wide": lambda: problems.qubo(DENSE[:N, :N] * (2**40 + 1)),
    "ones": lambda: problems.qubo(Q, ones=5),
    "tables": lambda: problems.factor_graph([((i, i + 1), FLOWS[i % 2]) for i in range(7)]),
    "assignment": lambda: problems.assignment(*FLOWS),
    "smooth": lambda: problems.from_function(lambda x: x @ Q @ x, N, differentiable=True),
    "pytree": lambda: problems.from_function(
        lambda tree: (tree["w"] * Q[:3, :4]).sum(), Encoding.like({"w": Q[:3, :4]}, (-1, 0, 1))
    ),
    "reals": lambda: problems.from_python(
        lambda point: point["heat"] % 3 + point["warm"],
        Encoding(heat=jaxeda.Interval(1, 9), warm=bool),
    ),
}
WHOLE = {"population_size": SIZE, "margin": 0.05}
EVERYTHING = {"history": True, "keep_state": True}
TAGGED = {"checkpoint_tag": "v1"}

# name: the problem, the algorithm, the evaluations at which it stopped, and solve's other keywords.
JOBS = {
    "umda": ("qubo", jaxeda.UMDA(**WHOLE), 72, EVERYTHING),
    "ifca": ("jax", jaxeda.IFCA(**WHOLE, elitist=True, distinct=True), 72, EVERYTHING),
    "pbil": ("python", jaxeda.PBIL(**WHOLE), 72, TAGGED),
    "eda": ("trap", jaxeda.EDA(jaxeda.models.Independent(margin=0.1), population_size=24), 72, {}),
    "tree-eda": ("trap", jaxeda.TreeEDA(**WHOLE), 72, {}),
    "pada2": ("trap", jaxeda.PADA2(**WHOLE), 72, {}),
    "fda": ("trap", jaxeda.FDA([[0, 1, 2, 3], [3, 4]], **WHOLE), 72, {}),
    "boa": ("trap", jaxeda.BOA(**WHOLE), 72, {}),
    "hboa": ("trap", jaxeda.HBOA(**WHOLE), 72, {}),
    "ecga": ("trap", jaxeda.ECGA(**WHOLE), 72, {}),
    "deum": ("qubo", jaxeda.DEUM(population_size=SIZE, sweeps=3), 72, {}),
    "natural-gradient": ("trap", jaxeda.NaturalGradient(**WHOLE), 72, {}),
    "random-search": ("constrained", jaxeda.RandomSearch(population_size=SIZE), 72, {}),
    "hill-climber": ("python", jaxeda.HillClimber(), 75, TAGGED | {"history": True}),
    "gomea": ("jax", jaxeda.GOMEA(), 333, EVERYTHING | {"initial_bits": np.eye(N)[:2]}),
    "auto": ("qubo", None, 1500, EVERYTHING),
    "auto-python": ("python", jaxeda.Auto(), 50, TAGGED),
    # From format 2.
    "annealer": ("labelled", None, 300, {}),
    "surrogate-search": ("named", jaxeda.SurrogateSearch(ask_size=4, window=16), 14, TAGGED),
    "categories": ("categories", None, 250, {}),
    # In format 2 the first three modelled bits, and FDA had [[0, 1, 2, 3], [2, 3, 4, 5]].
    "ifca-categories": ("categories", jaxeda.IFCA(**WHOLE), 72, EVERYTHING),
    "pada2-categories": ("categories", jaxeda.PADA2(**WHOLE), 72, {}),
    "fda-categories": ("categories", jaxeda.FDA([[0, 1], [1, 2]], **WHOLE), 72, {}),
    "tree-categories": ("categories", jaxeda.TreeEDA(**WHOLE), 72, {}),
    "subset": ("subset", jaxeda.HillClimber(), 75, {}),
    "keep-best": ("trap", jaxeda.UMDA(**WHOLE), 72, {"keep_best": 5}),
    "objectives": ("two", jaxeda.UMDA(**WHOLE), 72, {"target": None}),
    "recommend": ("noisy", jaxeda.UMDA(**WHOLE), 120, {"recommend": 48}),
    "dense": ("dense", None, 300, {}),  # In format 2 it had 128 replicas.
    # From format 3.
    "wide": ("wide", jaxeda.UMDA(**WHOLE), 72, {}),
    "ones": ("ones", None, 30, {}),
    "tables": ("tables", None, 50, {}),
    "assignment": ("assignment", None, 30, {}),
    "permutation": ("assignment", jaxeda.Auto(), 75, {}),
    "histogram-eda": ("assignment", jaxeda.HistogramEDA(population_size=SIZE), 72, {}),
    "gradient-annealer": ("smooth", None, 75, {}),
    "pytree": ("pytree", jaxeda.UMDA(**WHOLE), 72, {}),
    "reals": ("reals", jaxeda.SurrogateSearch(ask_size=4, window=16), 14, TAGGED),
    "track": ("trap", jaxeda.UMDA(**WHOLE), 72, {"track": lambda s: s.params.probabilities}),
}
# The calls after which `race` was interrupted.
RACES = {"before": 50, "during": 190}
TOLD = [
    ({"salt": 3, "flour": "rye", "warm": True}, 6.5),
    ({"salt": 39, "flour": None, "warm": False}, 7.0),
    ({"salt": 3, "flour": "rye", "warm": True}, 8.5),
    ({"salt": 0, "flour": "spelt", "warm": False}, None),
]


def solve(name, path, evaluations=None, **changes):
    problem, algorithm, stop, options = JOBS[name]
    options = {"algorithm": algorithm, "seeds": 2, "target": np.inf} | options | changes
    return jaxeda.solve(
        PROBLEMS[problem](), max_evaluations=evaluations or stop, checkpoint=path, **options
    )


def race(path, most_calls=np.inf):
    """Search for 100 calls and race for 100, unless the objective fails after `most_calls`.

    Returns the result so far and the calls. The noise is zero, so the answer is certain.
    """
    calls = []

    def objective(x):
        if len(calls) == most_calls:
            raise KeyError
        calls.append(x)
        return float(x @ WEIGHTS)

    problem = problems.from_python(objective, N, noisy=True)
    options = {"max_evaluations": 200, "recommend": 100, "checkpoint": path} | TAGGED
    with contextlib.suppress(KeyError):  # Short slices keep the saved state close to the error.
        jaxeda.solve(problem, jaxeda.HillClimber(), checkpoint_seconds=1e-6, **options)
    return jaxeda.load(path), calls


def write_study(path):
    """Leave a repeat, a failure, and two pending points."""
    study = jaxeda.Study(RECIPE, path=path)
    study.tell(*map(list, zip(*TOLD, strict=True)))
    study.ask(2)


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"version-{saved_format.VERSION}")
    (folder / "races").mkdir(parents=True, exist_ok=True)
    for name in JOBS:
        if not (path := folder / f"{name}.jaxeda").exists():
            solve(name, path)
    for name, calls in RACES.items():
        if not (path := folder / "races" / f"{name}.jaxeda").exists():
            race(path, calls)
    for lock in folder.rglob(".*.lock"):
        lock.unlink()
    if not (path := Path(__file__).with_name(f"study-{table.VERSION}.db")).exists():
        write_study(path)
