"""Says how near each operation comes to the limit of its type. It uses PyTorch alone."""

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
    parser.add_argument("--all", action="store_true", help="every operation, in order")
    parser.add_argument("--json", action="store_true", help="every operation, as one object")


def main(arguments: argparse.Namespace) -> int:
    with built("ranges", arguments) as directory:
        listing = json.loads((directory / RANGES_FILE).read_text("utf-8"))
    ranges = [Range(**fields) for fields in listing]
    first = next((found for found in ranges if found.overflows), None)
    if arguments.json:
        print(
            json.dumps(strict_json({"first_overflow": first and asdict(first), "ranges": listing}))
        )
    else:
        terminal.show(range_report(ranges, terminal.width(), every=arguments.all))
    return 1 if first else 0
