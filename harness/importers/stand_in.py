"""The default tolerance for cases with no PyTorch program, and so no measured yardstick."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from harness.core import summation
from harness.core.expected import Array, Expected
from harness.core.number_types import BY_NAME, FLOAT32, is_floating, mlir_name
from harness.verdict.magnitudes import typical_sizes

# The typical error of a float32 sum of 4,096 terms, relative to the RMS of its row.
_FLOAT32_SUM_ERROR = 1.2e-6


def expectation(
    name: str, wanted: Array, dtype: np.dtype[Any], inputs: Sequence[Array] = ()
) -> Expected:
    """Returns the `Expected` for an output of type `dtype`. Integers must be exact."""
    if not is_floating(dtype):
        return Expected(name, wanted, wanted, exact=np.ones(wanted.shape, np.bool_), stand_in=True)
    reference, spread = wanted.astype(np.float64), None
    with np.errstate(all="ignore"):
        if not BY_NAME[dtype.name].is_narrow:
            error = max(_FLOAT32_SUM_ERROR, _error_of_equal_terms(inputs, wanted.size))
            error *= BY_NAME[dtype.name].eps / FLOAT32.eps
            own = np.abs(np.nan_to_num(reference, posinf=0, neginf=0))
            sizes = np.maximum(own, typical_sizes(reference))
            spread = np.asarray(error * sizes, dtype)
        return Expected(
            name, reference, wanted.astype(dtype), spread, given_inf=True, stand_in=True
        )


def _error_of_equal_terms(inputs: Sequence[Array], outputs: int) -> float:
    """Returns the relative error of the longest sum that constant inputs could go into."""
    floats = [a for a in inputs if is_floating(a.dtype) and a.size]
    constant = [a for a in floats if (a == a.flat[0]).all()]
    matrices = [a for a in floats if a.ndim >= 2]
    # A reduction shrinks its input. A product need not, and sums along one of its axes.
    lengths = [a.size // max(outputs, 1) for a in constant]
    lengths += [max(a.shape) for a in matrices if len(matrices) >= 2]
    if not constant or max(lengths) < 2:
        return 0.0
    values = np.array([float(a.flat[0]) for a in constant[:4]])
    terms = np.concatenate([values, np.outer(values, values).ravel()])
    return summation.measured_error(np.broadcast_to(terms[:, None], (len(terms), max(lengths))))


def rule_for(dtypes: Iterable[np.dtype[Any]]) -> str:
    def rule(dtype: np.dtype[Any]) -> str:
        name = mlir_name(dtype.name)
        if not is_floating(dtype):
            return "integers must be equal"
        if not BY_NAME[dtype.name].is_narrow:
            return f"{name} may be off by a few times the error of a sum of 4,096 terms"
        is_quantised = BY_NAME[dtype.name].is_quantised
        return f"{name} may be off by {'one step' if is_quantised else 'a few roundings'}"

    return ", and ".join(dict.fromkeys(map(rule, dtypes)))
