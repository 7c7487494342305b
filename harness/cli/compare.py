"""Lists what changed between two runs, or judges one tensor file against another."""

import argparse
from pathlib import Path

from rich.text import Text

from harness.cli import terminal
from harness.questions import differences
from harness.questions.cell_view import evidence_view, figure_rows, labelled
from harness.questions.report import wrapped
from harness.questions.tensor_files import compare_tensors, load_tensor
from harness.runs.store import is_run, open_run
from harness.values.errors import UsageError
from harness.values.status import Status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", type=Path, metavar="OLD_RUN|ACTUAL.npy")
    parser.add_argument("second", type=Path, metavar="NEW_RUN|EXPECTED.npy")
    parser.add_argument("--markdown", action="store_true", help="two runs, for a pull request")


def main(arguments: argparse.Namespace) -> int:
    paths = [arguments.first, arguments.second]
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path} does not exist. Name two runs, or two .npy files.")
    if any(path.is_dir() or is_run(path) for path in paths):
        return _runs(*paths, as_markdown=arguments.markdown)
    if arguments.markdown:
        raise UsageError("--markdown is for two runs. Drop it to compare tensor files.")
    return _tensors(*paths)


def _runs(first: Path, second: Path, *, as_markdown: bool) -> int:
    old, new = open_run(first), open_run(second)
    found, same = differences.differences(old, new)
    if as_markdown:
        print(differences.markdown_differences(old, new, found, same))
    else:
        terminal.show(differences.terminal_differences(old, new, found, same))
    return 1 if not new.complete or any(difference.is_new_failure for difference in found) else 0


def _tensors(actual: Path, expected: Path) -> int:
    verdict, cause, rule = compare_tensors(load_tensor(actual), load_tensor(expected))
    lines = [Text(f"{actual} against {expected}: {verdict.status}", "bold")]
    for line in filter(None, [cause, f"With no program at hand, {rule}."]):
        lines += wrapped(line, 2, terminal.width())
    lines += [Text(), *labelled(figure_rows(verdict.figures))]
    terminal.show([*lines, *(evidence_view(verdict.evidence) if verdict.evidence else ())])
    return 0 if verdict.status is Status.PASS else 1
