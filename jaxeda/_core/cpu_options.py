"""The options that jaxeda gives XLA's compiler for a CPU."""

import functools
from typing import Any

import jax

_WIDE = {"xla_cpu_prefer_vector_width": 512}  # Where the CPU has such vectors. XLA's own is 256.
# Half the time to compile, with loops that are still vectorised.
LEAN = {
    "xla_backend_optimization_level": 1,
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 2,
    "xla_llvm_disable_expensive_passes": True,
}
QUICK = LEAN | {"xla_backend_optimization_level": 0, "xla_cpu_parallel_codegen_split_count": 1}
_BY_EFFORT = QUICK, LEAN, _WIDE


def for_effort(effort: int) -> dict[str, Any]:
    """Return the options for no optimisation (0), some (1) or all (2), unless JAX is told none."""
    return known(**_BY_EFFORT[0 if jax.config.read("jax_disable_most_optimizations") else effort])


@functools.cache
def known(**options: Any) -> dict[str, Any]:
    """Return those of the options that this version of JAX takes."""
    try:
        jax.jit(lambda: None, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:
        return {k: v for k, v in options.items() if len(options) > 1 and known(**{k: v})}
    return options
