"""Describes an MLIR case, from the command line or a suite, before any tensor is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.importers.onnx_models import data_files
from harness.importers.tensor_spec import TensorSpec


@dataclass(frozen=True)
class Formula:
    """An input that is `coeff * rand + offset`."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    coeff: float = 1
    offset: float = 0


@dataclass(frozen=True)
class Tolerance:
    """A suite's own tolerance, which replaces the default one in stand_in.py."""

    atol: Mapping[str, float]  # by MLIR's name of each floating type
    rtol: float
    equal_nan: bool
    reason: str


@dataclass(frozen=True)
class Description:
    program: Path
    function: str | None = None
    inputs: tuple[TensorSpec, ...] = ()
    formulas: tuple[Formula, ...] = ()  # in place of inputs
    formula_seed: int = 0
    in_domain: bool = False  # generated floats are positive and below one
    expected: tuple[TensorSpec, ...] = ()
    parameters: tuple[tuple[str, Path], ...] = ()  # (scope, archive) pairs
    tolerance: Tolerance | None = None
    why_no_expected: str = "no expected values were given"
    why_not_execute: str | None = None

    @property
    def expected_name(self) -> str:
        names = ", ".join(spec.spelled(lambda path: path.name)[:60] for spec in self.expected[:4])
        return f"the expected values {names}{', ...' * (len(self.expected) > 4)}"

    @property
    def files(self) -> list[Path]:
        tensors = [spec.path for spec in (*self.inputs, *self.expected) if spec.path]
        return [
            self.program,
            *data_files(self.program),
            *tensors,
            *(path for _, path in self.parameters),
        ]
