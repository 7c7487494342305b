"""Computes one StableHLO operation with the reference interpreter, in a lane's types."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from iree.compiler import ir
from jaxlib.mlir import ir as jax_ir
from jaxlib.mlir._mlir_libs import _jax_mlir_ext
from jaxlib.mlir.dialects import stablehlo

from harness.core.expected import Array
from harness.core.number_types import mlir_name
from harness.frontend.worker.readers import foreign
from harness.frontend.worker.readers.errors import Unreadable
from harness.frontend.worker.readers.interpreter import Frame, operations_in
from harness.frontend.worker.readers.stablehlo.kins import INTERPRETED
from harness.frontend.worker.readers.types import dims_of

_FLOAT = re.compile(r"(?<=[<x])(?:bf16|f16|f32|f64)(?=>)")
_IN_REGIONS = INTERPRETED | {"broadcast_in_dim", "convert", "reshape", "return", "transpose"}


class Kernel:
    """An operation as a function of its operands, and then of the `captured` values.

    Those are the constants in its regions, and what the regions use from outside.
    """

    def __init__(self, op: ir.Operation, frame: Frame, combiner: str | None = None) -> None:
        """`combiner` replaces the operation's region, and lets it take data of any type."""
        self.captured: list[Any] = []
        self._frame, self._combiner, self._name = frame, combiner, op.name
        self._count, self._attributes = len(op.operands), _attributes(op)
        self._shapes = [dims_of(result.type) or () for result in op.results]
        self._names: dict[ir.Value, str] = {}
        self._regions = "" if combiner else self._regions_of(op)
        self._modules: dict[str, Any] = {}
        self._context = _new_context()  # of its own, since a context keeps every tensor
        foreign.sources_used.add("kernels from StableHLO's reference interpreter")

    def __call__(self, operands: list[Any], types: list["np.dtype[Any]"]) -> Sequence[Array]:
        text = self._function(operands, types)
        with self._context, jax_ir.Location.unknown():
            if text not in self._modules:
                self._modules[text] = jax_ir.Module.parse(text)
            results = stablehlo.eval_module(self._modules[text], list(map(_attribute, operands)))
            return [np.array(jax_ir.DenseElementsAttr(result)) for result in results]

    def _function(self, operands: list[Any], types: list["np.dtype[Any]"]) -> str:
        arguments = [_type(array.shape, array.dtype) for array in operands]
        results = ", ".join(_type(*pair) for pair in zip(self._shapes, types, strict=True))
        is_double = np.float64 in (*types, *(array.dtype for array in operands))
        regions = _FLOAT.sub("f64" if is_double else "f32", self._regions)
        if self._combiner:
            regions = _combining(self._combiner, _type((), types[0]))
        declared = ", ".join(f"%a{n}: {each}" for n, each in enumerate(arguments))
        used = ", ".join(f"%a{n}" for n in range(self._count))
        made = ", ".join(f"%r{n}" for n in range(len(types)))
        return f"""func.func @main({declared}) -> ({results}) {{
            {made} = "{self._name}"({used}) {regions} {self._attributes}
                : ({", ".join(arguments[: self._count])}) -> ({results})
            return {made} : {results}
        }}"""

    def _regions_of(self, op: ir.Operation) -> str:
        regions = []
        for block in (region.blocks[0] for region in op.regions):
            arguments = ", ".join(f"{self._defined(each)}: {each.type}" for each in block.arguments)
            body = "\n".join(map(self._inner, operations_in(block)))
            regions.append(f"{{ ^entry({arguments}):\n{body} }}")
        return f"({', '.join(regions)})" if regions else ""

    def _inner(self, op: ir.Operation) -> str:
        if op.name in ("stablehlo.constant", "arith.constant"):
            self._capture(op.results[0], self._frame.constant(op.attributes["value"]))
            return ""
        if op.name.removeprefix("stablehlo.") not in _IN_REGIONS:
            raise Unreadable(f"its region holds {op.name}")
        for value in op.operands:
            if value not in self._names:
                self._capture(value, self._frame.value(value))
        used = ", ".join(self._names[value] for value in op.operands)
        given, results = (", ".join(str(v.type) for v in own) for own in (op.operands, op.results))
        call = f'"{op.name}"({used}) {self._regions_of(op)} {_attributes(op)}'
        made = ", ".join(map(self._defined, op.results))
        return f"{made}{' = ' * bool(made)}{call} : ({given}) -> ({results})"

    def _defined(self, value: ir.Value) -> str:
        return self._names.setdefault(value, f"%v{len(self._names)}")

    def _capture(self, value: ir.Value, tensor: Any) -> None:
        self._names[value] = f"%a{self._count + len(self.captured)}"
        self.captured.append(tensor)


def _attributes(op: ir.Operation) -> str:
    named = (op.attributes[index] for index in range(len(op.attributes)))
    # A dotted name belongs to another dialect, and does not change the result.
    return "{" + ", ".join(f"{a.name} = {a.attr}" for a in named if "." not in a.name) + "}"


def _combining(combiner: str, scalar: str) -> str:
    body = "" if combiner == "second" else f"%z = stablehlo.{combiner} %x, %y : {scalar}"
    returned = f"stablehlo.return {'%z' if body else '%y'} : {scalar}"
    return f"({{ ^entry(%x: {scalar}, %y: {scalar}):\n{body}\n{returned} }})"


def _type(shape: Sequence[int | None], dtype: "np.dtype[Any]") -> str:
    return f"tensor<{''.join(f'{size}x' for size in shape)}{mlir_name(dtype.name)}>"


def _attribute(array: Array) -> Any:
    own = jax_ir.Type.parse(_type(array.shape, array.dtype))
    elements: Any = np.ascontiguousarray(array)
    return jax_ir.DenseElementsAttr.get(elements, type=own)


def _new_context() -> Any:
    registry = jax_ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)
    context = jax_ir.Context()
    context.enable_multithreading(False)
    context.append_dialect_registry(registry)
    stablehlo.register_dialect(context)
    return context
