"""A bundle: one case in one variant, as plain files. Later stages do not need torch."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from harness.core.calls import Call, plain_call
from harness.core.expected import Array, Bound, Expected
from harness.core.export_options import IN_PLACE, RETURNED
from harness.core.number_types import BY_NAME, mlir_name

BUNDLE_FORMAT = 2
_MANIFEST = "bundle.json"
_PROGRAM = "program.mlir"
EAGER = "eager PyTorch"


@dataclass(frozen=True)
class TensorType:
    shape: tuple[int, ...]
    dtype: str
    scalar: str | None = None  # its builtin type, if the function has a number and not a tensor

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
            if self.scalar:  # the runtime keeps every number in 32 or 64 bits
                return array.reshape(()).astype(BY_NAME[self.dtype].dtype)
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
    trials: int = 0  # behind the spread. Format 1 has none, nor the errors inside operations.
    allowance: str | None = None  # what lets correct code be furthest from PyTorch's result
    cancelled_terms: float = 0.0  # the size of the terms of a narrow sum that is far below them
    # Of quantising steps. They follow from what is hashed, and so are left out of a bundle's hash.
    open_sides: bool = field(default=False, repr=False)  # an output rests on codes near a step
    other_sides: int = field(default=0, repr=False)  # how many codes are not PyTorch's
    wrong_codes: str | None = field(default=None, repr=False)  # the first that were refused
    drawn: str | None = field(default=None, repr=False)  # a hash of the case's inputs and weights

    def added_to(self, expected: Expected) -> Expected:
        shared = "fused", "given_inf", "given_nan", "trials", "allowance"
        return replace(expected, **{name: getattr(self, name) for name in shared})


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
    calls: tuple[Call, ...] = ()  # none stands for one plain call of `entry`
    module: str = "module"  # its name in the MLIR
    weights: str | None = None  # constants or parameters, if the harness exported any
    held: tuple[int, ...] = ()  # the inputs that the PyTorch program holds itself, as buffers
    input_stems: tuple[str, ...] = ()  # the names of the inputs' files, if they are not numbered
    output_kind: str | None = None  # the first output of each step: image or logits
    has_yardstick: bool = True  # if not, a stated tolerance replaces PyTorch's own error
    why_no_reference: str | None = None  # when set, the outputs have no expected values
    why_not_execute: str | None = None
    flags: tuple[str, ...] = ()  # compiler flags that the program needs in order to load
    read_from: str | None = None  # the file in the bundle that was read back for the reference
    given: str | None = None  # names the values that the outputs have beside that reference
    may_use_backend: bool = True  # as the reference, if there is no other
    peer: str | None = None  # the backend that is the reference, though nobody vouched for it

    @property
    def program(self) -> Path:
        return self.directory / _PROGRAM

    @property
    def sequence(self) -> tuple[Call, ...]:
        return self.calls or (plain_call(self.entry, len(self.inputs), len(self.outputs)),)

    @property
    def updates(self) -> str | None:
        """How updated tensors leave the compiled functions, if there are any."""
        if any(call.overwritten or call.reads_state for call in self.calls):
            return IN_PLACE
        return RETURNED if any(call.updates for call in self.calls) else None

    def input_path(self, index: int) -> Path:
        stem = self.input_stems[index] if self.input_stems else f"input_{index}"
        return self.directory / f"{stem}{self.inputs[index].suffix}"

    def input(self, index: int) -> Array:
        return self.inputs[index].load(self.input_path(index))

    def for_first_call(self) -> "Bundle":
        """Returns a bundle that plainly calls the first function with its inputs."""
        given = self.sequence[0].arguments
        stems = tuple(self.input_path(index).stem for index in given)
        return replace(
            self, inputs=tuple(self.inputs[n] for n in given), input_stems=stems, calls=()
        )

    def expected(self, index: int) -> Expected:
        arrays: dict[str, Any] = {}
        for name in (part.name for part in fields(Expected)):
            path = _expected_path(self.directory, index, name)
            if name in ("reference", "yardstick") or path.exists():
                array = np.asarray(np.load(path, mmap_mode="r"))
                if array.dtype.kind == "V":  # .npy stores non-numpy types, like bf16, as void
                    array = array.view(BY_NAME[self.outputs[index].dtype].dtype)
                arrays[name] = array
        is_first_of_step = any(
            c.outputs[:1] == [index] and not c.reads_state for c in self.sequence
        )
        kind = self.output_kind if is_first_of_step else None
        own = Expected(
            self.output_names[index], kind=kind, stand_in=not self.has_yardstick, **arrays
        )
        return self.facts.added_to(own)

    @classmethod
    def open(cls, directory: Path) -> "Bundle":
        data = json.loads((directory / _MANIFEST).read_text("utf-8"))
        if data.get("steps", {}).get("count", 1) > 1:
            data |= _calls_of_format_1(data, (directory / _PROGRAM).read_text("utf-8"))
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
        output_types: Sequence[TensorType] = (),
        output_names: Sequence[str] = (),
        input_types: Sequence[TensorType] = (),
        **details: Any,
    ) -> None:
        """Writes a bundle. `details` are more fields.

        `output_types` and `output_names` are needed only when `outputs` is empty, and
        `input_types` for scalars. Parameter archives
        already in the directory are included in the content hash.
        """
        program = mlir.encode()
        content = hashlib.sha256(program)
        expected = (v for o in outputs for v in vars(o).values() if isinstance(v, np.ndarray))
        for array in [*inputs, *expected]:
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
            tuple(input_types or map(TensorType.of, inputs)),
            tuple(output_types) or tuple(TensorType.of(output.yardstick) for output in outputs),
            tuple(output_names or (output.name for output in outputs)),
            facts,
            bound,
            **details,
        )
        bundle.program.write_bytes(program)
        for index, array in enumerate(inputs):
            bundle.inputs[index].save(bundle.input_path(index), array)
        for index, output in enumerate(outputs):
            for name, value in vars(output).items():
                if isinstance(value, np.ndarray):
                    is_foreign = not getattr(BY_NAME.get(value.dtype.name), "in_numpy", True)
                    plain = value.view(f"V{value.itemsize}") if is_foreign else value
                    np.save(_expected_path(directory, index, name), np.asarray(plain, order="C"))
        manifest = {"format": BUNDLE_FORMAT, **asdict(bundle)}
        del manifest["directory"]
        (directory / _MANIFEST).write_text(json.dumps(manifest, indent=1), "utf-8")


def _calls_of_format_1(data: dict[str, Any], program: str) -> dict[str, Any]:
    """Converts `steps`: one function, inputs of each step's own, and results that are fed back."""
    steps, inputs, calls = data["steps"], list(data["inputs"]), []
    stems, arguments = [f"input_{n}" for n in range(len(inputs))], list(range(len(inputs)))
    each = len(data["outputs"]) // steps["count"]
    for step in range(steps["count"]):
        for index in steps["own_inputs"] if step else ():
            arguments[index] = len(inputs)
            inputs.append(inputs[index])
            stems.append(f"input_{index}_step_{step}")
        results = tuple(range(step * each, (step + 1) * each))
        updates = tuple((index, results[output]) for index, output in steps["fed_back"])
        calls.append(asdict(Call(data["entry"], tuple(arguments), results, updates)))
    named = re.search(r'^(?:builtin\.)?module @(?:"([^"]*)"|([\w$.]+))', program, re.MULTILINE)
    module = (named[1] or named[2]) if named else Bundle.module
    return {"inputs": inputs, "input_stems": stems, "calls": calls, "module": module}


def _expected_path(directory: Path, index: int, name: str) -> Path:
    return directory / f"output_{index}_{name}.npy"
