"""Turns a model into a case for each distinct conv, matmul, attention, scatter and norm in it."""

import argparse
import collections
import json
import shutil
from pathlib import Path

from harness.cli.one_case import add_case_options, built
from harness.core.graph import HARVEST_CASES, HARVEST_FAMILIES, HARVEST_TENSORS
from harness.runs.store import require_empty_directory, writing_to
from harness.system import host


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_case_options(parser)
    parser.add_argument("--out", required=True, metavar="DIR", help="an empty directory")
    text = "save each operation's real activations and weights, not random ones of the same scale"
    parser.add_argument("--activations", action="store_true", help=text)


def main(arguments: argparse.Namespace) -> int:
    out = Path(arguments.out)
    require_empty_directory(out)
    job = "harvest-activations" if arguments.activations else "harvest"
    with built(job, arguments) as directory, writing_to(out):
        out.mkdir(parents=True, exist_ok=True)
        for name in (HARVEST_TENSORS, HARVEST_CASES):
            shutil.copyfile(directory / name, out / name)
        families = collections.Counter(json.loads((directory / HARVEST_FAMILIES).read_bytes()))
    counts = ", ".join(f"{count} {family}" for family, count in families.most_common())
    print(f"Harvested {counts}. To run them:")
    print(f"  {host.quote(['numerics', 'run', str(out / HARVEST_CASES)])}")
    return 0
