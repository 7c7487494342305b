"""Builds a static site from a directory of runs."""

import argparse
import sys
from pathlib import Path

from harness.dashboard.site import write_site
from harness.reporting.text import counted, one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("history", type=Path, metavar="HISTORY_DIR", help="a directory of runs")
    text = "an empty directory, or a site to bring up to date (default: HISTORY_DIR/site)"
    parser.add_argument("--out", type=Path, metavar="DIR", help=text)


def main(arguments: argparse.Namespace) -> int:
    out = arguments.out or arguments.history / "site"
    review = write_site(arguments.history, out)
    for notice in review.notices:
        print(f"numerics: {one_line(notice)}", file=sys.stderr)
    print(f"{counted(len(review.history.runs), 'run')}. {review.headline}.")
    print(f"Site: {out / 'index.html'}")
    return 0
