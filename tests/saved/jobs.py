"""The jobs whose checkpoints each format version has left here, all stopped in mid-run.

`python -m tests.saved.jobs VERSION` writes the folder of a new version.
"""

import sys
from pathlib import Path

import numpy as np

import jaxeda
from jaxeda import problems

N, SIZE = 12, 24
WEIGHTS = np.arange(1, N + 1, dtype=np.int32)
Q = np.random.RandomState(0).normal(size=(N, N)).astype(np.float32)


def python_objective(x):
    return float(x @ WEIGHTS % 17 + x.sum())


PROBLEMS = {
    "trap": lambda: problems.trap(N, order=4),
    "qubo": lambda: problems.qubo(Q),
    "jax": lambda: problems.from_function(lambda x, w: (w @ x) ** 2 % 31, N, args=(WEIGHTS,)),
    "python": lambda: problems.from_python(python_objective, N),
    "constrained": lambda: problems.constrain(problems.onemax(N), lambda x: x.sum() - 5),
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
}


def solve(name, path, evaluations=None, **changes):
    problem, algorithm, stop, options = JOBS[name]
    options = {"algorithm": algorithm, "seeds": 2, "target": np.inf} | options | changes
    return jaxeda.solve(
        PROBLEMS[problem](), max_evaluations=evaluations or stop, checkpoint=path, **options
    )


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"version-{sys.argv[1]}")
    folder.mkdir()
    for name in JOBS:
        solve(name, folder / f"{name}.jaxeda")
