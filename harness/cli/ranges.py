"""Shows how close each operation comes to overflowing its type, using only PyTorch."""

import argparse
import json
from dataclasses import asdict

from harness.cli import terminal
from harness.cli.one_case import add_case_options, built
from harness.core.ranges import RANGES_FILE, Range
from harness.core.result import strict_json
from harness.reporting.ranges import range_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_case_options(parser)
    parser.add_argument("--all", action="store_true", help="list every operation, in order")
    parser.add_argument("--json", action="store_true", help="print every operation as JSON")


def main(arguments: argparse.Namespace) -> int:
    with built("ranges", arguments) as directory:
        listing = json.loads((directory / RANGES_FILE).read_text("utf-8"))
    ranges = [Range(**fields) for fields in listing]
    first = next((found for found in ranges if found.overflows), None)
    if arguments.json:
        answer = {"first_overflow": first and asdict(first), "ranges": listing}
        print(json.dumps(strict_json(answer)))
    else:
        terminal.show(range_report(ranges, terminal.width(), every=arguments.all))
    return 1 if first else 0
