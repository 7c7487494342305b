"""Reads a torch_ops case of iree-test-suites, whose run_module_io.json has input formulas."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np

from harness.core.errors import UsageError
from harness.core.number_types import BY_MLIR, BY_NAME
from harness.importers.description import Description, Formula, Tolerance
from harness.importers.json_files import read_json
from harness.importers.numpy_files import Unreadable, check_size
from harness.importers.tensor_files import MAX_BYTES, Tensor, check_shape
from harness.importers.tensor_spec import TensorSpec
from harness.system.files import relative_to_cwd

MANIFEST = "run_module_io.json"
_Limit = Annotated[float, msgspec.Meta(ge=0)]


class _Argument(msgspec.Struct):
    formula: Formula = msgspec.field(name="Formula")


class _Stored(msgspec.Struct):
    url: str | None = None
    value: str | None = None


class _Manifest(msgspec.Struct, forbid_unknown_fields=True):
    """run_module_io.json, with the suite's defaults. An unknown key may be a misspelt tolerance."""

    function_name: str | None = "main"
    file_name: str = "test.mlir"
    vmfb_name: str = ""
    flat_args: list[_Argument] | None = None
    expected_output: list[str | _Stored] | None = None
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0
    rtol: _Limit = 1e-5
    atol: _Limit = 1e-8
    equal_nan: bool = False
    mode: Literal["compare", "benchmark"] = "compare"


def describe(path: Path, *, has_other_backend: bool) -> Description:
    manifest = read_json(path, "case description", _Manifest)
    formulas = tuple(argument.formula for argument in manifest.flat_args or ())
    _check(formulas, path)
    expected: list[TensorSpec] = []
    why_none = "the case has no expected values"
    for entry in manifest.expected_output or ():
        stored = _Stored(value=entry) if isinstance(entry, str) else entry
        file = path.parent / (stored.value or (stored.url or "").rpartition("/")[2])
        if stored.url and not file.is_file():
            expected = []
            why_none = f"its expected values are not downloaded: save {stored.url} beside the case"
            break
        expected.append(TensorSpec(file))
    is_only_timed = manifest.mode == "benchmark" and not (expected or has_other_backend)
    atol = dict.fromkeys(BY_MLIR, manifest.atol)
    return Description(
        path.parent / manifest.file_name,
        manifest.function_name,
        formulas=formulas,
        formula_seed=manifest.seed,
        expected=tuple(expected),
        tolerance=Tolerance(atol, manifest.rtol, manifest.equal_nan, "the suite's tolerance"),
        why_no_expected=why_none,
        why_not_execute="a benchmark, with no expected values" if is_only_timed else None,
    )


def _check(formulas: Sequence[Formula], path: Path) -> None:
    total = 0
    try:
        for formula in formulas:
            if formula.dtype not in BY_NAME or min(formula.shape, default=0) < 0:
                raise Unreadable(f"is {formula.shape} of {formula.dtype}. Mend it")
            check_shape(formula.shape, "float64")  # it is generated in float64
            total += int(np.prod(formula.shape)) * BY_NAME[formula.dtype].bytes
            check_size(total, MAX_BYTES)
    except Unreadable as problem:
        raise UsageError(f"an input of {relative_to_cwd(path)} {problem}.") from None


def drawn(formulas: Sequence[Formula], seed: int) -> list[Tensor]:
    """Generates the inputs in order with numpy's legacy generator, as expected values assume."""
    random = np.random.RandomState(seed)
    tensors = []
    for index, f in enumerate(formulas):
        values = np.asarray(f.coeff * random.random_sample(f.shape) + f.offset)
        tensors.append(Tensor(f"flat_args[{index}]", values.astype(BY_NAME[f.dtype].dtype)))
    return tensors
