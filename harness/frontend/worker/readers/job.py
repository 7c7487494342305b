"""The worker's job for a file: writes its bundle again, with the reference from reading it."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.core.bundle import Bundle, TensorType
from harness.core.errors import CellError
from harness.core.expected import Expected
from harness.core.reading import LOWERED_FILE, REFUSAL_FILE, copy_of
from harness.core.status import Status
from harness.core.variant import ALL_VARIANTS
from harness.frontend.worker.program import Program
from harness.frontend.worker.readers import foreign
from harness.frontend.worker.readers.program import case_of, case_of_model
from harness.frontend.worker.reference import evaluate
from harness.frontend.worker.sides import Sides
from harness.frontend.worker.user_code import as_cell_error
from harness.system.faults import resource_error_in


def write_reference(job: dict[str, Any], directory: Path) -> None:
    """Writes a bundle, or else why the file cannot be read, so that the cache keeps either."""
    bundle = Bundle.open(Path(job["bundle"]))
    lowered = Path(job["lowered"]) if job["lowered"] else None
    try:
        with as_cell_error(Status.UNSUPPORTED):
            if job.get("model") and not lowered:
                case = case_of_model(bundle, job["name"], Path(job["model"]))
            else:
                case = case_of(bundle, job["name"], lowered)
            outputs, facts = evaluate(Program(case, ALL_VARIANTS["as-is"]), Sides.of(job))
    except CellError as error:
        if resource_error_in(error.cause):
            raise
        refusal = {"status": error.status, "cause": error.cause}
        (directory / REFUSAL_FILE).write_text(json.dumps(refusal), "utf-8")
        return

    before = {index: bundle.input(given) for given, index in bundle.sequence[0].overwritten}
    named = zip(outputs, bundle.output_names, bundle.outputs, strict=True)
    outputs = [
        replace(_with_sign(output, declared), name=name, before=before.get(index))
        for index, (output, name, declared) in enumerate(named)
    ]
    read_from = LOWERED_FILE if lowered else bundle.program.name
    reference = ", with ".join([job["reference"], *sorted(foreign.sources_used)])
    copy_of(bundle, directory, outputs, facts, reference=reference, read_from=read_from)
    if lowered:
        shutil.copyfile(lowered, directory / LOWERED_FILE)


def _with_sign(output: Expected, declared: TensorType) -> Expected:
    """Makes integers signed or unsigned, as the file or its expected values have them."""
    own = output.yardstick.dtype.name
    if own == declared.dtype or own.removeprefix("u") != declared.dtype.removeprefix("u"):
        return output
    names = ("reference", "yardstick", "choice_values")
    arrays = {name: array for name in names if (array := getattr(output, name)) is not None}
    return replace(output, **{name: a.astype(declared.dtype) for name, a in arrays.items()})
