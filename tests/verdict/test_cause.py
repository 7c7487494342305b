import numpy as np
import pytest

from harness.core.bundle import Facts
from harness.core.status import Status
from harness.core.variant import VARIANTS
from harness.verdict.cause import OtherResults, infer_cause
from tests.verdict.arrays import moved, normal, rounded_once, verdict_on

REFERENCE = normal(2, 40, 74)
MENDED = OtherResults(Status.PASS, {"f32-accum": Status.PASS})
PERSISTS = OtherResults(Status.PASS, dict.fromkeys(["f32-accum", "f32-upcast"], Status.MISMATCH))
LONG_SUM = Facts(longest_sum=4096, largest_sum=30)


def cause_of(actual, others=PERSISTS, facts=LONG_SUM, expected=None):
    verdict = verdict_on(actual, expected or rounded_once(REFERENCE))
    assert verdict.status == "mismatch"
    return infer_cause(verdict, VARIANTS["f16"], facts, others)


def changed(where, value):
    actual = REFERENCE.copy()
    actual[where] = value if np.isscalar(value) else value[where]
    return actual


OTHER = normal(2, 40, 74, seed=1)


@pytest.mark.parametrize(
    ("actual", "others", "kind", "words"),
    [
        (REFERENCE + OTHER / 100, MENDED, "accumulation", "f32-accum passes"),
        (REFERENCE * np.nan, MENDED, "overflow", "overflow in f16"),
        (REFERENCE * 1.125, PERSISTS, "scale", "1.125 ×"),
        (REFERENCE - 0.25, PERSISTS, "offset", "-0.25"),
        (OTHER, PERSISTS, "miscompile", "still wrong in f32"),
        (OTHER, OtherResults(Status.MISMATCH), "export", "exported graph"),
        (OTHER, OtherResults(), "unknown", "unknown cause"),
        (changed(np.s_[..., 64:], 0), PERSISTS, "unwritten", "axis 2 at 64-73 of 74"),
        (changed(np.s_[..., 64:], OTHER), PERSISTS, "region", "tail, from a tile boundary of 64"),
        (changed(np.s_[:, 3:9], OTHER), PERSISTS, "region", "axis 1 at 3-8 of 40 (not from a tile"),
        (changed(np.s_[:, 3:9], OTHER), MENDED, "region", "boundary); f32-accum passes"),
        (changed(np.s_[..., 7::8], OTHER), PERSISTS, "region", "at 7 and every 8 after"),
        (changed(np.s_[1, 5], np.nan), PERSISTS, "region", "NaN or infinity in"),
    ],
)
def test_the_cause_fits_the_fault(actual, others, kind, words):
    cause = cause_of(actual, others)
    assert cause.kind == kind
    assert words in cause.line


def test_a_wrong_border_is_named():
    actual = OTHER.copy()
    actual[:, 1:-1, 1:-1] = REFERENCE[:, 1:-1, 1:-1]
    assert "border of axes 1 and 2" in cause_of(actual).line


@pytest.mark.parametrize("actual", [changed(np.s_[..., 64:], OTHER), OTHER, REFERENCE * 2])
def test_a_broken_f16_kernel_is_not_called_accumulation_because_f32_mends_it(actual):
    assert cause_of(actual, MENDED).kind in ("region", "unknown", "scale")


def test_zeros_are_overflow_only_where_a_sum_outgrows_the_type():
    outgrown = Facts(longest_sum=1280, largest_sum=1.3e5, largest_sum_in="layer_norm at m.py:3")
    assert "layer_norm at m.py:3" in cause_of(REFERENCE * 0, MENDED, outgrown).line
    assert cause_of(REFERENCE * 0, MENDED).kind == "unwritten"


def test_a_lost_write_is_unwritten_output():
    before = REFERENCE.astype(np.float16)
    after = changed(np.s_[1, 7], OTHER).astype(np.float16)
    cause = cause_of(before, expected=moved(after, before=before))
    assert cause.kind == "unwritten"
    assert "what was there before" in cause.line


def test_another_backend_is_evidence():
    cause = cause_of(OTHER, OtherResults(backends={"vulkan": Status.PASS}))
    assert cause.line.endswith("right on vulkan")
    assert "on vulkan: pass" in cause.evidence


@pytest.mark.parametrize(
    ("wider", "kind"),
    [("f32-upcast", "miscompile"), ("f32", "miscompile"), ("f32-accum", "unknown")],
)
def test_only_a_variant_that_is_f32_throughout_shows_a_miscompile(wider, kind):
    assert cause_of(OTHER, OtherResults(Status.PASS, {wider: Status.MISMATCH})).kind == kind
