"""The suite `faults` with the real tools: each case still fails as its table says."""

from pathlib import Path

import msgspec
import pytest

from benchmarks import known_faults as checks
from harness.baselines.file import Baseline
from harness.frontend.catalogue import in_catalogue
from harness.iree.toolchain import find_toolchain
from harness.known_faults import page
from harness.known_faults.listing import known_faults
from harness.known_faults.matching import matching
from harness.runs import planning
from harness.runs.reporter import Reporter
from harness.runs.request import Request
from harness.triage.advice import advise
from tests.emulator.tools import required_emulator

PAGE = Path(__file__).parents[2] / "docs/faults.md"


@pytest.fixture(scope="module")
def evaluator(cache):
    with planning.open_evaluator(Request()) as evaluator:
        yield evaluator


@pytest.mark.parametrize("fault", [f for f in known_faults() if not f.slow], ids=lambda f: f.name)
def test_a_case_shows_its_fault_and_its_log_is_triaged_as_that(fault, evaluator, request):
    backend = fault.backends[0]
    if backend.startswith("vulkan"):
        request.getfixturevalue("vulkan_device")
    elif backend.startswith("rocm"):
        required_emulator()
    cell = checks.cell_of(fault, evaluator)
    bundle = evaluator.bundle(cell)
    assert len(checks.operations_of(bundle)) <= checks.MOST_OPERATIONS
    if fault.status == ("mismatch",) and not fault.cause_kind:  # its cause takes further cells
        result = evaluator.evaluate(cell).result
        assert matching(result, bundle) == (fault.hint,), result
        return
    reported = Reporter(evaluator, [cell], Baseline()).report(cell)
    assert reported.result.known_faults == (fault.hint,), reported.result
    if reported.result.status == "compile-error":
        log = reported.files["compile.log"]
        assert advise(log, find_toolchain(None)).known_faults == (fault.hint,)
        if fault.in_log:  # on another machine, which lacks the file that the log names
            moved = log.replace("program.mlir", "gone.mlir")
            assert advise(moved, find_toolchain(None)).known_faults == (fault.hint,)


def test_the_full_check_counts_a_sound_entry_and_refuses_a_copy_and_a_wrong_date(
    monkeypatch, capsys
):
    sound = next(fault for fault in known_faults() if fault.name == "attention_rank_2_mask")
    listed = [sound, msgspec.structs.replace(sound, first="3.9.0")]
    monkeypatch.setattr(checks, "known_faults", lambda: listed)
    monkeypatch.setattr(checks, "releases_between", lambda *_: ["3.0.0", "3.14.0"])
    monkeypatch.setattr(checks, "measured_first", lambda *_: sound.first)
    assert checks.main([]) == 1
    first, second, _, total = capsys.readouterr().out.splitlines()
    assert first.endswith(": stands")
    assert second.endswith(f"like {sound.name}; its first release is {sound.first}, not 3.9.0")
    assert total.startswith("Faults that stand: 1. Wrong numbers: 0.")


def test_every_fault_is_dated():
    assert [fault.name for fault in known_faults() if not (fault.first and fault.last)] == []


def test_the_suite_has_each_fault_on_its_backends_with_its_variant_and_flags(evaluator):
    cells = planning.plan(Request(suites=("faults",)), evaluator)
    assert [(c.case.name, c.backend, c.variant, c.flags) for c in cells] == [
        (fault.name, backend, fault.variant, fault.flags)
        for fault in known_faults()
        for backend in fault.backends
    ]


def test_options_take_the_place_of_a_faults_own(evaluator):
    fault = next(fault for fault in known_faults() if fault.flags)
    options = {"backends": ("cpu",), "variants": ("f32",), "asks_for_variants": True}
    (cell,) = planning.plan(Request((fault.name,), flags=fault.flags, **options), evaluator)
    assert (cell.backend, cell.variant, cell.flags) == ("cpu", "f32", fault.flags)


def test_a_fault_is_listed_and_named_like_any_case(numerics):
    assert len(numerics("list", "--suite", "faults").out.splitlines()) == len(known_faults())
    assert "Did you mean 'negative_stride'" in numerics("run", "negative-strid").err
    assert "needs a PyTorch program" in numerics("ranges", "Negative-Stride").err


def test_no_fault_is_hidden_by_a_name_of_the_catalogue():
    assert [fault.name for fault in known_faults() if in_catalogue(fault.name)] == []


def test_the_page_is_current():
    text = PAGE.read_text("utf-8")
    command = "python -m harness.known_faults.page docs/faults.md"
    assert text == page.updated(text, known_faults()), f"run: {command}"
    assert all(f"### {fault.name}\n" in text for fault in known_faults())
