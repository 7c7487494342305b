import json
from dataclasses import replace
from pathlib import Path

import pytest

from harness.core import extras
from harness.core.cell import NO_CASE, Cell
from harness.core.result import KnownFault, Result
from harness.core.status import FailureKind, Stage, Status
from harness.hunt import grouping, investigation, limits
from harness.hunt.ledger import Aside
from harness.hunt.sources import Sources, generated
from harness.known_faults.listing import VARIABLE
from harness.runs import planning
from harness.runs.request import Request
from tests.conftest import require
from tests.scripted import Fault
from tests.toolchains import build_tree, when

CELL = ["--backend=llvm-cpu", "--variant=f16"]
KNOWN = """[no_conv]
title = "conv2d does not compile"
case = "case.py::c"
backends = "llvm-cpu"
status = "compile-error"
signature = "out of registers"
operations = "torch.aten.conv2d"
first = "<=3.2.0"
"""


def read(name):
    return json.loads(Path(name).read_text())


def starts_with_two_short_convolutions(seed):
    def is_short(source, statements):
        body = source.partition("def program")[2]
        return body.count("\n        ") - 1 in statements and "F.conv2d" in body

    return is_short(generated(seed, 1), (1, 2)) and is_short(generated(seed, 0), (2, 3))


@pytest.fixture(scope="module")
def words():
    seed = next(filter(starts_with_two_short_convolutions, range(20_000)))
    return ["hunt", "--minutes=1", f"--seed={seed}", "--source=graphs", *CELL, "--out=out"]


def test_a_fault_is_found_reduced_dated_and_grouped_across_an_interruption(
    numerics, scripted, monkeypatch, words
):
    for version in (None, "3.10.0", "3.11.0"):
        scripted(*[Fault("aten.conv2d", 3.0)] * (version != "3.10.0"), version=version)
    words = [*words, "--old=3.10.0", "--programs=2"]

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(investigation.Investigator, "investigate", interrupt)
        stopped = numerics(*words)
    assert (stopped.status, read("out/findings.json")) == (130, [])
    assert "--resume" in stopped.err
    assert "Add --resume" in numerics(*words).err
    assert "another seed" in numerics(*words, "--resume", "--flag=--iree-opt-level=O1").err

    answer = numerics(*words, "--resume")
    assert answer.status == 0, answer.err
    (found,) = read("out/findings.json")
    assert (found["status"], found["operations"], found["count"]) == ("mismatch", 1, 2)
    assert (found["since"], found["may_be_older"], found["known"]) == ("3.11.0", False, None)
    assert "x = torch.ones([1, 1" in Path("out", found["file"]).read_text()
    again = numerics.run(Path("out", found["file"]), *found["options"], backend=None, variant=None)
    assert again.result["status"] == "mismatch"
    assert "2 programs, 1 new finding" in numerics(*words, "--resume").out


def test_a_shard_names_the_known_fault_that_it_meets_in_the_real_tools(
    numerics, monkeypatch, words
):
    refusal = when("*program.mlir*", "echo 'error: out of registers' >&2; exit 1")
    tree = build_tree(Path("build"), compiler=refusal)
    Path("case.py").touch()
    Path("known.toml").write_text(KNOWN)
    monkeypatch.setenv(VARIABLE, "known.toml")
    answer = numerics(*words, "--programs=2", "--shard=2/2", "--iree", tree)
    (found,) = read("out/findings.json")
    assert (found["known"], found["since"], found["may_be_older"]) == ("no_conv", "3.2.0", True)
    assert found["program"].startswith("graph_1[")
    assert Path("out", found["file"]).is_file()
    assert "1 program, 0 new findings, 1 known fault" in answer.out


@pytest.mark.parametrize(
    ("seconds", "cells", "found", "aside"),
    [(10, {"pass": 2}, [], []), (99, {"timeout": 2}, [("timeout", 1)], ["slow"])],
)
def test_a_slow_program_gets_the_full_limit_unless_a_hang_is_known(
    numerics, scripted, words, seconds, cells, found, aside
):
    scripted(Fault("aten.conv2d", 0.0, seconds=seconds))
    numerics(*words, "--programs=2", "--jobs=1")
    record = read("out/hunt.json")
    assert (record["cells"], [*record["set_aside"]]) == (cells, aside)
    assert [(each["status"], each["operations"]) for each in record["findings"]] == found


def test_a_search_that_takes_too_long_is_set_aside_with_its_program(
    numerics, scripted, monkeypatch, words
):
    scripted(Fault("aten.conv2d", 3.0))
    monkeypatch.setattr(limits, "_SECONDS_TO_SEARCH", -1)
    assert "hunt.json: 1 slow" in numerics(*words, "--programs=1").out
    assert Path("out/programs/0_graph.py").is_file()


@pytest.mark.parametrize(("more", "status"), [([], 1), (["--compile-only"], 0)])
def test_what_was_only_compiled_is_not_passed_off_as_judged(
    numerics, scripted, words, more, status
):
    words = [word.replace("llvm-cpu", "cuda:sm_61") for word in words]
    answer = numerics(*words, "--programs=1", *more)
    assert "with no number checked: 1 program for cuda:sm_61" in answer.out
    assert (answer.status, "No number was checked" in answer.out) == (status, bool(status))


