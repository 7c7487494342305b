"""Runs each catalogue case's exported MLIR as a bare file, and compares its status with the case's.

Cases over 2 GFLOP are reduced, as for the emulator. The file is given the case's inputs,
since many cases are about their values. It exits 1 if too few agree.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from harness.core.cell import canonical
from harness.core.errors import CellError
from harness.core.status import Status
from harness.importers.cases import VARIANT, MlirCase
from harness.importers.parameters import spell_archive
from harness.iree import parser as mlir
from harness.reporting.text import brief
from harness.runs import planning
from harness.runs.request import Request
from harness.runs.scheduling import in_parallel
from tests.emulator.reduced import reduced

LEAST_SHARE = {"torch": 1.0, "linalg": 0.95}


def as_file(cell, bundle, form, evaluator, directory):
    """Returns the cell of a file that holds the bundle's program, and knows nothing else of it."""
    program, text = directory / f"{cell.case.name}.mlir", bundle.program.read_text("utf-8")
    if form == "linalg":
        mlir.lower(text, program, evaluator.prepare(cell).toolchain)
    else:
        program.write_text(text, "utf-8")
    first = bundle.for_first_call()
    case = MlirCase(
        cell.case.name,
        cell.case.id,
        str(program),
        first.entry,
        inputs=tuple(f"{t}=@{first.input_path(n)}" for n, t in enumerate(first.inputs)),
        parameters=tuple(spell_archive(s, str(bundle.directory / f)) for s, f in bundle.parameters),
        toolchain=cell.toolchain,
    )
    return replace(cell, case=case, variant=VARIANT)


def compare(cell, form, evaluator):
    """Returns whether the file gets the case's status from being read, or None if left out."""
    outcome = evaluator.evaluate(cell)
    own = outcome.result
    with tempfile.TemporaryDirectory() as directory:
        try:
            bundle = evaluator.bundle(cell)
            file = evaluator.evaluate(as_file(cell, bundle, form, evaluator, Path(directory)))
        except CellError as error:
            print(f"left out: {own.cell_name} has no such file: {error.cause}", flush=True)
            return None
    was_judged = file.result.executed_on and file.bundle
    is_direct = not was_judged or file.bundle.read_from == file.bundle.program.name
    agrees = file.result.status is own.status and is_direct
    if (
        not agrees
        and form == "linalg"
        and file.result.status is Status.PASS
        and file.result.allowance
    ):
        print(f"left out: {own.cell_name}: {file.result.allowance}", flush=True)
        return None
    if not agrees:
        why = file.result.cause or (own.cause if is_direct else file.result.reference)
        print(
            f"{own.cell_name}: {brief(own)}, but as a file {brief(file.result)}: {why}", flush=True
        )
    return agrees


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("selectors", nargs="*", help="only these cases")
    parser.add_argument("--form", choices=LEAST_SHARE, default="torch")
    parser.add_argument("--backend", action="append", help="default: llvm-cpu")
    parser.add_argument("--variant", action="append", help="default: f16")
    parser.add_argument("--iree")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    request = Request(
        selectors=tuple(arguments.selectors),
        suites=("full",),
        backends=tuple(arguments.backend or ["llvm-cpu"]),
        variants=tuple(arguments.variant or ["f16"]),
        iree=arguments.iree,
        jobs=arguments.jobs,
    )
    with planning.open_evaluator(request) as evaluator:
        cells = [replace(c, case=reduced(c.case)) for c in planning.plan(request, evaluator)]
        # The reduction makes some cases the same.
        keys = [(c.case.function, canonical(c.case.params), c.variant, c.backend) for c in cells]
        distinct = list(dict(zip(keys, cells, strict=True)).values())
        jobs = planning.job_count(request)
        done = in_parallel(
            distinct, lambda c: compare(c, arguments.form, evaluator), evaluator, jobs
        )
        agreed = [agrees for _, agrees in done if agrees is not None]
    share = sum(agreed) / max(len(agreed), 1)
    print(f"\n{len(cells)} cells are {len(distinct)} programs, of which {len(agreed)} count")
    print(f"{sum(agreed)} get the case's status as {arguments.form} files ({share:.1%})")
    return int(share < LEAST_SHARE[arguments.form])


if __name__ == "__main__":
    sys.exit(main())
