"""The verdict, and the rules that people use in its place. Each says whether it objects."""

import numpy as np

from harness.verdict.comparison import Comparison
from harness.verdict.judge import examine


def verdict(actual, expected):
    doubt, findings = examine(Comparison(actual, expected))
    return bool(doubt or findings)


def _allclose(atol, rtol):
    def objects(actual, expected):
        return not np.allclose(actual.astype("f4"), expected.yardstick.astype("f4"), rtol, atol)

    return objects


def rms_ratio(actual, expected):
    error, own = (
        np.linalg.norm((x - expected.reference).ravel()) for x in (actual, expected.yardstick)
    )
    return not error <= 4 * own


RULES = {
    "verdict": verdict,
    # torch.testing.assert_close for f16, and what people loosen that to.
    "allclose(1e-5, 1e-3)": _allclose(1e-5, 1e-3),
    "allclose(1e-2, 1e-2)": _allclose(1e-2, 1e-2),
    "RMS ratio ≤ 4": rms_ratio,
}
