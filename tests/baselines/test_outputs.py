"""A baseline, `compare` and a history each judge a cell output by output, and they agree."""

import random
from dataclasses import replace
from pathlib import Path

import pytest

from harness.baselines.changes import against
from harness.baselines.file import Baseline
from harness.baselines.update import updated
from harness.bisect.fault import Fault
from harness.core.errors import UsageError
from harness.core.stored_results import result_from_json
from harness.reporting.differences import compare_runs
from harness.runs.store import open_run
from tests.history.synthetic import Nights, output, several

LARGE = output("hidden", 1.0, unit=1.0)
LOOSE = output("hidden", 3.0, unit=1.0)
GROSS = output("hidden", 9000.0, unit=1.0)
CACHES = [output(f"step {n}'s cache", 50.0, unit=1.0) for n in range(20)]
EXACT = output("probs", 0.0, error_ratio=None, ratio_noise=None)


def probs(ratio, **fields):
    return output("probs", ratio, **fields)


def recording(*cells, baseline=None):
    return updated(baseline or Baseline(), list(map(result_from_json, cells)), "why", None)[0]


@pytest.fixture
def nights(tmp_path):
    return Nights(tmp_path / "history")


@pytest.fixture
def judged(nights):
    """What the baseline, `compare` and the history say of the cells `now`, as kind and note."""

    def judge(before, now):
        results = [against(recording(*before), result_from_json(cell)) for cell in now]
        old, new = (open_run(nights.add(*cells)) for cells in (before, now))
        comparison = compare_runs(old, new)
        standings = {result.baseline for result in results}
        assert comparison.is_acceptable == ("fails-differently" not in standings)
        return (
            [
                (r.baseline, r.baseline_note)
                for r in results
                if r.baseline_note not in (None, "why")
            ],
            [(difference.kind, difference.note) for difference in comparison.found],
            [(c.kind, c.note) for c in nights.review().changes if c.reported_in.index],
        )

    return judge


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    ("others", "before", "now", "note"),
    [
        ([LARGE], probs(20), probs(4000), "the RMS error of probs grew from 0.002 to 0.4"),
        ([GROSS], probs(20), probs(100), "the RMS error of probs grew"),
        ([GROSS], probs(20), probs(21, max_abs_error=1.0), "the largest error of probs grew"),
        ([GROSS], probs(20), probs(2000, unit=1e-6), "error of probs grew from 20× to 2000×"),
        ([GROSS], probs(1), probs(30, status="pass"), "error of probs grew from 1× to 30×"),
        ([GROSS], probs(1), probs(30), "probs was pass, and is now mismatch"),
        (CACHES, probs(1), probs(5), "probs was pass, and is now mismatch"),
        (CACHES, probs(3.9), probs(20), "probs was pass, and is now mismatch"),
        (CACHES, EXACT, probs(9, error_ratio=None), "probs was pass, and is now mismatch"),
        (CACHES, probs(9, status="inconclusive"), probs(90), "probs was inconclusive"),
        (CACHES, output("other", 1), probs(9), "probs is new"),
        (
            [GROSS | {"not_finite": 1000}],
            probs(20, not_finite=1),
            probs(20, not_finite=50),
            "NaNs and infinities of probs grew from 1 to 50",
        ),
        (
            [CACHES[0] | {"not_finite": 1000}, *CACHES[1:]],
            probs(20),
            probs(20, not_finite=1),
            "NaNs and infinities of probs grew from 0 to 1",
        ),
        ([probs(9000)], probs(20), probs(400), "the RMS error of probs (2) grew"),
    ],
)
def test_one_output_that_is_worse_is_named(judged, others, before, now, note, seed):
    for ((kind, said),) in judged([several(*others, before)], [several(*others, now, seed=seed)]):
        assert (kind.replace("-", " "), note in said) == ("fails differently", True)


@pytest.mark.parametrize(
    ("others", "before", "now", "seed"),
    [
        ([LARGE], probs(20), probs(60), 0),
        ([GROSS], probs(900), probs(20), 0),
        (CACHES, probs(3.9), probs(4.1), 0),
        (CACHES, probs(2.5), probs(6), 1),
        ([GROSS], probs(20, ratio_noise=2), probs(600, ratio_noise=2), 1),
        ([GROSS], probs(1, unit=1e-7, ratio_noise=2), probs(1, ratio_noise=2), 0),
        ([GROSS], probs(1, not_finite=1), probs(1, not_finite=9), 1),
        ([LOOSE], probs(1, ratio_noise=0.3), probs(2, ratio_noise=0.3), 1),
    ],
)
def test_noise_is_no_news(judged, others, before, now, seed):
    assert judged([several(*others, before)], [several(*others, now, seed=seed)]) == ([], [], [])


def test_the_same_inputs_excuse_no_growth_of_a_scalar(judged):
    cells = ([several(GROSS, probs(ratio, ratio_noise=2))] for ratio in (20, 600))
    assert all(judged(*cells))


def test_each_output_has_its_own_worst_seed(judged):
    def seeds(ratio):
        return [several(GROSS, probs(20)), several(output("hidden", 8000, 1), probs(ratio), seed=1)]

    assert all(judged(seeds(20), seeds(400)))
    assert against(recording(*seeds(400)), result_from_json(seeds(400)[1])).baseline == "known"


