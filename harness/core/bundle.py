"""A bundle: one case in one variant, as plain files. Later stages do not need torch."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from harness.core.expected import Array, Bound, Expected
from harness.core.number_types import BY_NAME, mlir_name

BUNDLE_FORMAT = 1
_MANIFEST = "bundle.json"
_PROGRAM = "program.mlir"
EAGER = "eager PyTorch"


@dataclass(frozen=True)
class TensorType:
    shape: tuple[int, ...]
    dtype: str

    def __str__(self) -> str:
        return "x".join([*map(str, self.shape), mlir_name(self.dtype)])

    @classmethod
    def of(cls, array: Array) -> "TensorType":
        return cls(array.shape, array.dtype.name)

    @property
    def suffix(self) -> str:
        return ".npy" if BY_NAME[self.dtype].in_numpy else ".bin"

    def as_argument(self, file: str) -> str:
        """Returns the --input value. A .npy file gets no shape prefix, or IREE reads it raw."""
        return f"{self}=@{file}" if self.suffix == ".bin" else f"@{file}"

    def save(self, path: Path, array: Array) -> None:
        if self.suffix == ".bin":
            array.tofile(path)
        else:
            np.save(path, np.asarray(array, order="C"))

    def load(self, path: Path) -> Array:
        """Loads a tensor. A .npy file keeps its own shape and type, so a wrong one is detected."""
        if self.suffix == ".npy":
            array = np.asarray(np.load(path))
            # IREE's integers are signless, and it writes them as signed.
            is_unsigned = self.dtype == f"u{array.dtype.name}"
            return array.view(self.dtype) if is_unsigned else array
        flat = np.fromfile(path, BY_NAME[self.dtype].dtype)
        return flat.reshape(self.shape) if flat.size == np.prod(self.shape) else flat


@dataclass(frozen=True)
class Facts:
    """Properties of the program, measured during the eager PyTorch run."""

    flops: float = 0.0
    largest_tensor_bytes: int = 0
    longest_sum: float = 0.0
    largest_sum: float = 0.0  # the largest value that a sum reaches inside an operation
    largest_sum_in: str | None = None
    overflow: str | None = None  # the first operation at which PyTorch itself overflows
    order_dependent: str | None = None  # the first to read an element with conflicting writes
    fused: bool = False  # a low-precision operation has several internal steps
    given_inf: bool = False
    given_nan: bool = False


@dataclass(frozen=True)
class Steps:
    """Sequential calls of one module, such as decoding steps. `outputs` spans all of them."""

    count: int = 1
    own_inputs: tuple[int, ...] = ()  # inputs that have a different value at each step
    fed_back: tuple[tuple[int, int], ...] = ()  # (input, the previous step's output that feeds it)


@dataclass(frozen=True)
class Bundle:
    directory: Path
    program_hash: str
    content_hash: str  # of the program, its inputs and everything the verdict uses
    inputs: tuple[TensorType, ...]
    outputs: tuple[TensorType, ...]
    output_names: tuple[str, ...]
    facts: Facts
    bound: Bound | None = None
    entry: str = "main"
    reference: str = EAGER  # a description of the reference
    parameters: tuple[tuple[str, str], ...] = ()  # (scope, file name) of each parameter archive
    steps: Steps = field(default_factory=Steps)
    output_kind: str | None = None  # the first output of each step: image or logits
    has_yardstick: bool = True  # if not, a stated tolerance replaces PyTorch's own error
    why_no_reference: str | None = None  # when set, the outputs have no expected values
    why_not_execute: str | None = None
    flags: tuple[str, ...] = ()  # compiler flags that the program needs in order to load

    @property
    def program(self) -> Path:
        return self.directory / _PROGRAM

    def input_path(self, index: int, step: int = 0) -> Path:
        own = f"_step_{step}" if step and index in self.steps.own_inputs else ""
        return self.directory / f"input_{index}{own}{self.inputs[index].suffix}"

    def expected(self, index: int) -> Expected:
        arrays: dict[str, Any] = {}
        for name in (part.name for part in fields(Expected)):
            path = _expected_path(self.directory, index, name)
            if name in ("reference", "yardstick") or path.exists():
                array = np.asarray(np.load(path, mmap_mode="r"))
                if array.dtype.kind == "V":  # .npy stores non-numpy types, like bf16, as void
                    array = array.view(BY_NAME[self.outputs[index].dtype].dtype)
                arrays[name] = array
        is_first_of_step = index % (len(self.outputs) // self.steps.count) == 0
        return Expected(
            self.output_names[index],
            kind=self.output_kind if is_first_of_step else None,
            fused=self.facts.fused,
            given_inf=self.facts.given_inf,
            given_nan=self.facts.given_nan,
            stand_in=not self.has_yardstick,
            **arrays,
        )

    @classmethod
    def open(cls, directory: Path) -> "Bundle":
        data = json.loads((directory / _MANIFEST).read_text("utf-8"))
        return msgspec.convert(data | {"directory": directory}, cls)

    @classmethod
    def write(
        cls,
        directory: Path,
        mlir: str,
        inputs: list[Array],
        outputs: list[Expected],
        facts: Facts,
        bound: Bound | None,
        later_inputs: Sequence[Mapping[int, Array]] = (),
        output_types: Sequence[TensorType] = (),
        **details: Any,
    ) -> None:
        """Writes a bundle. `later_inputs` are for steps after the first; `details` are more fields.

        `output_types` is needed only when `outputs` is empty. Parameter archives already in the
        directory are included in the content hash.
        """
        program = mlir.encode()
        content = hashlib.sha256(program)
        later = (array for own in later_inputs for array in own.values())
        expected = (v for o in outputs for v in vars(o).values() if isinstance(v, np.ndarray))
        for array in [*inputs, *later, *expected]:
            content.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        judged_by = {name: value for name, value in details.items() if name != "parameters"}
        content.update(repr((facts, bound, judged_by)).encode())
        for _, archive in details.get("parameters", ()):
            if (directory / archive).is_file():
                with (directory / archive).open("rb") as file:
                    content.update(hashlib.file_digest(file, "sha256").digest())
        bundle = cls(
            directory,
            hashlib.sha256(program).hexdigest(),
            content.hexdigest()[:16],
            tuple(map(TensorType.of, inputs)),
            tuple(output_types) or tuple(TensorType.of(output.yardstick) for output in outputs),
            tuple(output.name for output in outputs),
            facts,
            bound,
            **details,
        )
        bundle.program.write_bytes(program)
        for step, own in enumerate([dict(enumerate(inputs)), *later_inputs]):
            for index, array in own.items():
                bundle.inputs[index].save(bundle.input_path(index, step), array)
        for index, output in enumerate(outputs):
            for name, value in vars(output).items():
                if isinstance(value, np.ndarray):
                    np.save(_expected_path(directory, index, name), np.asarray(value, order="C"))
        manifest = {"format": BUNDLE_FORMAT, **asdict(bundle)}
        del manifest["directory"]
        (directory / _MANIFEST).write_text(json.dumps(manifest, indent=1), "utf-8")


def _expected_path(directory: Path, index: int, name: str) -> Path:
    return directory / f"output_{index}_{name}.npy"
