"""A result in a few lines."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxeda._core import fitness_rules


def bit_string(bits: ArrayLike) -> str:
    """Write zeros and ones `[num_bits]` as text, the first bit leftmost."""
    return "".join(map(str, np.asarray(bits).tolist()))


def describe(result: Any, statuses: Any) -> tuple[str, dict[str, str]]:
    """Return a title and named lines, for a `Result` of NumPy arrays."""
    shape, best, rows = result.status.shape, result.best_run(), {}
    kind = "bits" if result._encoding is None else "point"

    def numbers(values: Any) -> str:
        digits: Any = {"float": "{:.15g}".format} if values.dtype == np.float64 else None
        return " ".join(np.array2string(np.asarray(values), threshold=8, formatter=digits).split())

    def point(bits: ArrayLike) -> str:
        value = bit_string(bits) if kind == "bits" else result._encoding.decode(bits)
        text = str(value.tolist() if isinstance(value, np.ndarray) else value)
        text = " ".join(map(str.strip, text.splitlines()))
        return text if len(text) <= 200 else text[:200] + "..."

    if is_noisy := result.recommended_bits is not None:
        estimate = best.recommended_fitness, best.recommended_error
        rows["recommended"] = " ± ".join(map(numbers, estimate))
        if len(shape) < 2:
            rows[f"at the {kind}"] = point(best.recommended_bits)
    if isinstance(result.sense, tuple) and len(shape) < 2 and result.archive:
        rows["front"] = f"{len(result.archive.front(result.sense)[0])} points"
    rows["luckiest" if is_noisy else "best fitness"] = numbers(best.best_fitness)
    if len(shape) < 2 and not is_noisy:
        rows[f"best {kind}"] = point(best.best_bits)
    if result.violation.any():
        rows["feasible"] = f"{result.feasible.sum()} of {result.feasible.size}"
    if result.has_target.any():
        rows["success"] = f"{result.success.sum()} of {result.has_target.sum()}"
    thinned = np.array(getattr(result.archive, "thinned", None), bool)
    if thinned.any():
        capacity = result.archive.used.shape[-1]
        rows["thinned"] = f"{thinned.sum()} had a front of over {capacity} points: raise keep_best"
    if (capped := result.capped & ~thinned).any():
        sized = "the model's size" if isinstance(result.sense, str) else "the model or the front"
        rows["capped"] = f"{capped.sum()} reached a limit on {sized}"
    rows["evaluations"] = f"{result.evaluations.mean():,.0f} a run"
    counts = [(np.sum(result.status == status), status.name) for status in statuses]
    rows["status"] = ", ".join(f"{n} {name}" for n, name in counts if n)
    if result._remark:
        rows["note"] = result._remark
    runs = " x ".join(map(str, shape)) + " runs" if result.status.size > 1 else "1 run"
    aim = " and ".join(f"{sense}imising" for sense in fitness_rules.each_sense(result.sense))
    by = f" with {result.algorithm}" if result.algorithm else ""
    return f"Result of {runs}, {aim} {result.best_bits.shape[-1]} bits{by}", rows
