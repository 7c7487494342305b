"""Reads a pasted log, traceback or report, and says what failed and what to run next."""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from rich.text import Text

from harness.cli import terminal
from harness.core.errors import UsageError
from harness.iree.toolchain import find_toolchain
from harness.reporting.report import wrapped
from harness.reporting.text import one_line
from harness.system.files import decode_text, read_bytes
from harness.triage.advice import Advice, advise

MAX_LOG_BYTES = 8 * 2**20
# IR can put megabytes on one line, and only the start of it is useful.
_LONGEST_LINE = 8000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", metavar="LOG", help="a text file, or - for standard input")
    parser.add_argument("--iree", metavar="VERSION|DIR", help="update the flags for this IREE")
    parser.add_argument("--json", action="store_true", help="print the answer as JSON")


def main(arguments: argparse.Namespace) -> int:
    if arguments.log == "-":
        data = sys.stdin.buffer.read(MAX_LOG_BYTES)
    else:
        data = read_bytes(Path(arguments.log), "log", MAX_LOG_BYTES)
    lines = decode_text(data, errors="replace").replace("\xa0", " ").split("\n")
    text = "\n".join(re.sub(r"\x1b\[[\d;]*m", "", line[:_LONGEST_LINE]) for line in lines)
    advice = advise(text, find_toolchain(arguments.iree))
    if not (advice.problems or advice.operation or advice.flags.today or advice.warnings):
        raise UsageError(
            f"{arguments.log} shows no failure, operation or command of IREE's. Paste the "
            "compiler's output together with its command line."
        )
    if arguments.json:
        print(json.dumps(asdict(advice) | {"case": advice.case and advice.case.name}, indent=1))
    else:
        terminal.show(_as_text(advice, terminal.width()))
    return 0


def _as_text(advice: Advice, width: int) -> Iterator[Text]:
    operation, case = advice.operation, advice.case
    problems = [f"{problem.kind}: {problem.message}" for problem in advice.problems]
    operation_parts = [operation.name, ", ".join(operation.shapes)] if operation else []
    target_parts = [advice.backend, advice.version and f"IREE {advice.version}"]
    nearest = f"{case.name}: {case.about}" if case else "none; write one with @harness.case"
    prose = {
        "Failure": problems[:1] or ["none is shown"],
        "Later in the text": problems[1:],
        "Operation": [" on ".join(filter(None, operation_parts))],
        "Target": [", ".join(filter(None, target_parts))],
        "Beware": advice.warnings,
        "Flags that have changed": advice.flags.notes,
        "Nearest case": [nearest],
    }
    for heading, lines in prose.items():
        if any(lines):
            yield Text(heading, "bold")
            yield from (text for line in lines for text in wrapped(line, 2, width))
    verbatim = {"Flags, in today's spelling": advice.flags.today, "Next": advice.commands}
    for heading, lines in verbatim.items():
        if lines:
            yield Text(heading, "bold")
            yield from (Text(f"  {one_line(line)}") for line in lines)
