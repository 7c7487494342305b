import json
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.proof import faults
from harness.core.expected import Bound, Expected
from harness.core.result import strict_json
from harness.verdict.judge import judge
from tests.verdict.arrays import moved, normal, rounded_once, verdict_on

shapes = st.lists(st.integers(1, 12), max_size=4).map(tuple)
seeds = st.integers(0, 2**32 - 1)
types = st.sampled_from([np.float16, np.float32, ml_dtypes.bfloat16])


@given(shapes, seeds, types, st.integers(-9, 3))
def test_one_more_rounding_than_pytorch_passes(shape, seed, dtype, exponent):
    expected = rounded_once(normal(*shape, seed=seed) * 10.0**exponent, dtype)
    wobble = np.random.default_rng(seed).uniform(-0.5, 0.5, shape) * ml_dtypes.finfo(dtype).eps
    assert verdict_on(expected.reference * (1 + wobble), expected).status == "pass"


@given(shapes, seeds, st.sampled_from(faults.KINDS), st.floats(11, 1000))
def test_a_fault_of_over_ten_units_is_caught(shape, seed, kind, size):
    rng = np.random.default_rng(seed)
    row_scales = 10.0 ** rng.integers(-3, 3, (*shape[:-1], 1)[: len(shape)])
    expected = rounded_once(normal(*shape, seed=seed) * row_scales)
    unit = faults.units(expected.yardstick, expected)
    faulty, moved_by = faults.inject(kind, expected.yardstick, unit, size, rng)
    verdict = verdict_on(faulty, expected)
    assert verdict.status == "mismatch" or moved_by <= 10
    json.dumps(strict_json(verdict.evidence), allow_nan=False)


@given(shapes, seeds, st.sampled_from([np.nan, np.inf, -np.inf]))
def test_a_stray_value_that_is_not_finite_is_caught(shape, seed, value):
    expected = rounded_once(normal(*shape, seed=seed))
    actual = np.array(expected.yardstick)
    actual.flat[seed % actual.size] = value
    verdict = verdict_on(actual, expected)
    assert (verdict.status, verdict.check) == ("mismatch", "finiteness")
    assert verdict.figures.nan_count + verdict.figures.inf_count == 1


@given(shapes, seeds)
def test_moved_data_may_not_change_by_one_place(shape, seed):
    values = np.array(normal(*shape, seed=seed), np.float16)
    assert verdict_on(values, moved(values)).status == "pass"
    actual = values.copy()
    actual.flat[seed % actual.size] = np.nextafter(actual.flat[seed % actual.size], np.float16(99))
    assert verdict_on(actual, moved(values)).check == "exactness"


def test_figures_are_the_ones_worked_out_by_hand():
    reference = np.array([[1.0, 2.0], [4.0, 1 + 2**-12]])
    figures = verdict_on([[1, 2.5], [3, 1]], rounded_once(reference)).figures
    assert (figures.max_abs_error, figures.max_abs_at) == (1.0, "output 0[1,0]")
    assert (figures.max_rel_error, figures.max_rel_at) == (0.25, "output 0[0,1]")
    assert figures.rms_error == pytest.approx(np.sqrt(1.25 / 4))
    assert figures.error_ratio == pytest.approx(np.sqrt(1.25) * 2**12)
    assert figures.percent_correct == 50


def test_the_ratio_is_null_where_pytorch_is_exact():
    verdict = verdict_on([1, 2], rounded_once([1, 2]))
    assert (verdict.status, verdict.figures.error_ratio) == ("pass", None)


def test_a_small_wrong_column_shows_beside_large_ones():
    reference = normal(256, 64)
    reference[:, 9] *= 1e-4
    actual = reference.copy()
    actual[:, 9] = 0
    verdict = verdict_on(actual, rounded_once(reference))
    assert verdict.status == "mismatch"
    assert "index 9 of axis 1" in verdict.messages[-1]
    assert verdict.figures.error_ratio < 1.01


def test_a_column_that_is_slightly_off_throughout_is_caught_as_a_region():
    reference = np.random.default_rng(0).uniform(1, 2, (256, 64))
    actual = reference.copy()
    actual[:, 9] += 4 * 2.0**-10
    assert verdict_on(actual, rounded_once(reference)).check == "regions"


def test_even_noise_is_caught_by_the_rms_check():
    reference = np.random.default_rng(0).uniform(1, 2, (64, 64))
    verdict = verdict_on(reference + np.sign(normal(64, 64)) * 2e-3, rounded_once(reference))
    assert (verdict.status, verdict.check) == ("mismatch", "rms")


@pytest.mark.parametrize(
    ("actual", "message"),
    [
        (np.zeros((3, 2), np.float16), "wrong shape: 3x2xf16, not 2x3xf16"),
        (np.zeros((1, 2, 3), np.float16), "wrong shape"),
        (np.zeros((2, 3), np.float32), "wrong type: 2x3xf32, not 2x3xf16"),
    ],
)
def test_a_wrong_shape_or_type_is_a_mismatch(actual, message):
    verdict = judge([(actual, rounded_once(np.zeros((2, 3))))])
    assert verdict.status == "mismatch"
    assert message in verdict.messages[0]


