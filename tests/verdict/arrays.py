"""Outputs and expectations made with numpy alone."""

import numpy as np

from harness.core.expected import Expected
from harness.verdict.judge import judge


def rounded_once(reference, dtype="float16", **fields):
    """What PyTorch expects of a single operation."""
    reference = np.asarray(reference, np.float64)
    with np.errstate(over="ignore"):
        yardstick = reference.astype(dtype)
    return Expected("output 0", reference, yardstick, **{"trials": 12} | fields)


def moved(values, **fields):
    reference = values.astype(np.float64) if values.dtype.kind == "f" else values
    return Expected("output 0", reference, values, exact=np.ones(values.shape, bool), **fields)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def verdict_on(actual, expected, bound=None):
    return judge([(np.asarray(actual).astype(expected.yardstick.dtype), expected)], bound)
