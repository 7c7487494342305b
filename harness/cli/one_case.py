"""Shared by `ranges` and `harvest`, which run one case in PyTorch and compile nothing."""

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path

from harness.core.cell import Cell
from harness.core.errors import CellError, UsageError
from harness.core.variant import variant_named
from harness.frontend.cases import job_for
from harness.frontend.sweep import parse_assignments
from harness.importers.cases import MlirCase
from harness.runs import planning, selection
from harness.runs.request import make_request
from harness.system.files import relative_to_cwd


def add_case_options(parser: argparse.ArgumentParser) -> None:
    text = "one case: a catalogue name, FILE.py[::FUNCTION] or FILE.pt2"
    parser.add_argument("selector", metavar="SELECTOR", help=text)
    parser.add_argument("--variant", default="f16", metavar="V", help="default: f16")
    text = "set a parameter; can be repeated"
    parser.add_argument("--set", action="append", dest="sets", metavar="NAME=VALUE", help=text)
    parser.add_argument("--seed", nargs=1, dest="seeds", metavar="N", help="default: 0")
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="for the whole command")


@contextlib.contextmanager
def built(job: str, arguments: argparse.Namespace) -> Iterator[Path]:
    """Runs a builder job on the selected case, and yields its output directory."""
    request = make_request(vars(arguments), Path.cwd())
    variant, seeds = variant_named(arguments.variant), planning.seeds_of(request)
    with planning.open_evaluator(request, concurrent=1) as evaluator:
        builder = evaluator.builder
        cases = selection.python_cases(arguments.selector, builder.declared_in)
        cases = selection.swept(cases, parse_assignments(request.sets), builder.declared_in)
        if len(cases) * len(seeds) > 1:
            raise UsageError(
                f"that selects {len(cases) * len(seeds)} cases, and this takes one. Name it, as "
                f"in {cases[0].id}, and give --set and --seed one value each."
            )
        if isinstance(cases[0], MlirCase):
            raise UsageError(f"{cases[0].name} is MLIR, and this needs a PyTorch program.")
        cell = Cell(cases[0], variant.name, "", seed=seeds[0])
        try:
            directory = builder.run_job(job_for(job, cell))
        except CellError as error:
            where = f" ({relative_to_cwd(error.source)})" if error.source else ""
            raise UsageError(f"{cases[0].name}: {error.cause}{where}") from None
        yield directory
