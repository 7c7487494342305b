"""Joins the directories of `numerics run --shard I/N` into one run, and judges it as a whole."""

import argparse
from pathlib import Path

from harness.cli.run import conclude
from harness.runs.merging import merge


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shards", nargs="+", type=Path, metavar="DIR", help="one for each shard")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="an empty directory")


def main(arguments: argparse.Namespace) -> int:
    return conclude(merge(arguments.shards, arguments.out))
