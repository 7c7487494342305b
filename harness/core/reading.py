"""What the harness and its worker share about a file that is read back for its reference."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.core.bundle import Bundle, Facts, TensorType
from harness.core.expected import Expected

LOWERED_FILE = "lowered.mlir"  # in a bundle: the program as linalg, if that is what was read
REFUSAL_FILE = "refusal.json"  # in place of a bundle: why the program could not be read
NODE_COMMENT = "  // node "  # in MLIR from an ONNX model, before the name of the line's node
PART_FILE, PART_VALUES_FILE = "part.mlir", "values.json"
_KEPT = ("entry", "module", "calls", "parameters", "flags", "output_names")


def copy_of(
    bundle: Bundle,
    directory: Path,
    outputs: list[Expected],
    facts: Facts,
    program: str | None = None,
    **details: Any,
) -> None:
    """Writes a bundle with the same inputs and calls, and other expectations or another program."""
    copy_parameters(bundle, directory)
    types = [
        replace(TensorType.of(output.yardstick), scalar=old.scalar)
        for output, old in zip(outputs, bundle.outputs, strict=False)
    ]
    Bundle.write(
        directory,
        program or bundle.program.read_text("utf-8"),
        [bundle.input(index) for index in range(len(bundle.inputs))],
        outputs,
        facts,
        None,
        input_types=bundle.inputs,
        output_types=types or bundle.outputs,
        **{name: getattr(bundle, name) for name in _KEPT} | details,
    )


def copy_parameters(bundle: Bundle, directory: Path) -> None:
    for _, name in bundle.parameters:
        shutil.copyfile(bundle.directory / name, directory / name)
