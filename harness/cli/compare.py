"""Lists what changed between two runs, or judges one tensor file against another."""

import argparse
import os
from pathlib import Path

from rich.text import Text

from harness.cli import terminal
from harness.core.cell import Settings
from harness.core.errors import UsageError
from harness.core.status import Status
from harness.frontend.builder import Builder
from harness.importers.tensor_spec import TensorSpec, parse_spec
from harness.reporting import differences
from harness.reporting.cell_view import evidence_view, figure_rows, labelled
from harness.reporting.report import wrapped
from harness.reporting.tensor_comparison import compare_files
from harness.runs.store import is_run, open_run
from harness.system.cache import Cache, cache_directory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "a run, or a tensor: a .npy, .npz, .safetensors or .pt, or 2x3xf16=@raw.bin"
    parser.add_argument("first", metavar="OLD_RUN|ACTUAL", help=text)
    parser.add_argument("second", metavar="NEW_RUN|EXPECTED", help="a second run or tensor")
    parser.add_argument("--markdown", action="store_true", help="compare two runs as Markdown")
    text = "for two runs: also exit 1 if any output bit has changed, or cannot be compared"
    parser.add_argument("--exact", action="store_true", help=text)


def main(arguments: argparse.Namespace) -> int:
    specs = [parse_spec(text, Path()) for text in (arguments.first, arguments.second)]
    paths = [Path(arguments.first), Path(arguments.second)]
    if any(map(os.path.isdir, paths)) or any(spec.path and is_run(spec.path) for spec in specs):
        return _runs(*paths, as_markdown=arguments.markdown, exact=arguments.exact)
    for spec in specs:
        if spec.path and not spec.path.exists():
            raise UsageError(f"{spec.path} does not exist. Name two runs, or two tensor files.")
    for option in ("markdown", "exact"):
        if getattr(arguments, option):
            raise UsageError(f"--{option} is for two runs. Drop it to compare tensor files.")
    return _tensors(*specs)


def _runs(first: Path, second: Path, *, as_markdown: bool, exact: bool) -> int:
    comparison = differences.compare_runs(open_run(first), open_run(second))
    if as_markdown:
        print(differences.markdown_differences(comparison, exact=exact))
    else:
        terminal.show(differences.terminal_differences(comparison, exact=exact))
    return 1 if not comparison.is_acceptable or (exact and comparison.why_not_exact) else 0


def _tensors(actual: TensorSpec, expected: TensorSpec) -> int:
    compared = compare_files(actual, expected, Builder(Cache(cache_directory()), Settings()))
    verdict = compared.verdict
    lines = [Text(f"{actual} against {expected}: {verdict.status}", "bold")]
    rule = f"With no program at hand, {compared.rule}."
    for line in filter(None, [compared.cause, compared.pairing, rule]):
        lines += wrapped(line, 2, terminal.width())
    lines += [Text(), *labelled(figure_rows(verdict.figures))]
    terminal.show([*lines, *(evidence_view(verdict.evidence) if verdict.evidence else ())])
    return 0 if verdict.status is Status.PASS else 1
