"""Whatever is wrong in a stored run, a command works or names the place. Lost cells fail it."""

import json
import math
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from harness.system.faults import MachineFault
from tests.history.synthetic import COMPILED, WRONG, Nights, cell, output, several

FIGURES = {"nan_count": 0, "inf_count": 0, "percent_correct": 50.0}
CELL = several(output("a", 1), output("b", 50), **FIGURES, params={"n": 1}, overridden=["n"])
SHARD = {"index": 1, "count": 1, "whole": {"cells": "a"}, "positions": [0]}
LOST = COMPILED | {"status": "unsupported", "cause": MachineFault("a disk is full").cause}
COMMANDS = [
    "show h/night1",
    "show h/night1 *",
    "compare h/night1 h/night1",
    "golden update h/night1 --dry-run",
    "merge h/night1 --out merged",
    "dashboard h --out site",
]
RECORD, RESULTS = Path("h/night1/run.json"), Path("h/night1/results.jsonl")
GONE = object()
VALUES = [GONE, None, "", "1.5", True, -1, 1.5, 10**400, 1e308, math.nan, math.inf, [], [{}], {}]


@pytest.fixture
def stored(numerics):
    Nights(Path("h")).add(CELL, shard=SHARD)
    return {path: path.read_text() for path in (RECORD, RESULTS)}


def places(value, place=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*place, key)
            yield from places(value[key], (*place, key))


def damage(path, text, place, value):
    part = whole = json.loads(text)
    for key in place[:-1]:
        part = part[key]
    if value is GONE:
        del part[place[-1]]
    else:
        part[place[-1]] = value
    path.write_text(json.dumps(whole))


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([RECORD, RESULTS]), st.sampled_from(VALUES), st.data())
def test_any_value_in_any_field(numerics, stored, path, value, data):
    for each, text in stored.items():
        each.write_text(text)
    place = data.draw(st.sampled_from(list(places(json.loads(stored[path])))))
    damage(path, stored[path], place, value)
    shutil.rmtree("merged", ignore_errors=True)
    for command in COMMANDS[:-1]:
        answer = numerics(*command.split())
        if answer.status == 2:
            assert (answer.err.count("\n"), "night1" in answer.err) == (1, True)


@pytest.mark.parametrize(
    ("path", "place", "value", "message"),
    [
        (RESULTS, ["rms_error"], "0.1", "results.jsonl:1 is not a result: Expected `float | null`"),
        (RESULTS, ["psnr"], math.nan, "got nan - at `$.psnr`. Fix that line"),
        (RESULTS, ["outputs", 1, "not_finite"], None, "`$.outputs[1].not_finite`"),
        (RESULTS, ["params"], {}, "`overridden` names 'n'"),
        (RESULTS, ["inf_count"], None, "`inf_count`"),
        (RESULTS, ["format"], 2, "results.jsonl has result format 2. Upgrade"),
        (RECORD, ["iree"], GONE, "run.json is damaged: Object missing required field `iree`. Fix"),
        (RECORD, ["backends"], [], "`$.backends`"),
        (RECORD, ["format"], 2, "run.json has run format 2. Upgrade"),
    ],
)
def test_every_command_names_the_file_and_the_field(numerics, stored, path, place, value, message):
    damage(path, stored[path], place, value)
    for command in COMMANDS:
        answer = numerics(*command.split())
        assert (answer.status, message in answer.err) == (2, True), command


@pytest.mark.parametrize("place", [["versions", "torch"], ["backends"], ["shard", "positions"]])
def test_a_history_does_without_what_only_a_report_needs(numerics, stored, place):
    damage(RECORD, stored[RECORD], place, GONE)
    answers = [numerics(*command.split()) for command in COMMANDS]
    assert [answer.status for answer in answers] == [2, 2, 2, 2, 2, 0]
    assert f"required field `{place[-1]}`" in answers[0].err


def test_a_damaged_run_is_not_resumed(numerics, stored, scripted):
    damage(RECORD, stored[RECORD], ["started"], GONE)
    for verb in (["run"], ["nightly", "--history=h"]):
        answer = numerics(*verb, "smoke_linear", "--backend=cpu", "--out=h/night1", "--resume")
        assert (answer.status, "required field `started`" in answer.err) == (2, True)


@pytest.mark.parametrize(
    ("now", "said"),
    [
        ([cell(**LOST), cell("b", **LOST)], "2 not compared, 0 unchanged"),
        ([cell(**LOST), cell("b", **WRONG)], "1 not compared, 1 unchanged"),
        ([cell(), cell("b", **WRONG), cell("b", **LOST, seed=1)], "1 not compared, 1 unchanged"),
        ([cell(), cell("b", **WRONG), cell("c", **LOST)], "a disk is full"),
        ([cell(**COMPILED | {"status": "unsupported"})], "NOTHING WAS CHECKED"),
    ],
)
def test_compare_fails_for_what_it_could_not_compare(numerics, now, said):
    nights = Nights(Path("h"))
    old, new = nights.add(cell(), cell("b", **WRONG)), nights.add(*now)
    for form in ([], ["--markdown"]):
        answer = numerics("compare", old, new, *form)
        assert (answer.status, said in answer.text) == (1, True)


def test_a_history_says_each_night_what_the_machine_lost(tmp_path):
    nights = Nights(tmp_path)
    for _ in range(2):
        nights.add(cell(), cell("b", **LOST))
    review = nights.review()
    assert "a fault of the machine left 1 cell unchecked" in review.headline
    assert "a disk is full" in review.notices[0]