def test_an_infinity_that_the_case_supplies_must_arrive():
    expected = rounded_once([0.3, -np.inf], given_inf=True)
    assert verdict_on([0.3, -np.inf], expected).status == "pass"
    assert verdict_on([0.3, -65504], expected).status == "mismatch"
    assert verdict_on([0.3, np.inf], expected).status == "mismatch"


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_an_unexpected_reference_never_passes(value):
    assert verdict_on([0.3, value], rounded_once([0.3, value])).status == "inconclusive"
    assert verdict_on([0.3, 1.0], rounded_once([0.3, value])).status == "mismatch"


def test_overflow_in_pytorch_is_inconclusive():
    verdict = verdict_on([1, np.inf], rounded_once([1, 1e5]))
    assert verdict.status == "inconclusive"
    assert "does not fit f16" in verdict.messages[0]


@pytest.mark.parametrize("rows", [slice(None), slice(1)])
def test_a_useless_yardstick_is_inconclusive_even_for_a_perfect_output(rows):
    reference = normal(64, 64)
    yardstick = reference.astype(np.float16)
    yardstick[rows] = 0
    verdict = verdict_on(reference, Expected("output 0", reference, yardstick))
    assert verdict.status == "inconclusive"


def test_large_integers_are_compared_exactly():
    values = np.array([2**62, 5])
    assert verdict_on(values, moved(values)).status == "pass"
    assert verdict_on(values + np.array([1, 0]), moved(values)).status == "mismatch"


def test_only_a_listed_choice_is_accepted():
    choices = {"choice_indices": np.array([1, 1, 1]), "choice_values": np.array([4.0, 7.0, 9.0])}
    expected = moved(np.array([3, 9, 5]), **choices)
    statuses = [verdict_on(a, expected).status for a in ([3, 4, 5], [3, 8, 5], [4, 9, 5])]
    assert statuses == ["pass", "mismatch", "mismatch"]


def test_a_cases_own_bound_replaces_the_yardstick_both_ways():
    expected = rounded_once(normal(32, 32))
    loose, tight = Bound(0.1, 0, "fast math"), Bound(1e-6, 0, "exact kernel")
    assert verdict_on(expected.reference + 0.05, expected, loose).status == "pass"
    assert verdict_on(expected.reference + 0.2, expected, loose).status == "mismatch"
    assert verdict_on(expected.reference * np.nan, expected, loose).status == "mismatch"
    assert verdict_on(expected.reference, expected, tight).status == "mismatch"


def test_the_worst_output_decides():
    good, unfit = rounded_once(normal(8)), rounded_once([1e6])
    fine, wrong = (good.yardstick, good), (good.yardstick + 1, good)
    assert judge([fine, (unfit.yardstick, unfit)]).status == "inconclusive"
    verdict = judge([fine, wrong, (unfit.yardstick, unfit)])
    assert verdict.status == "mismatch"
    assert verdict.figures.max_abs_error == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("dtype", "mask"), [("float16", -1e4), ("float16", -6e4), ("float32", -3e38)]
)
@pytest.mark.parametrize("kept", [0.02, 0.5, 0.98])
def test_a_mask_does_not_hide_the_errors_beside_it(dtype, mask, kept):
    scores, is_masked = normal(64, 64), np.random.default_rng(1).random((64, 64)) > kept
    expected = rounded_once(scores + mask * is_masked, dtype)
    assert verdict_on(expected.reference, expected).status == "pass"
    assert verdict_on(scores * 1.02 + mask * is_masked, expected).status == "mismatch"
    assert verdict_on(scores + mask * 0.98 * is_masked, expected).status == "mismatch"


def test_a_second_output_that_fails_changes_the_signature():
    first, cache = rounded_once(normal(8)), replace(moved(np.ones(4, "f2")), name="updated cache")
    wrong = (first.yardstick + 1, first)
    assert judge([wrong, (np.ones(4, "f2"), cache)]).signature == "error too large in output 0"
    assert "not exact in updated cache" in judge([wrong, (np.zeros(4, "f2"), cache)]).signature


@given(seeds, types)
def test_no_message_shows_two_different_numbers_alike(seed, dtype):
    values = (normal(5, seed=seed) * 50).astype(dtype)
    expected = rounded_once(values.astype("f8") * (1 + 2**-40), dtype)
    verdict = verdict_on(values, expected, Bound(0, 1e-15, "exact"))
    got, wanted = verdict.messages[0].rpartition(" is ")[2].split(", not ")
    assert got != wanted
    assert all(row["actual"] != row["reference"] for row in verdict.evidence["worst"])


def test_elements_too_uncertain_to_judge_are_counted():
    reference, spread = normal(40, 50), np.zeros((40, 50), "f4")
    spread[3, :7] = 0.5
    expected = rounded_once(reference, spread=spread, trials=4)
    verdict = verdict_on(reference + spread, expected)
    assert (verdict.status, verdict.unchecked_elements) == ("pass", 7)
    assert "too uncertain to judge" in verdict.allowance
    assert verdict_on(reference, expected).unchecked_elements == 0
