"""The default tolerance for cases with no PyTorch program, and so no measured yardstick."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from harness.core.expected import Array, Expected
from harness.core.number_types import BY_NAME, FLOAT32, is_floating, mlir_name

# The typical error of a float32 sum of 4,096 terms, relative to the RMS of its row.
_FLOAT32_SUM_ERROR = 1.2e-6


def expectation(name: str, wanted: Array, dtype: np.dtype[Any]) -> Expected:
    """Returns the `Expected` for an output of type `dtype`. Integers must be exact."""
    if not is_floating(dtype):
        return Expected(name, wanted, wanted, exact=np.ones(wanted.shape, np.bool_), stand_in=True)
    reference, spread = wanted.astype(np.float64), None
    with np.errstate(all="ignore"):
        if not BY_NAME[dtype.name].is_narrow:
            rows = np.atleast_1d(np.nan_to_num(reference, posinf=0, neginf=0))
            size = np.sqrt(np.square(rows).sum(-1, keepdims=True) / max(rows.shape[-1], 1))
            error = _FLOAT32_SUM_ERROR * BY_NAME[dtype.name].eps / FLOAT32.eps
            spread = (error * np.maximum(np.abs(rows), size)).astype(np.float32)
        return Expected(
            name, reference, wanted.astype(dtype), spread, given_inf=True, stand_in=True
        )


def rule_for(dtypes: Iterable[np.dtype[Any]]) -> str:
    def rule(dtype: np.dtype[Any]) -> str:
        name = mlir_name(dtype.name)
        if not is_floating(dtype):
            return "integers must be equal"
        if not BY_NAME[dtype.name].is_narrow:
            return f"{name} may be off by a few times the error of a sum of 4,096 terms"
        return f"{name} may be off by a few roundings"

    return ", and ".join(dict.fromkeys(map(rule, dtypes)))
