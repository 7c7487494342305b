"""Writes a reproducer for a failing cell that needs only iree-compile and iree-run-module."""

import argparse
import re
import sys
from pathlib import Path

from harness.bisect.probing import NoAnswer, Prober
from harness.cli import options
from harness.core.errors import UsageError
from harness.reporting.text import one_line
from harness.repro.directory import TRIED, blames_iree, write_repro
from harness.runs import planning, store
from harness.runs.diagnosis import Diagnostician
from harness.runs.request import make_request


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run_options(parser, with_results=False)
    parser.add_argument("--out", metavar="DIR", help="an empty directory (default: repro-CASE)")


def main(arguments: argparse.Namespace) -> int:
    request = make_request(vars(arguments), Path.cwd())
    if not request.selectors and not request.suites:
        raise UsageError("name the case, as in `numerics repro decode_scatter`.")
    if request.out:
        store.require_empty_directory(Path(request.out))
    with planning.open_evaluator(request) as evaluator:
        cells = planning.plan(request, evaluator)
        prober = Prober(
            evaluator, planning.job_count(request), lambda s: print(one_line(s), file=sys.stderr)
        )
        try:
            cell, _ = prober.first_failure(cells)
        except NoAnswer as reason:
            print(one_line(str(reason)))
            return 1
        outcome = Diagnostician(evaluator, cells).evaluate(cell)
        result = outcome.result
        if not blames_iree(outcome):
            print(one_line(f"{result.cell_name} shows no fault of IREE's: {result.cause}."))
            return 1
        name = re.sub(r"[/:]+", "-", cell.case.name)
        directory = Path(request.out or store.unused_directory(Path(f"repro-{name}")))
        with store.writing_to(directory):
            directory.mkdir(parents=True, exist_ok=True)
            fails = write_repro(cell, outcome, evaluator, directory)
    print(one_line(f"{result.cell_name}: {result.status}: {result.cause}"))
    print(f"{directory / 'repro.sh'} {TRIED[fails]}. The report: {directory / 'README.md'}")
    return int(fails is False)
