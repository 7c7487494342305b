import ast
from functools import cache
from pathlib import Path

from harness.baselines.file import effective_baseline
from harness.baselines.update import stale
from harness.frontend.catalogue import catalogue
from harness.runs import planning
from harness.runs.request import Request


@cache
def functions(file):
    tree = ast.parse(Path(file).read_text())
    return {node.name: node.args for node in tree.body if isinstance(node, ast.FunctionDef)}


def test_every_case_gives_its_function_what_it_takes():
    for case in catalogue():
        arguments = functions(case.file)[case.function]
        names = [argument.arg for argument in arguments.args]
        required = names[: len(names) - len(arguments.defaults)]
        assert set(required) <= set(case.params) <= set(names), case.name
        assert case.about, case.name


def test_the_suites_cover_the_families():
    def tagged(*tags):
        return [case for case in catalogue() if set(tags) <= set(case.tags)]

    assert len(tagged("full")) >= 150
    assert len(tagged("reported")) == 5
    for family in ("conv", "matmul", "attention", "scatter"):
        assert tagged("smoke", family)


def test_the_shipped_baseline_covers_the_catalogue_and_explains_each_failure(tmp_path):
    baseline = effective_baseline(None, tmp_path)
    recorded = {(entry.case_id, entry.variant, entry.target) for entry in baseline}
    assert recorded >= {
        (case.id, variant, target)
        for case in catalogue()
        for variant in ("f16", "f32-upcast")
        for target in ("llvm-cpu", "vulkan", "rocm:gfx942", "rocm:gfx1100")
        if target == "llvm-cpu" or "models" not in case.tags
    }
    assert not stale(baseline, [], tmp_path)
    assert all(entry.reason for entry in baseline if entry.status.failed)
    assert not {"case-error", "export-error", "unsupported"} & {entry.status for entry in baseline}


def test_the_reported_suite_covers_the_three_chips_of_its_reports():
    request = Request(suites=("reported",), compile_only=True)
    with planning.open_evaluator(request) as evaluator:
        backends = {cell.backend for cell in planning.plan(request, evaluator)}
    assert backends == {"llvm-cpu", "vulkan", "rocm:gfx942", "rocm:gfx1100", "rocm:gfx1103"}
