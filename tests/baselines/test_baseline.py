from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.baselines.changes import against
from harness.baselines.file import Baseline, Entry
from harness.baselines.update import stale, updated
from harness.core.cell import canonical
from harness.core.errors import UsageError
from harness.core.result import Result
from harness.core.status import Status, Symptom

CELL = {
    "case": "c",
    "case_id": "f.py::c",
    "backend": "vulkan",
    "variant": "f16",
    "family": "vulkan",
}
COMPILED = Result(**CELL, status=Status.COMPILED)
PASS = replace(
    COMPILED, status=Status.PASS, executed_on="software", error_ratio=1.5, ratio_noise=0.02
)
WRONG = replace(
    PASS,
    status=Status.MISMATCH,
    signature="error too large",
    symptoms=(Symptom.TOO_LARGE,),
    rms_error=0.1,
    max_abs_error=1.0,
)
BROKEN = replace(COMPILED, status=Status.COMPILE_ERROR, signature="no layout", cause="no layout")


def recording(*results, reason=None):
    return updated(Baseline(), results, reason, None)[0]


@pytest.mark.parametrize(
    ("before", "now", "standing"),
    [
        (PASS, replace(PASS, iree="9.9.9", seed=5, driver="new"), "same"),
        (PASS, replace(PASS, error_ratio=1.6), "same"),
        (PASS, replace(PASS, error_ratio=2.5), "drift"),
        (PASS, replace(PASS, error_ratio=2.5, ratio_noise=0.3), "same"),
        (PASS, WRONG, "broke"),
        (PASS, BROKEN, "broke"),
        (PASS, COMPILED, "not-executed"),
        (COMPILED, PASS, "same"),
        (COMPILED, WRONG, "broke"),
        (WRONG, replace(WRONG, rms_error=0.2, iree="9.9.9"), "known"),
        (WRONG, replace(WRONG, rms_error=0.9), "fails-differently"),
        (WRONG, replace(WRONG, max_abs_error=50.0), "fails-differently"),
        (WRONG, replace(WRONG, signature="not finite"), "fails-differently"),
        (WRONG, BROKEN, "fails-differently"),
        (WRONG, COMPILED, "not-executed"),
        (WRONG, PASS, "mended"),
        (BROKEN, replace(BROKEN, signature="no tiling"), "fails-differently"),
        (BROKEN, WRONG, "fails-differently"),
        (BROKEN, COMPILED, "mended"),
        (BROKEN, PASS, "mended"),
        (WRONG, replace(WRONG, executed_on="hardware"), "unrecorded"),
        (WRONG, replace(WRONG, flags=("--fast",)), "unrecorded"),
        (WRONG, replace(WRONG, params={"k": 2}), "unrecorded"),
        (WRONG, replace(WRONG, case_id="g.py::c"), "unrecorded"),
    ],
)
def test_standing(before, now, standing):
    assert against(recording(before), now).baseline == standing


def test_an_update_keeps_reasons_and_touches_only_the_cells_that_ran():
    other = replace(PASS, variant="f32")
    baseline = recording(WRONG, other, reason="upstream bug")
    baseline, edits = updated(baseline, [replace(WRONG, rms_error=5.0)], "another", None)
    assert len(edits) == 1
    assert [(e.variant, e.rms, e.reason) for e in baseline] == [
        ("f16", 5.0, "upstream bug"),
        ("f32", None, None),
    ]


@pytest.mark.parametrize("now", [replace(PASS, error_ratio=1.52, iree="9.9.9"), COMPILED])
def test_an_update_leaves_an_entry_that_still_holds(now):
    assert updated(recording(PASS), [now], None, None)[1] == []


@given(st.lists(st.sampled_from([PASS, WRONG, BROKEN, COMPILED]), min_size=1, max_size=5))
def test_what_was_just_recorded_is_never_news(history):
    baseline = Baseline()
    for result in history:
        baseline = updated(baseline, [result], None, None)[0]
    assert against(baseline, history[-1]).baseline in ("same", "known", "not-executed")


def test_several_seeds_measure_the_noise():
    seeds = [replace(PASS, seed=n, error_ratio=ratio) for n, ratio in enumerate([1.0, 2.0, 4.0])]
    (entry,) = recording(*seeds)
    assert (entry.ratio, entry.noise) == (2.0, 0.693)


def test_entries_without_a_case_are_found(tmp_path):
    (tmp_path / "f.py").write_text("def c(k=2): ...")
    swept = replace(PASS, params={"k": 9}, overridden=("k",))
    gone, old = replace(PASS, case_id="f.py::d"), replace(PASS, params={"k": 1})
    found = stale(recording(swept, gone, old), [replace(PASS, params={"k": 2})], tmp_path)
    assert {(entry.case_id, entry.params) for entry in found} == {
        ("f.py::d", "{}"),
        ("f.py::c", '{"k": 1}'),
    }


texts = st.text(max_size=12)
entries = st.builds(
    Entry,
    case_id=texts,
    params=st.dictionaries(texts, st.none() | texts | st.integers(), max_size=2).map(canonical),
    variant=texts,
    target=texts,
    flags=st.lists(texts, max_size=2).map(tuple),
    status=st.sampled_from(Status),
    ratio=st.none() | st.floats(0, 1e30),
    reason=st.none() | texts,
)


@given(st.lists(entries, max_size=4, unique_by=lambda entry: entry.cell))
def test_a_baseline_reads_back_and_is_sorted(tmp_path_factory, given_entries):
    one, other = (tmp_path_factory.getbasetemp() / name for name in ("one.toml", "other.toml"))
    Baseline(given_entries).save(one)
    Baseline(reversed(given_entries)).save(other)
    assert set(Baseline.load(one)) == set(given_entries)
    assert one.read_bytes() == other.read_bytes()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 3", "Upgrade numerics"),
        ("format = 1", "", "not a baseline"),
        ("reason", "reasn", "unknown key `reasn`. Did you mean 'reason'"),
        ('"mismatch"', '"wrong"', "`status` of f.py::c cannot be 'wrong'"),
        ("rms = 0.1", "rms = inf", "`rms` of f.py::c cannot be inf"),
        ("[[case]]", "<<<<<<< HEAD\n[[case]]", "not valid TOML"),
        ("id = ", "name = ", "needs id"),
    ],
)
def test_a_damaged_baseline_is_refused(tmp_path, old, new, message):
    path = tmp_path / "baseline.toml"
    recording(WRONG, reason="why").save(path)
    path.write_text(path.read_text().rpartition("comments.")[2].replace(old, new))
    with pytest.raises(UsageError, match=message):
        Baseline.load(path)
