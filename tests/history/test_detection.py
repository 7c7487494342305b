import pytest

from benchmarks.history.simulation import alarms, nights_to_flag, noisy
from tests.history.synthetic import COMPILED, UNCOMPILABLE, WRONG, cell

RIGHT, BAD = cell(), cell(**WRONG)


@pytest.mark.parametrize("start", [0, 60])
@pytest.mark.parametrize("noise", [0, 0.01, 0.03, 0.1])
def test_three_percent_a_night_is_flagged_within_a_month(noise, start):
    assert all(0 < nights_to_flag(noise, seed, start) <= 30 for seed in range(25))


@pytest.mark.parametrize("reported", [1, 0.3, None], ids=["known", "understated", "unknown"])
@pytest.mark.parametrize("noise", [0.01, 0.05, 0.2, 0.5])
def test_a_year_of_seed_noise_raises_no_alarm(noise, reported):
    told = reported and reported * noise
    assert not any(alarms(noisy(noise, seed), told) for seed in range(25))


def test_a_step_that_no_single_night_shows_is_found_and_dated(nights):
    for night, ratio in enumerate(noisy(0.1, seed=1, nights=70)):
        nights.add(cell(ratio=ratio * (1.4 if night >= 50 else 1), seed=night, ratio_noise=0.1))
    (change,) = nights.review().changes
    assert change.is_alarm
    assert abs(change.since.index - 50) <= 2 < change.reported_in.index - 50


def test_drift_is_told_from_a_step(nights):
    nights.each(*(cell(ratio=1.03**n) for n in range(20)))
    assert {kind for _, kind in nights.told()} == {"drifted up"}


def test_a_step_is_news_once_and_so_is_its_end(nights):
    nights.each(*(cell(ratio=r) for r in (1, 1, 1.5, 1.5, 1.5, 1, 1)))
    assert nights.told() == [(3, "stepped up"), (6, "improved")]


def test_errors_below_pytorchs_own_are_left_alone(nights):
    assert nights.each(*(cell(ratio=r) for r in (0.2, 0.2, 0.9, 0.3))).told() == []


def test_an_exact_cell_that_stops_being_exact(nights):
    exact, inexact = cell(ratio=0, error_ratio=None), cell(error_ratio=None)
    assert nights.each(exact, exact, inexact, inexact).told() == [(3, "stepped up")]


def test_a_failure_is_news_once_until_it_changes_or_is_mended(nights):
    nights.each(RIGHT, BAD, BAD, cell(**UNCOMPILABLE), BAD, RIGHT)
    assert nights.told() == [(2, "broke"), (4, "fails differently"), (6, "mended")]


def test_a_failure_that_grows_a_little_each_night_is_news_again(nights):
    nights.each(RIGHT, *(cell(**WRONG | {"ratio": 50 * 2**n}) for n in range(4)))
    assert nights.told() == [(2, "broke"), (5, "fails differently")]


def test_a_mend_that_leaves_a_larger_error_says_both(nights):
    nights.each(RIGHT, BAD, cell(ratio=3))
    assert nights.told() == [(2, "broke"), (3, "mended"), (3, "stepped up")]


def test_a_first_result_is_judged_by_the_baseline(nights):
    nights.add(cell("old", **WRONG, baseline="known"), cell("new", **WRONG), RIGHT)
    assert [(c.series.first.case, c.is_alarm) for c in nights.review().news] == [("new", True)]


def test_the_baseline_does_not_excuse_a_break_that_the_history_saw(nights):
    assert nights.each(RIGHT, cell(**WRONG, baseline="known")).told() == [(2, "broke")]


@pytest.mark.parametrize("status", ["compiled", "unsupported"])
def test_a_cell_that_silently_stops_executing(nights, status):
    idle = cell(**COMPILED | {"status": status})
    nights.each(RIGHT, idle, idle, RIGHT)
    assert nights.told() == [(2, "stopped executing"), (4, "started executing")]


def test_not_executing_mends_nothing(nights):
    nights.each(RIGHT, cell(**UNCOMPILABLE), cell(**COMPILED))
    assert nights.told() == [(2, "broke"), (3, "stopped executing")]


def test_a_compile_only_cell_breaks_and_mends(nights):
    nights.each(cell(**COMPILED), cell(**UNCOMPILABLE), cell(**COMPILED))
    assert nights.told() == [(2, "broke"), (3, "mended")]


def test_a_flaky_cell_raises_one_alarm_and_stays_on_the_page(nights):
    nights.each(*[RIGHT, BAD] * 6, RIGHT)
    assert nights.told() == [(2, "broke"), (3, "mended"), (4, "turned flaky")]
    assert list(nights.review().open_faults()) == ["flaky: mismatch: error too large"]


@pytest.mark.parametrize(
    ("ending", "last"),
    [
        ([BAD] * 7, (12, "broke")),
        ([RIGHT] * 19, (24, "mended")),
        ([cell(**UNCOMPILABLE)], (6, "fails differently")),
    ],
)
def test_flakiness_hides_nothing_for_long(nights, ending, last):
    assert nights.each(RIGHT, BAD, RIGHT, BAD, RIGHT, *ending).told()[-1] == last


def test_a_fault_that_comes_back_with_a_new_compiler_is_not_flaky(nights):
    for number, result in enumerate([RIGHT, BAD, RIGHT, BAD]):
        nights.add(result, iree=f"3.{number}.0")
    assert nights.told()[-1] == (4, "broke")


def test_one_bad_seed_fails_the_night(nights):
    nights.add(cell(seed=0), cell(seed=1))
    nights.add(cell(seed=0), cell(seed=1, **WRONG))
    assert nights.told() == [(2, "broke")]


def test_one_signature_is_one_fault_and_it_says_what_else_changed(nights):
    nights.add(cell("a"), cell("b"), cell("c"), iree="3.10.0")
    edited = cell("c", **WRONG, driver="new", case_hash="b")
    nights.add(cell("a", **UNCOMPILABLE), cell("b", **UNCOMPILABLE), edited, torch="2.14.0")
    review = nights.review()
    first, second = review.faults(review.news)
    assert (first.name, [c.label for c in first.cases]) == ("compile-error: no pattern", ["a", "b"])
    assert first.other_changes == ["IREE 3.10.0 → 3.14.0", "torch 2.13.0 → 2.14.0"]
    assert second.other_changes[2:] == ["driver local-task → new", "the case's file was edited"]
