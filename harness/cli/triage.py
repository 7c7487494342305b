"""Reads a pasted log, traceback or report, and says what failed and what to run next."""

import argparse
import json
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path

from rich.text import Text

from harness.cli import terminal
from harness.core.errors import UsageError
from harness.iree import parser as mlir_parser
from harness.iree.toolchain import Toolchain, find_toolchain
from harness.reporting.findings import known_fault_lines
from harness.reporting.report import wrapped
from harness.reporting.text import one_line
from harness.runs.store import REPORTS, writing_to
from harness.system.cache import key_of
from harness.system.files import decode_text, read_bytes, write_atomically
from harness.triage.advice import Advice, advise
from harness.triage.operands import Unwritable
from harness.triage.problems import Kind

MAX_LOG_BYTES = 8 * 2**20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", metavar="LOG", help="a text file, or - for standard input")
    parser.add_argument("--iree", metavar="VERSION|DIR", help="update the flags for this IREE")
    text = f"where to write the log's operation as MLIR (default: {REPORTS}/triage)"
    parser.add_argument("--out", metavar="DIR", default=f"{REPORTS}/triage", help=text)
    parser.add_argument("--json", action="store_true", help="print the answer as JSON")


def main(arguments: argparse.Namespace) -> int:
    if arguments.log != "-":
        data = read_bytes(Path(arguments.log), "log", MAX_LOG_BYTES)
    elif len(data := sys.stdin.buffer.read(MAX_LOG_BYTES + 1)) > MAX_LOG_BYTES:
        raise UsageError(f"the log is over the limit of {MAX_LOG_BYTES >> 20} MiB. Give its start.")
    toolchain = find_toolchain(arguments.iree)
    save = partial(_save, Path(arguments.out).expanduser(), toolchain)
    advice = advise(decode_text(data, errors="replace"), toolchain, save, arguments.iree)
    if not (advice.problems or advice.operation or advice.has_command or advice.warnings):
        raise UsageError(
            f"{arguments.log} shows no failure, operation or command of IREE's. Paste the "
            "compiler's output together with its command line."
        )
    if arguments.json:
        print(json.dumps(asdict(advice), indent=1))
    else:
        terminal.show(_as_text(advice, terminal.width()))
    return 0


def _save(directory: Path, toolchain: Toolchain, operation: str, mlir: str) -> str:
    """Writes the operation's program, if IREE's parser takes it, and returns the file's name."""
    stem = re.sub(r"\W+", "_", operation)[:60]
    path = directory / f"{stem}-{key_of(mlir)[:8]}.mlir"
    try:
        with tempfile.TemporaryDirectory() as scratch:
            mlir_parser.generic_form(mlir, Path("it"), toolchain, Path(scratch))
    except UsageError as error:
        raise Unwritable(re.sub(r"^it[:\d]*|\. Fix it, .*", "", str(error)).strip()) from None
    try:
        with writing_to(directory):
            directory.mkdir(parents=True, exist_ok=True)
            write_atomically(path, mlir)
    except (UsageError, OSError):
        raise Unwritable(f"{directory} cannot be written to. Name another with --out") from None
    return f"./{path}" if str(path).startswith("-") else str(path)


def _as_text(advice: Advice, width: int) -> Iterator[Text]:
    operation = advice.operation
    problems = [f"{p.kind}{', in words' * p.in_words}: {p.message}" for p in advice.problems]
    operation_parts = [operation.name, ", ".join(operation.shapes)] if operation else []
    target_parts = [advice.backend, advice.version and f"IREE {advice.version}"]
    is_sure = advice.backend and all(p.kind is Kind.COMPILE_FAILURE for p in advice.problems)
    prose = {
        "Failure": problems[:1] or ["none is shown"],
        "Elsewhere in the text": problems[1:],
        "Operation": [" on ".join(filter(None, operation_parts))],
        "Target": [", ".join(filter(None, target_parts))],
        "Known fault": [*known_fault_lines(advice.known_faults, is_likely=not is_sure)],
        "Beware": advice.warnings,
        "Flags that have changed": advice.flags.notes,
        "Nearest case": [advice.case or ""],
        "How the next steps differ": advice.notes,
    }
    for heading, lines in prose.items():
        if any(lines):
            yield Text(heading, "bold")
            yield from (text for line in lines for text in wrapped(line, 2, width))
    steps = advice.commands or ["ask for the program's MLIR, or write a case with @harness.case"]
    for heading, lines in {"Flags, in today's spelling": advice.flags.today, "Next": steps}.items():
        if lines:
            yield Text(heading, "bold")
            yield from (Text(f"  {one_line(line)}") for line in lines)
