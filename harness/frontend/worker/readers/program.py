"""Turns a bundle's MLIR and inputs into a case, like one that a case file returns."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from iree.compiler import ir
from torch import Tensor

from harness.core.bundle import Bundle
from harness.core.calls import Call
from harness.core.expected import Array
from harness.core.mlir_text import narrow_type_in, without_locations
from harness.core.mlir_types import parse_type
from harness.frontend.worker.loading import LoadedCase
from harness.frontend.worker.readers.dialects import HANDLERS
from harness.frontend.worker.readers.errors import Unreadable
from harness.frontend.worker.readers.interpreter import Interpreter
from harness.frontend.worker.readers.types import dtype_of

# PyTorch does little with these, so they enter and leave a program as signed integers.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def case_of(bundle: Bundle, name: str, lowered: Path | None = None) -> LoadedCase:
    """Reads the bundle's program, or else `lowered`, which is that program at a later phase.

    Operations are located in the file `name`. Those of `lowered` keep the lines that they state.
    """
    text = (lowered or bundle.program).read_text("utf-8")
    text = text if lowered else without_locations(text)
    archives = [(scope, str(bundle.directory / file)) for scope, file in bundle.parameters]
    function = _Calls(Interpreter(text, name, HANDLERS, archives), bundle.sequence)
    narrow = narrow_type_in(text)
    return LoadedCase(
        function,
        tuple(from_numpy(bundle.input(n)) for n in range(len(bundle.inputs))),
        None,
        Path(name),
        (name, 1),
        written_in=getattr(torch, narrow.name) if narrow else None,
    )


def case_of_model(bundle: Bundle, name: str, path: Path) -> LoadedCase:
    """Reads the ONNX model that the bundle's program was imported from."""
    from harness.frontend.worker.readers.onnx.model import Model

    model = Model(path)

    def function(*inputs: Tensor) -> list[Tensor]:
        return [_result(value, "tensor") for value in model(*inputs)]

    inputs = tuple(from_numpy(bundle.input(n)) for n in range(len(bundle.inputs)))
    return LoadedCase(function, inputs, None, Path(name), (name, 1))


def from_numpy(array: Array) -> Tensor:
    dtype = getattr(torch, array.dtype.name)
    bits = np.array(array).view(f"int{8 * array.itemsize}")
    # A clone, since PyTorch cannot resize what numpy owns.
    return torch.from_numpy(bits).view(_SIGNED.get(dtype, dtype)).clone()


class _Calls:
    """Makes a bundle's calls on one module, and returns all their outputs, as the runtime does."""

    # Without a __dict__, what the interpreter keeps is not taken for the program's state.
    __slots__ = ("_calls", "_interpreter")

    def __init__(self, interpreter: Interpreter, calls: Sequence[Call]) -> None:
        self._interpreter, self._calls = interpreter, calls

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        current, outputs = dict(enumerate(inputs)), {}
        with self._interpreter.loaded() as frame:
            for call in self._calls:
                types = self._interpreter.function(call.function).attributes["function_type"].value
                current |= {given: current[given].clone() for given, _ in call.overwritten}
                typed = zip(call.arguments, types.inputs, strict=True)
                arguments = {given: _argument(current[given], own) for given, own in typed}
                results = frame.call(call.function, [arguments[n] for n in call.arguments])
                for index, value, own in zip(call.results, results, types.results, strict=True):
                    outputs[index] = _result(value, own)
                for given, index in call.updates:
                    if index not in outputs:
                        outputs[index] = arguments[given].to(inputs[given].dtype)
                    current[given] = outputs[index]
        return [outputs[index] for index in sorted(outputs)]


def _argument(tensor: Tensor, mlir_type: ir.Type) -> Any:
    slot = parse_type(str(mlir_type))
    if not slot.is_tensor and (slot.text == "index" or slot.text.startswith("!torch.")):
        return tensor.item()
    is_retyped = slot.element and not tensor.is_floating_point()
    return tensor.to(dtype_of(mlir_type)) if is_retyped else tensor


def _result(value: Any, mlir_type: ir.Type) -> Tensor:
    if isinstance(value, int | float):
        value = torch.full((), value, dtype=dtype_of(mlir_type))
    if not isinstance(value, Tensor):
        raise Unreadable(f"the result of type {mlir_type} is not a tensor or a number")
    return value.to(_SIGNED[value.dtype]) if value.dtype in _SIGNED else value
