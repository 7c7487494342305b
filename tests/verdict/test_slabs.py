"""A tensor that is judged in slabs gets the verdict that it gets whole."""

import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.core.status import Status
from harness.reporting.tensor_comparison import judge_tensor
from harness.verdict import slabs

SLAB = 500
SHAPES = [
    (48, 50),
    (5, 400),
    (3, 7, 9, 11),
    (1, 2, 1, 2, 30, 2, 1, 9),
    (2100, 1),
    (900, 2),
    (2100,),
]
TYPES = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64, np.int8, bool]


def both(actual, wanted, slab=SLAB):
    whole = judge_tensor("y", actual, wanted)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slabs, "SLAB_ELEMENTS", slab)
        return judge_tensor("y", actual, wanted), whole


def agreed(actual, wanted, slab=SLAB):
    joined, whole = both(actual, wanted, slab)
    assert (joined.status, joined.check) == (whole.status, whole.check)
    assert joined.messages[:1] == whole.messages[:1]
    for name in ("max_abs_error", "max_rel_error", "rms_error", "percent_correct", "nan_count"):
        assert getattr(joined.figures, name) == pytest.approx(getattr(whole.figures, name)), name
    for name in ("not_finite", "unwritten", "region", "scale", "offset"):
        assert getattr(joined.pattern, name) == pytest.approx(getattr(whole.pattern, name)), name
    return joined, whole


def with_fault(values, fault, rng):
    actual = values.copy()
    axis = int(np.argmax(values.shape)) if fault == "tail" else rng.integers(values.ndim)
    along = np.moveaxis(actual, axis, 0)
    if fault in ("one", "few", "nan"):
        places = rng.choice(values.size, 1 if fault == "one" else 5, replace=False)
        actual.flat[places] = np.nan if fault == "nan" else 50 + 9 * np.arange(len(places))
    elif fault == "slice":
        along[rng.integers(len(along))] += 40
    elif fault == "tail":
        along[len(along) * 2 // 3 :] = 0
    return actual * 1.5 if fault == "scale" else actual + 3 if fault == "offset" else actual


@pytest.mark.parametrize("seed", range(120))
def test_slabs_and_whole_agree(seed):
    rng = np.random.default_rng(seed)
    shape, dtype = SHAPES[seed % len(SHAPES)], TYPES[rng.integers(len(TYPES))]
    is_float = dtype not in (np.int8, bool)
    faults = [None, "one", "few", "slice", "tail", "scale", "offset", *["nan"] * is_float]
    values = rng.uniform(1, 9, shape) * rng.choice([-1, 1], shape)
    actual = with_fault(values, faults[rng.integers(len(faults))], rng).astype(dtype)
    joined, whole = agreed(actual, values if is_float else values.astype(dtype))
    assert sum(joined.evidence["histogram"]) == values.size
    if math.prod(shape[-1:]) <= SLAB:  # else errors are in units of a sample of the row
        assert joined.evidence["histogram"] == whole.evidence["histogram"]
        sizes = [[row["size"] for row in v.evidence["worst"]] for v in (joined, whole)]
        assert sizes[0] == pytest.approx(sizes[1])


@given(shape=st.lists(st.integers(1, 12), min_size=1, max_size=4), sample_rows=st.booleans())
def test_slabs_cover_each_element_once_and_none_is_large_or_tiny(shape, sample_rows):
    seen, sizes = np.zeros(shape, int), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slabs, "SLAB_ELEMENTS", 10)
        for index in slabs.cut(tuple(shape), sample_rows=sample_rows):
            seen[index] += 1
            sizes.append(seen[index].size)
    assert (seen == 1).all()
    assert max(sizes) <= min(10, 4 * min(sizes))


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


@pytest.mark.parametrize("shape", [(40, 50), (2000,)])
@pytest.mark.parametrize("filler", [0, -1e4, -np.inf])
def test_a_slab_of_one_value_is_no_alarm_and_hides_no_fault(shape, filler):
    wanted = normal(*shape)
    wanted.flat[:1100] = filler
    actual = wanted.astype(np.float16)
    assert agreed(actual, wanted)[0].status is Status.PASS
    actual.flat[7] = 1
    assert agreed(actual, wanted)[0].status is Status.MISMATCH


def test_a_stretch_of_zeros_has_the_tolerance_of_its_long_row():
    wanted = normal(2000).astype(np.float32)
    wanted[:1100] = 0
    assert agreed(wanted + np.float32(1e-7), wanted)[0].status is Status.PASS


@pytest.mark.parametrize(
    ("where", "value"), [(np.s_[:], np.inf), (np.s_[25, 3], np.nan), (np.s_[5::9, 3], 1e6)]
)
def test_doubts_are_those_of_the_whole(where, value):
    wanted = normal(40, 50)
    wanted[where] = value
    with np.errstate(over="ignore"):
        assert agreed(wanted.astype(np.float16), wanted)[0].status is Status.INCONCLUSIVE


def test_a_column_that_is_slightly_wrong_in_every_slab():
    wanted = np.random.default_rng(0).uniform(1, 1.9, (64, 300)).astype(np.float16)
    actual = wanted.copy()
    actual[:, 123] += 4 * np.finfo(np.float16).eps
    assert judge_tensor("y", actual[:1], wanted[:1]).status is Status.PASS
    joined, _ = agreed(actual, wanted)
    assert (joined.status, joined.pattern.region) == (Status.MISMATCH, "y axis 1 at 123 of 300")


def test_a_fault_across_the_border_of_two_slabs():
    wanted = normal(40, 50).astype(np.float32)
    actual = wanted.copy()
    actual[9:11, 16:32] = 0
    joined, whole = agreed(actual, wanted)
    assert "axis 0 at 9-10 of 40" in joined.pattern.region
    assert joined.evidence == whole.evidence


def test_a_wrong_frame_and_a_period():
    wanted = normal(3, 30, 30).astype(np.float32)
    framed, striped = wanted + 5, wanted.copy()
    framed[:, 1:-1, 1:-1] = wanted[:, 1:-1, 1:-1]
    striped[:, 3::4] += 5
    assert "on the border" in agreed(framed, wanted)[0].pattern.region
    assert "at 3 and every 4 after" in agreed(striped, wanted)[0].pattern.region
