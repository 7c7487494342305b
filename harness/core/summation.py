"""The error of a sum whose terms are added one after another, by default in float32."""

import math

import numpy as np

from harness.core.expected import Array
from harness.core.number_types import FLOAT32, NumberType

_SCALES = np.geomspace(1, 2, 8, endpoint=False)[:, None]
_MOST_ADDITIONS = 4_000_000


def typical_error(terms: float, kind: NumberType = FLOAT32) -> float:
    """Returns the relative error where the roundings are independent of each other."""
    return 0.3 * kind.eps / 2 * math.sqrt(terms)


def measured_error(sums: Array, kind: NumberType = FLOAT32) -> float:
    """Returns the relative error of summing rows like those of `sums`, or 0 if that is exact.

    Equal terms all round the same way, so their error grows with n and not with its root. Its size
    depends on the terms' last bits, so it is averaged over scaled copies.
    """
    sums = sums[: max(1, _MOST_ADDITIONS // (len(_SCALES) * max(sums.shape[-1], 1)))]
    with np.errstate(all="ignore"):
        if not sums.size or not _relative_errors(sums, kind).any():
            return 0.0
        errors = [_relative_errors(sums * scale, kind) for scale in _SCALES]
    return math.sqrt(np.square(errors).mean())


def _relative_errors(sums: Array, kind: NumberType) -> Array:
    terms = sums.astype(kind.dtype)
    in_sequence, terms = terms.cumsum(-1)[:, -1].astype(np.float64), terms.astype(np.float64)
    error = in_sequence - terms.sum(-1)
    relative: Array = np.nan_to_num(error / np.abs(terms).sum(-1), posinf=0, neginf=0)
    return relative
