"""Reads an onnx_ops case of iree-test-suites: one MLIR file, and iree-run-module's flags."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from harness.core.errors import UsageError
from harness.core.number_types import NUMBER_TYPES
from harness.importers.description import Description, Tolerance
from harness.importers.parameters import parse_archive
from harness.importers.tensor_spec import parse_spec
from harness.iree.flags import read_flagfile
from harness.system.files import relative_to_cwd

MANIFEST = "run_module_io_flags.txt"
PROGRAM_SUFFIXES = (".mlir", ".mlirbc")
# iree-run-module's default tolerances.
_THRESHOLDS = {each.mlir: each.iree_threshold for each in NUMBER_TYPES if each.eps}
_LIMITS = _THRESHOLDS | {"rtol": 1e-5}
TOLERANCE_FLAG = re.compile(rf"--expected_(?:({'|'.join(_THRESHOLDS)})_threshold|rtol)=(.*)")


def describe(path: Path, tolerance_flags: Sequence[str]) -> Description:
    """Reads a manifest. Its own tolerances override `tolerance_flags`, which come from a config."""
    shown = Path(relative_to_cwd(path))
    programs = [p for p in path.parent.iterdir() if p.suffix.lower() in PROGRAM_SUFFIXES]
    if len(programs) != 1:
        raise UsageError(f"{shown} has {len(programs)} MLIR files beside it. A case has one.")
    limits = dict(_LIMITS)
    values: dict[str, list[str]] = {
        name: [] for name in ("--input", "--expected_output", "--function", "--parameters")
    }
    for flag in [*tolerance_flags, *read_flagfile(shown)]:
        name, _, value = flag.partition("=")
        if limit := TOLERANCE_FLAG.fullmatch(flag):
            limits[limit[1] or "rtol"] = _number(limit[2], flag, shown)
        elif name in values and value != "(ignored)":
            values[name].append(value)
        else:
            raise UsageError(
                f"{shown} has {flag[:60]}, which is not supported. It can hold "
                f"{', '.join(values)} and tolerances."
            )
    reason = "iree-run-module's " + ("defaults" if limits == _LIMITS else "flags")
    return Description(
        programs[0],
        next(reversed(values["--function"]), None),
        tuple(parse_spec(text, path.parent) for text in values["--input"]),
        expected=tuple(parse_spec(text, path.parent) for text in values["--expected_output"]),
        parameters=tuple(parse_archive(text, path.parent) for text in values["--parameters"]),
        tolerance=Tolerance(limits, limits["rtol"], True, reason),
        why_no_expected="the case has no expected values",
    )


def _number(text: str, flag: str, path: Path) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise UsageError(f"{flag} is no tolerance for {path}. Give a finite number, 0 or more.")
