"""Searches generated programs for faults. One of each kind is confirmed, reduced and dated.

Selectors narrow the catalogue's part of the hunt to those cases, which may be your own.
"""

import argparse
import collections
import math
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from harness.cli import options
from harness.cli.reduce import add_bisection_options
from harness.core import extras
from harness.core.errors import UsageError
from harness.hunt.hunt import Plan, hunt, why_unchecked
from harness.hunt.investigation import Dating, Observer
from harness.hunt.ledger import FINDINGS, RECORD, Ledger, Record
from harness.hunt.sources import OPINFO, SOURCES, chosen_sources
from harness.reporting.text import counted, one_line
from harness.repro.reduced import check_oldest
from harness.runs import store
from harness.runs.request import Request, make_request
from harness.system import host

_SECONDS_BETWEEN_LINES = 15


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run_options(parser)
    own = parser.add_argument_group("the hunt (--seed decides its programs, and their inputs)")
    own.add_argument("--minutes", type=float, default=10, metavar="N", help="default: 10")
    own.add_argument("--programs", type=int, metavar="N", help="stop after the first N programs")
    own.add_argument("--findings", type=int, metavar="N", help="stop after N new findings")
    text = "where programs come from; can be repeated (default: all)"
    own.add_argument("--source", action="append", type=str.lower, choices=SOURCES, help=text)
    add_bisection_options(own)


def main(arguments: argparse.Namespace) -> int:
    request = _request(arguments)
    sources = chosen_sources(arguments.source or (), request)
    if len(sources) > 1 and not arguments.source and OPINFO not in sources:
        _say(f"PyTorch's operator tests are left out: {extras.why_missing('hunt')}")
    dating = Dating(not arguments.no_bisect, arguments.old)
    plan = Plan(sources, arguments.minutes, arguments.programs, arguments.findings, dating)
    directory, last_line = Path(str(request.out)), time.monotonic()

    def advance(ledger: Ledger) -> None:
        nonlocal last_line
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            _say(f"{ledger.seconds / 60:.1f} of {plan.minutes:g} minutes: {_counts(ledger.record)}")

    try:
        record = hunt(request, plan, arguments.command, Observer(_say, advance))
    except KeyboardInterrupt:
        again = host.quote(["--out", str(directory), "--resume"])
        raise KeyboardInterrupt(f"To go on, run the same command with {again}") from None
    print(*map(one_line, _summary(record, directory)), sep="\n")
    if why := why_unchecked(record, compile_only=request.compile_only):
        print(why)
    return int(why is not None)


def _request(arguments: argparse.Namespace) -> Request:
    request = make_request(vars(arguments), Path.cwd())
    if not (arguments.minutes > 0 and math.isfinite(arguments.minutes)):
        raise UsageError("--minutes must be a positive number.")
    for name in ("programs", "findings"):
        if (count := getattr(arguments, name)) is not None and count < 1:
            raise UsageError(f"--{name} must be 1 or more.")
    for name in ("baseline", "require"):
        if getattr(arguments, name):
            raise UsageError(f"a hunt has no use for --{name}. Drop it.")
    if request.resume and not request.out:
        raise UsageError("--resume needs --out, with the directory of the hunt to go on with.")
    check_oldest(arguments.old)
    default = Path(store.REPORTS, datetime.now().strftime("hunt-%Y%m%d-%H%M%S"))
    return replace(request, out=request.out or str(default))


def _say(line: str) -> None:
    print(one_line(line)[:240], file=sys.stderr)


def _counts(record: Record) -> str:
    new = len(record.new_findings)
    return (
        f"{counted(record.programs, 'program')}, {counted(new, 'new finding')}, "
        f"{counted(len(record.findings) - new, 'known fault')}"
    )


def _summary(record: Record, directory: Path) -> Iterator[str]:
    for finding in record.new_findings:
        since = f", since {finding.since}" + " or before" * finding.may_be_older
        since = since if finding.since else ""
        ops = (
            ", ".join(finding.ops) if finding.operations < 6 else f"{finding.operations} operations"
        )
        yield f"{ops}: {finding.status} on {', '.join(finding.backends)}{since}"
        yield f"  {finding.cause}"
        yield "  numerics run " + host.quote([str(directory / finding.file), *finding.options])
        if finding.reproduced is False:
            yield "  Its repro.sh does not show the fault."
    if known := dict.fromkeys(finding.known for finding in record.findings if finding.known):
        yield f"Known: {', '.join(known)}"
    aside = {why: sum(e.count for e in each.values()) for why, each in record.set_aside.items()}
    if aside:
        listed = ", ".join(f"{count} {why}" for why, count in aside.items())
        yield f"Set aside, with examples in {directory / RECORD}: {listed}"
    statuses = collections.Counter(record.cells).most_common()
    yield f"Cells: {', '.join(f'{count:,} {status}' for status, count in statuses) or 'none'}"
    if stand_ins := [f"{b} ({on})" for b, on in record.executed_on.items() if on != "hardware"]:
        yield f"Not executed on hardware: {', '.join(stand_ins)}"
    for backend, example in record.only_compiled.items():
        programs = counted(example.count, "program")
        yield f"Only compiled, with no number checked: {programs} for {backend}. {example.cause}"
    yield f"In {record.seconds / 60:.1f} minutes: {_counts(record)}. See {directory / FINDINGS}"
