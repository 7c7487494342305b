"""The suite `faults` with the real tools: each case still fails as its table says."""

import re
from pathlib import Path

import pytest

from harness.baselines.file import Baseline
from harness.frontend.catalogue import in_catalogue
from harness.iree.operations import operations_in
from harness.iree.toolchain import find_toolchain
from harness.known_faults import page
from harness.known_faults.listing import known_faults
from harness.runs import planning
from harness.runs.reporter import Reporter
from harness.runs.request import Request
from harness.triage.advice import advise
from tests.emulator.tools import required_emulator

PAGE = Path(__file__).parents[2] / "docs/faults.md"
# Constants, lists, the casts of a variant, and what stands around any program.
NO_WORK = re.compile(
    r"constant|literal|Construct|\.to\.dtype|symbolic|copy\.to|overwrite|func\.|yield|empty|util\."
)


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
    (cell,) = planning.plan(Request((fault.name,), backends=(backend,)), evaluator)
    reported = Reporter(evaluator, [cell], Baseline()).report(cell)
    assert reported.result.known_faults == (fault.hint,), reported.result
    operations = operations_in(evaluator.bundle(cell).program.read_text().split("\n"))
    assert len([each for each in operations if not NO_WORK.search(each.name)]) <= 5
    if reported.result.status == "compile-error":
        log = reported.files["compile.log"]
        assert advise(log, find_toolchain(None)).known_faults == (fault.hint,)
        if fault.in_log:  # on another machine, which lacks the file that the log names
            moved = log.replace("program.mlir", "gone.mlir")
            assert advise(moved, find_toolchain(None)).known_faults == (fault.hint,)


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
