"""Shows a run's table again or, given a case or a cell, the evidence for it."""

import argparse
import fnmatch
from pathlib import Path

from rich.text import Text

from harness.backends.registry import parse_backend
from harness.cli import terminal
from harness.core.errors import UsageError, suggestion
from harness.core.result import Result
from harness.core.variant import variant_named
from harness.reporting.cell_view import cell_view, evidence_for
from harness.reporting.picture import error_map_svg
from harness.reporting.report import terminal_report
from harness.runs import store
from harness.system.files import write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "a run directory (default: the latest), then a case, a glob or 'case[backend-variant]'"
    parser.add_argument("words", nargs="*", metavar="[RUN] [CELL]", help=text)
    parser.add_argument("--backend", metavar="B", help="only cells on this backend")
    parser.add_argument("--variant", metavar="V", help="only cells in this variant")
    parser.add_argument("--picture", metavar="FILE.svg", help="draw the worst cell's error map")


def main(arguments: argparse.Namespace) -> int:
    words = list(arguments.words)
    names_run = words and _names_a_run(words[0], arguments)
    run = store.open_run(Path(words.pop(0)) if names_run else store.latest_run(Path.cwd()))
    if not (words or arguments.backend or arguments.variant or arguments.picture):
        terminal.show(terminal_report(run, terminal.width()))
        return 0

    cells = [result for result in run.results if _matches(result, words, arguments)]
    if not cells:
        near = suggestion(words[0], (result.case for result in run.results)) if words else ""
        raise UsageError(
            f"{run.directory} has no such cell.{near} `numerics show` gives its table."
        )
    # Show only the worst cell of each case. --backend and --variant select the others.
    cells.sort(
        key=lambda r: (r.status.failed, bool(r.executed_on), r.error_ratio or 0), reverse=True
    )
    shown: dict[tuple[str, str], Result] = {}
    for result in cells:
        shown.setdefault((result.case_id, result.label), result)
    for result in shown.values():
        terminal.show([*cell_view(run, result, terminal.width()), Text()])
    if hidden := len(cells) - len(shown):
        print(f"{hidden} more cells match. --backend and --variant choose among them.")
    if arguments.picture:
        _draw(run, cells[0], Path(arguments.picture))
    return 0


def _names_a_run(word: str, arguments: argparse.Namespace) -> bool:
    """Returns whether `word` is a run. A path is, unless the latest run has a case of that name."""
    if store.is_run(Path(word)):
        return True
    if "::" in word or len(Path(word).parts) < 2:
        return False
    try:
        latest = store.open_run(store.latest_run(Path.cwd()))
    except UsageError:
        return True
    return not any(_matches(result, [word], arguments) for result in latest.results)


def _matches(result: Result, words: list[str], arguments: argparse.Namespace) -> bool:
    if arguments.variant and result.variant != variant_named(arguments.variant).name:
        return False
    if arguments.backend:
        backend, target = parse_backend(arguments.backend)
        if backend is not parse_backend(result.backend)[0] or target not in (None, result.target):
            return False
    names = (result.case, result.case_id, result.label, result.cell_name)
    return not words or any(w in names or fnmatch.fnmatch(result.case, w) for w in words)


def _draw(run: store.Run, result: Result, path: Path) -> None:
    evidence = evidence_for(run, result)
    if path.suffix.lower() != ".svg":
        raise UsageError(f"the picture is SVG. Name it {path.stem}.svg.")
    if evidence is None:
        raise UsageError(f"{result.cell_name} is {result.status}, so it has no errors to draw.")
    with store.writing_to(path):
        write_atomically(path, error_map_svg(f"{result.cell_name}: {result.status}", evidence))
    print(f"Picture: {path}")
