"""Loops that a CPU runs as one kernel, and sums in slices: against plain JAX and NumPy."""

import os
import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxeda
from jaxeda import problems
from jaxeda.bits.fusion import in_one_kernel
from jaxeda.bits.sums import sliced_sum, with_sliced_sums


def collatz(start):
    def step(carry):
        return jnp.where(carry[0] % 2, 3 * carry[0] + 1, carry[0] // 2), carry[1] + 1

    return in_one_kernel(lambda: lax.while_loop(lambda c: c[0] > 1, step, (start, 0)))[1]


def test_runs_of_any_length_share_a_kernel_under_nested_vmaps():
    program = jax.jit(jax.vmap(jax.vmap(jax.jit(collatz))))
    starts = np.array([[1, 6], [27, 97]], np.int32)
    assert program(starts).tolist() == [[0, 8], [111, 118]]
    assert "xla_cpu_small_call" in program.lower(starts).as_text()


def test_seeds_and_instances_may_be_vmapped_apart(key):
    def search(key, problem):
        return jaxeda.run(key, problem, jaxeda.IFCA(), max_generations=3).evaluations_to_best

    glasses = problems.stack([problems.spin_glass(4, seed) for seed in range(2)])
    keys = jax.random.split(key, 3)
    nested = jax.vmap(jax.vmap(search, (0, None)), (None, 0))(keys, glasses)
    assert nested.tolist() == [[search(key, glass) for key in keys] for glass in glasses]


@pytest.mark.parametrize("length", [0, 1, 2])
@pytest.mark.parametrize("n", [1, 3])
def test_a_loop_may_be_empty_or_ignore_its_arguments(n, length):
    """XLA would abort on an argument that it can simplify away."""

    def loop(x, wrap):
        ones, ignored, steps = jnp.ones(n, int), x + 1, jnp.arange(length)

        def step(carry, i):
            return (carry[0] + 0 * ignored + i, carry[1] + ones), carry[0].max()

        return wrap(lambda: lax.scan(step, (x, 0 * ones), steps))

    x, program = np.arange(n), jax.jit(loop, static_argnums=1)
    chex.assert_trees_all_equal(program(x, in_one_kernel), program(x, lambda plain: plain()))


def test_runs_may_be_sharded_over_cpu_devices():
    code = """
import jax, numpy as np
from tests.test_kernels import collatz
halves = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "runs"), jax.P("runs"))
print(jax.jit(jax.vmap(collatz))(jax.device_put(np.int32([1, 6, 27, 97]), halves)).tolist())
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.strip() == "[0, 8, 111, 118]"


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_sliced_sums_are_sums(dtype):
    for length in 0, 1, 5, 9, 16, 17, 64, 99, 255, 257:
        values = np.random.default_rng(length).integers(-99, 99, (2, 3, length)).astype(dtype)
        for moved, axis in (values, 2), (values.T, 0):
            total = jax.jit(sliced_sum, static_argnums=1)(moved, axis)
            np.testing.assert_array_equal(total, moved.sum(axis, dtype), strict=True)


def test_sums_are_sliced_inside_jit_too():
    def rewritten(x):
        return with_sliced_sums(jax.jit(lambda x: {"total": x.sum(0)}), x)

    x = np.arange(40, dtype=np.float32).reshape(10, 4)
    np.testing.assert_array_equal(rewritten(x)["total"], x.sum(0))
    assert jax.jit(rewritten).lower(x).as_text().count("stablehlo.slice") == 10


def test_a_large_population_gets_a_users_values_and_their_gradient():
    rng = np.random.default_rng(0)
    x, weights = rng.integers(0, 2, (1100, 100)), rng.normal(size=100).astype(np.float32)

    def f(x, weights):
        return (x * weights).sum() + (x.reshape(-1, 5).sum(1) == 3).sum()

    def values(weights):
        return problems.from_function(f, 100, args=(weights,)).evaluate(x)

    np.testing.assert_allclose(values(weights), [f(row, weights) for row in x], atol=1e-4)
    np.testing.assert_array_equal(jax.grad(lambda w: values(w).sum())(weights), x.sum(0))