def test_programs_are_dealt_evenly_among_backends_however_many_chips_they_have(scripted, tmp_path):
    backends = ("llvm-cpu", "rocm:gfx942", "rocm:gfx1100")
    templates = [Cell(NO_CASE, variant, name) for name in backends for variant in ("f16", "f32")]
    with planning.open_evaluator(Request()) as evaluator:
        sources = Sources(["graphs"], 0, Request(), tmp_path, evaluator.builder)
        sources.with_flags = lambda cell, *_: cell
        cells = [sources.cell(number, templates, evaluator) for number in range(200)]
    assert len({(cell.backend, cell.variant) for cell in cells}) == len(templates)
    assert 85 < sum(cell.backend == "llvm-cpu" for cell in cells) < 115


def test_a_failure_is_only_taken_for_a_finding_of_its_kind_whose_operations_it_has(tmp_path):
    (program := tmp_path / "program.mlir").write_text("torch.aten.mm %a\ntorch.aten._softmax %b")
    wrong = failure(Status.MISMATCH, "too large", Stage.JUDGE)

    def could_be_in(ops, result):
        group = grouping.group_by_operations(wrong, [f"aten.{name}.default" for name in ops])
        return grouping.could_be_in(group, ops, result, program)

    assert could_be_in(["softmax", "mm"], wrong)
    assert not could_be_in(["mm", "sum"], wrong)
    assert not could_be_in(["mm"], replace(wrong, cause_kind="overflow"))


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (["--minutes=0"], "positive"),
        (["--minutes=nan"], "positive"),
        (["--programs=0"], "1 or more"),
        (["--seed=1,2"], "one --seed"),
        (["--shard=3/2"], "is not I/N"),
        (["--source=graphs", "smoke_linear"], "--source catalogue"),
        (["no_such_case"], "selects no case"),
        (["--source=opinfo"], "pip install 'numerics-harness[hunt]'"),
    ],
)
def test_a_wrong_request_is_refused_before_anything_is_written(
    numerics, scripted, monkeypatch, wrong, message
):
    monkeypatch.setitem(extras.PACKAGES, "hunt", ("not_installed",))
    answer = numerics("hunt", *CELL, "--out=out", *wrong)
    assert (answer.status, Path("out").exists()) == (2, False)
    assert message in answer.err


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1}', '{"format": 2}'])
def test_a_damaged_record_is_refused(numerics, scripted, words, text):
    Path("out").mkdir()
    Path("out/hunt.json").write_text(text)
    assert ("Upgrade" if "2" in text else "damaged") in numerics(*words, "--resume").err


def test_a_catalogue_case_gets_other_sizes_and_flags_but_keeps_what_was_set(scripted, tmp_path):
    request = Request(selectors=("smoke_linear",), sets=("tokens=77",))
    with planning.open_evaluator(request) as evaluator:
        sources = Sources(["catalogue"], 0, request, tmp_path, evaluator.builder)
        params = [sources.cases(n, evaluator.builder)[0].params for n in range(20)]
        template = Cell(NO_CASE, "f16", "llvm-cpu", ("--iree-opt-const-eval=true",))
        flags = [sources.with_flags(template, block, evaluator).flags for block in range(12)]
    assert {each["tokens"] for each in params} == {77}
    assert len({each["features"] for each in params}) > 5
    assert any("opt-level" in flag for own in flags for flag in own)
    assert all([flag for flag in own if "const-eval" in flag] == [*template.flags] for own in flags)


def test_an_operator_test_becomes_a_case_that_runs(numerics, scripted):
    require(not extras.why_missing("hunt"), "the extra `hunt`")
    assert (
        numerics("hunt", "--source=opinfo", "--programs=1", "--seed=1", *CELL, "--out=out").status
        == 0
    )
    assert read("out/hunt.json")["cells"] == {"pass": 1}


def failure(status, signature, stage=Stage.COMPILE, **fields):
    names = {"case": "c", "case_id": "c", "backend": "llvm-cpu", "variant": "f16"}
    return Result(**names, status=status, signature=signature, failed_stage=stage, **fields)


def test_what_is_set_aside():
    unlowered = {"signature": "failed to legalize operation", "status": Status.COMPILE_ERROR}
    known = (KnownFault("name", "title"),)
    reasons = {
        failure(**unlowered, operation="torch.aten.lgamma"): Aside.UNIMPLEMENTED,
        failure(**unlowered, operation="torch.aten.lgamma", known_faults=known): None,
        failure(**unlowered, operation="arith.truncf"): None,
        failure(Status.CRASH, "the case ended", Stage.BUILD): Aside.INVALID,
        failure(Status.MISMATCH, "too large", Stage.JUDGE, cause_kind="export"): Aside.EXPORT,
        failure(Status.INCONCLUSIVE, "no yardstick", Stage.JUDGE): Aside.INCONCLUSIVE,
        failure(Status.CRASH, "killed", failure_kind=FailureKind.MACHINE): Aside.MACHINE,
    }
    assert {result: grouping.why_set_aside(result) for result in reasons} == reasons


def test_types_and_views_do_not_split_a_group_and_a_bare_crash_makes_none():
    groups = {
        grouping.group_by_message(failure(Status.COMPILE_ERROR, f"'a.b' op cannot take {type_}"))
        for type_ in ("tensor<NxNxf16>", "tensor<?xf32>", "i1")
    }
    assert len(groups) == 1
    assert not grouping.group_by_message(failure(Status.CRASH, "the compiler crashed (SIGSEGV)"))
    wrong = failure(Status.MISMATCH, "too large", Stage.JUDGE)
    alone, viewed, other = (
        grouping.group_by_operations(wrong, [f"aten.{name}.default" for name in names])
        for names in (["mm"], ["permute", "mm"], ["mm", "sum"])
    )
    assert alone == viewed != other
