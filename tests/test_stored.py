"""What commit 4b30e07 stored opens whole.

Only paths and the host's description were changed in its files, and its reports were left out.
Never write `stored/format-1` again: a new format gets a directory of its own.
"""

import json
import shutil
import tomllib
from pathlib import Path

import pytest

from harness.baselines.file import Baseline
from harness.bisect.frozen import Frozen
from harness.core.bundle import Bundle
from harness.history.review import Review
from harness.history.series import read_history
from harness.hunt.ledger import Record, open_ledger
from harness.runs.store import open_run
from tests.toolchains import build_tree, miscompiling

STORED = Path(__file__).parent / "stored" / "format-1"


@pytest.fixture(autouse=True)
def project(numerics):
    shutil.copytree(STORED, numerics.directory, dirs_exist_ok=True)


@pytest.fixture
def bad():
    return build_tree(Path("bad"), compiler=miscompiling("aten.cos", "aten.sin"))


def lines_of(run):
    return list(map(json.loads, Path(run, "results.jsonl").read_text().splitlines()))


def test_a_run_keeps_every_field_and_gains_the_failure_fields(numerics):
    run = open_run(Path("run"))
    assert run.complete
    for stored, result in zip(lines_of("run"), run.results, strict=True):
        assert stored.items() <= result.to_json().items()
    assert {r.case: (r.failed_stage, r.failure_kind, r.symptoms) for r in run.results} == {
        "right": (None, None, ()),
        "wrong": ("judge", None, ("error too large",)),
        "not_finite": ("judge", None, ("not finite",)),
        "overflows": ("judge", None, ("no yardstick",)),
        "unknown_operation": ("compile", "unknown-operation", ()),
        "returns_one_value": ("build", None, ()),
        "out_of_memory": ("build", "machine", ()),
        "hangs": ("build", None, ()),
    }
    assert run.results[-1].time_limit == 3
    assert "not_finite f16 mismatch NaN" in numerics("show", "run").text
    assert "Worst elements of output 1" in numerics("show", "run", "wrong").out


@pytest.mark.parametrize("version", [1, 2])
def test_a_baseline_is_read_whole_and_written_the_same(version):
    path = STORED.with_name(f"format-{version}") / "golden/baseline.toml"
    Baseline.load(path).save(Path("again.toml"))
    assert tomllib.loads(Path("again.toml").read_text()) == tomllib.loads(path.read_text())


def test_a_case_file_fails_today_as_its_baseline_and_its_run_say(numerics, bad):
    stored = [result for result in open_run(Path("run")).results if result.case != "hangs"]
    answer = numerics.run(*(result.case_id for result in stored), "--iree", bad)
    fields = "status", "signature", "failed_stage", "failure_kind", "symptoms", "cause_kind"
    for old, new in zip(stored, answer.results, strict=True):
        assert [new[name] for name in fields] == [old.to_json()[name] for name in fields]
    assert [r["baseline"] for r in answer.results] == ["same", *["known"] * 5, "unrecorded"]


def test_a_history_keeps_its_changes_and_its_bisections(numerics):
    review = Review(read_history(Path("history")))
    assert review.warnings == []
    assert [[p.status for p in series.points] for series in review.history.series] == [
        ["pass", "pass"],
        ["pass", "mismatch"],
    ]
    assert numerics("dashboard", "history").status == 0
    page = Path("history/site/index.html").read_text()
    assert "1 cell broke" in page
    assert "cos (aten.cos.default) at cases.py:15" in page


def test_a_frozen_fault_tells_a_bad_build_from_a_good_one(numerics, bad):
    stored = json.loads(Path("frozen/fault.json").read_text())["example"]
    assert stored.items() <= Frozen(Path("frozen")).fault.example.to_json().items()
    assert Bundle.open(Path("frozen/bundle")).content_hash == stored["bundle_hash"]
    builds = bad, build_tree(Path("good"))
    assert [numerics("bisect", "step", "frozen", "--iree", b).status for b in builds] == [1, 0]


def test_harvested_cases_run(numerics, scripted):
    assert numerics.run("harvested/harvested.py").result["status"] == "pass"


def test_a_hunt_of_format_1_resumes_with_all_that_it_had():
    shutil.copytree(STORED.with_name("hunt-1"), "hunt1")
    before = json.loads(Path("hunt1/hunt.json").read_text())
    with open_ledger(Path("hunt1"), Record(before["request"], "")) as ledger:
        assert len(ledger.record.new_findings) == 1
    after = json.loads(Path("hunt1/hunt.json").read_text())
    assert {key: after[key] for key in before} | {"seconds": 0} == before | {"seconds": 0}
