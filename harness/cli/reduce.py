"""Writes the smallest program that fails as the first failing cell does, and its reproducer."""

import argparse
import json
from pathlib import Path
from typing import Any

from harness.bisect.probing import NoAnswer, Prober
from harness.bisect.reducing.reducer import reducing
from harness.cli import options
from harness.cli.bisect import log_probe
from harness.core.cell import Cell
from harness.core.errors import UsageError
from harness.reporting.text import counted, one_line
from harness.repro import reduced as writing
from harness.repro.directory import TRIED, blames_iree
from harness.runs import planning, store
from harness.runs.request import make_request
from harness.system import host
from harness.system.files import relative_to_cwd


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run_options(parser, with_results=False)
    own = parser.add_argument_group("the reduction")
    own.add_argument("--out", metavar="DIR", help="an empty directory (default: reduced)")
    own.add_argument("--json", action="store_true", help="print the answer as JSON")
    add_bisection_options(own)


def add_bisection_options(group: Any) -> None:
    text = "the first release to try when dating a fault (default 3.0.0)"
    group.add_argument("--old", metavar="VERSION", help=text)
    text = "only reduce: do not bisect the small case, and so fetch no other release"
    group.add_argument("--no-bisect", action="store_true", help=text)


def main(arguments: argparse.Namespace) -> int:
    request = make_request(vars(arguments), Path.cwd())
    if not request.selectors and not request.suites:
        raise UsageError("name the case or the file, as in `numerics reduce decode_scatter`.")
    writing.check_oldest(arguments.old)
    if request.out:
        store.require_empty_directory(Path(request.out))
    with planning.open_evaluator(request) as evaluator:
        cells = planning.plan(request, evaluator)
        prober = Prober(evaluator, planning.job_count(request), log_probe)
        try:
            answer = _reduce(cells, prober, arguments)
        except NoAnswer as reason:
            answer = {
                "found": False,
                "file": None,
                "operations": None,
                "explanation": [str(reason)],
            }
    if arguments.json:
        print(json.dumps(answer | {"probes": prober.count}, indent=1))
    else:
        print(*map(one_line, answer["explanation"]), sep="\n")
    return 0 if answer["found"] else 1


def _reduce(cells: list[Cell], prober: Prober, arguments: argparse.Namespace) -> dict[str, Any]:
    cell, fault = prober.first_failure(cells)
    with reducing(cell, fault, prober) as reducer:
        reduced = reducer.finish()
        directory = Path(arguments.out or store.unused_directory(Path("reduced")))
        written = writing.write_case(reduced, prober, directory)
    found, since, culprit = list(reduced.found), None, None
    if not arguments.no_bisect and blames_iree(written.outcome):
        place, date = (
            writing.located(written, prober),
            writing.dated(written, prober, arguments.old),
        )
        found += [*writing.sentences_of(place), *writing.sentences_of(date)]
        since, culprit = date.data.get("since"), place.data.get("culprit")
        for answer in (answer for answer in (place, date) if not answer.found):
            prober.say(answer.headline)
    fails = writing.add_reproducer(written, prober, found)

    result, operations = written.outcome.result, reduced.draft.operations
    command = host.quote(["numerics", "run", relative_to_cwd(written.file), *written.options])
    script = f"{directory / 'repro.sh'} {TRIED[fails]}. The report: {directory / 'README.md'}"
    explanation = [
        f"{relative_to_cwd(written.file)} has {counted(len(operations), 'operation')} of "
        f"{cell.name}, and gives {result.status}: {result.cause}",
        *found,
        *(f"It fits the known fault {each.name}: {each.title}" for each in result.known_faults),
        f"To run it: {command}",
        script if blames_iree(written.outcome) else "It shows no fault of IREE's to reproduce.",
    ]
    return {
        "found": True,
        "file": str(written.file),
        "operations": len(operations),
        "options": written.options,
        "status": result.status,
        "since": since,
        "known": [each.name for each in result.known_faults],
        "culprit": culprit,
        "reproduced": fails,
        "explanation": explanation,
    }