@pytest.mark.parametrize(
    ("beside", "kinds"),
    [(LOOSE, ["drift", "drifted", "stepped up"]), (GROSS, ["known", "drifted", "stepped up"])],
)
@pytest.mark.parametrize(
    ("before", "now"), [(probs(1), probs(2)), (EXACT, EXACT | {"rms_error": 1})]
)
def test_drift_of_one_output_shows_beside_a_larger_error(judged, beside, kinds, before, now):
    said = judged([several(beside, before)], [several(beside, now)])
    assert [(kind, "probs" in note) for ((kind, note),) in said] == [(kind, True) for kind in kinds]


def test_slow_drift_of_dozens_of_outputs_is_one_alarm_at_a_time(nights):
    for night in range(16):
        own = (output(f"o{n}", 1.03**night, ratio_noise=0.01 + n / 1000) for n in range(30))
        nights.add(several(LOOSE, *own))
    (change,) = nights.review().changes
    assert (change.kind, "the error of o0 went" in change.note) == ("drifted up", True)


@pytest.mark.parametrize("level", [1, 50])
def test_months_of_seed_noise_in_dozens_of_outputs_raise_no_alarm(nights, level):
    draw = random.Random(0)
    for night in range(60):
        ratios = (level * draw.lognormvariate(0, 0.2) for _ in range(40))
        own = (output(f"o{n}", ratio, ratio_noise=0.2) for n, ratio in enumerate(ratios))
        nights.add(several(*own, seed=night, baseline="known"))
    assert nights.told() == []


def test_an_old_record_shows_a_small_output_by_the_cells_ratio(judged):
    old = several(LARGE, probs(20)) | {"outputs": []}
    said = judged([old], [several(LARGE, probs(4000))])
    assert [note for ((_, note),) in said] == ["its error grew from 20× to 4000× PyTorch's"] * 3


def test_drift_shows_although_every_output_is_renamed(judged):
    now = several(output("a", 2), output("b", 2))
    assert all(judged([several(LARGE, probs(1))], [now]))


def test_old_records_keep_their_comparison_until_they_gain_the_figures(nights):
    mild, worse = several(GROSS, probs(20)), several(GROSS, probs(4000))
    old = mild | {"outputs": []}
    baseline = recording(old)
    assert against(baseline, result_from_json(worse)).baseline == "known"
    baseline = recording(old, baseline=recording(mild, baseline=baseline))
    assert against(baseline, result_from_json(worse)).baseline == "fails-differently"
    assert nights.each(old, mild, worse).told() == [(1, "fails"), (3, "fails differently")]


def test_the_file_has_a_line_for_each_output(tmp_path):
    path = tmp_path / "baseline.toml"
    baseline = recording(*(several(LARGE, probs(20), seed=seed) for seed in (0, 1)))
    baseline.save(path)
    text = path.read_text()
    assert list(Baseline.load(path)) == list(baseline)
    assert "format = 2" in text
    assert '\n    { name = "probs", status = "mismatch", ratio = 20.0, noise = 0.01,' in text
    for wrong in ('ratio = "20"', "ratio = nan", "ratio = inf", "ratio = -1", "ration = 20"):
        path.write_text(text.replace('"mismatch", ratio = 20.0', f'"mismatch", {wrong}'))
        with pytest.raises(UsageError, match=r"`outputs` of linear: .*\[1\]"):
            Baseline.load(path)


def test_a_baseline_too_large_to_read_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.baselines.file.MAX_TEXT_BYTES", 1000)
    with pytest.raises(UsageError, match="too large to read"):
        recording(several(*CACHES)).save(tmp_path / "baseline.toml")


@pytest.mark.parametrize(("before", "now"), [(1, 2), (20, 4000)])
def test_a_bisection_follows_the_output_that_changed(before, now):
    good, bad = (result_from_json(several(LOOSE, probs(ratio))) for ratio in (before, now))
    fault = Fault.between(good, bad)
    assert [fault.seen_in(replace(r, seed=1)) == "present" for r in (good, bad)] == [False, True]


def test_a_small_output_that_gets_worse_with_the_real_compiler(numerics):
    source = """
        @harness.case
        def c():
            def program(x):
                share = (x / 900).sigmoid()
                return x * 3.3, share * SCALE if torch.compiler.is_exporting() else share
            return program, (torch.randn(16, 16) * 3000,)
    """
    cells = ["my_cases.py", "--backend=llvm-cpu", "--variant=f16", "--history=h"]
    numerics.write(source.replace("SCALE", "1.01"))
    numerics("nightly", *cells, "--out=h/mild")
    assert numerics("golden", "update", "h/mild").status == 0
    numerics.write(source.replace("SCALE", "-1"))
    answers = [
        numerics("nightly", *cells, "--out=h/worse"),
        numerics("compare", "h/mild", "h/worse"),
    ]
    assert [answer.status for answer in answers] == [1, 1]
    (result,) = open_run(Path("h/worse")).results
    assert result.baseline == "fails-differently"
    page = Path("h/site/index.html").read_text()
    for text in (result.baseline_note, page, *(answer.text for answer in answers)):
        assert "the RMS error of output 1 grew" in text
