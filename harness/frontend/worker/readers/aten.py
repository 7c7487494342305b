"""ATen's operations in the torch dialect, which has them by the same names and schemas."""

import re
from functools import cache
from typing import Any

import torch
from iree.compiler import ir
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_map_only

from harness.core.mlir_types import parse_type
from harness.frontend.worker.readers.errors import Unreadable
from harness.frontend.worker.readers.interpreter import Frame, Handler, name_of
from harness.frontend.worker.readers.types import dtype_of

# The dialect passes these as integers, in the order of c10's enumerations.
SCALAR_TYPES = {
    **dict(enumerate([torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64])),
    **dict(enumerate([torch.float16, torch.float32, torch.float64], 5)),
    **dict(enumerate([torch.complex32, torch.complex64, torch.complex128, torch.bool], 8)),
    15: torch.bfloat16,
    **dict(enumerate([torch.float8_e5m2, torch.float8_e4m3fn], 23)),
    **dict(enumerate([torch.float8_e5m2fnuz, torch.float8_e4m3fnuz], 25)),
}
_ENUMERATIONS: dict[str, dict[int, Any]] = {
    "ScalarType": SCALAR_TYPES,
    "Layout": {0: torch.strided},
    "MemoryFormat": dict(
        enumerate(
            [
                torch.contiguous_format,
                torch.preserve_format,
                torch.channels_last,
                torch.channels_last_3d,
            ]
        )
    ),
}
# A tensor of the dialect has no strides, so no view of it can fail.
_RENAMED = {"aten.view": "aten.reshape", "aten._unsafe_view": "aten.reshape"}


@cache
def _operator(name: str) -> OpOverload:
    name = name.removeprefix("torch.").removesuffix("_hacked_twin").removesuffix(".hacked_twin")
    namespace, packet, *overload = _RENAMED.get(name, name).split(".", 2)
    try:
        found = getattr(getattr(getattr(torch.ops, namespace), packet), *overload or ["default"])
    except AttributeError:
        found = None
    if not isinstance(found, OpOverload):
        raise Unreadable(f"PyTorch {torch.__version__} has no such operation")
    if not _only_computes(found):
        raise Unreadable("it may do more than compute, such as touch a file")
    return found


def _only_computes(operator: OpOverload) -> bool:
    """Whether it gives a value, and takes text only as an option for the tensors that it reads."""
    schema = operator._schema
    types = [str(each.type) for each in schema.arguments if not each.is_out]
    takes_text = any(re.search(r"\b(str|Any|Storage)\b", text) for text in types)
    gives_tensors = any("Tensor" in str(each.type) for each in schema.returns)
    is_of_tensors = gives_tensors and any("Tensor" in text for text in types)
    return bool(schema.returns) and (is_of_tensors or not takes_text)


def _converted(argument: torch.Argument, value: Any, mlir_type: ir.Type) -> Any:
    kind = str(argument.real_type).removeprefix("Optional[").removesuffix("]")
    if value is None or argument.name == "pin_memory":
        return value and False
    if kind in _ENUMERATIONS:
        if value not in _ENUMERATIONS[kind]:
            raise Unreadable(f"{value} is not a {kind} that can be read")
        return _ENUMERATIONS[kind][value]
    if kind == "Device":
        return torch.device("cpu")
    is_written = argument.alias_info is not None and argument.alias_info.is_write
    if is_written and not str(mlir_type).startswith("!torch.tensor"):  # a value never changes
        return tree_map_only(Tensor, torch.clone, value)
    return value


def _call(operator: OpOverload, values: list[Any]) -> list[Any]:
    given = list(zip(operator._schema.arguments, values, strict=False))
    result = operator(
        *(value for argument, value in given if not argument.kwarg_only),
        **{argument.name: value for argument, value in given if argument.kwarg_only},
    )
    return [result] if len(operator._schema.returns) == 1 else list(result)


def _aten(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    operator = _operator(name_of(op))
    arguments = operator._schema.arguments
    if len(operands) > len(arguments):
        raise Unreadable(f"it has more operands than {operator._schema}")
    typed = zip(arguments, operands, (operand.type for operand in op.operands), strict=False)
    values = [_converted(*each) for each in typed]
    results = _call(operator, values)
    types = [str(result.type) for result in op.results]
    if isinstance(results[0], list | tuple) and not types[0].startswith("!torch.list"):
        results = list(results[0])
    declared = [_as_declared(*pair) for pair in zip(results, types, strict=True)]
    if len(results) == 1 and declared[0] is not results[0]:
        own, wanted = results[0].dtype, declared[0].dtype
        if wanted.itemsize > own.itemsize:  # such as a product of f16 that is summed in f32
            wide = tree_map_only(Tensor, lambda t: t.to(wanted) if t.dtype == own else t, values)
            return [_as_declared(_call(operator, wide)[0], types[0])]
    return declared


def _as_declared(value: Any, mlir_type: str) -> Any:
    """Casts a result to the file's type, which for some operations is not PyTorch's choice."""
    if not isinstance(value, Tensor) or parse_type(mlir_type).element is None:
        return value
    dtype = dtype_of(mlir_type)
    if dtype.is_floating_point != value.is_floating_point():
        raise Unreadable(f"it is declared {mlir_type}, but PyTorch gives {value.dtype}")
    return value if dtype == value.dtype else value.to(dtype)


def _size(_op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    tensor, *dim = operands
    return [tensor.shape[dim[0]] if dim else list(tensor.shape)]


def _item(_op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    return [operands[0][operands[1]]]


HANDLERS: dict[str, Handler] = {
    "torch.aten": _aten,
    "torch.prims": _aten,
    "torch.aten.size": _size,
    "torch.aten.sym_size": _size,
    "torch.aten.__getitem__.t": _item,
    "torch.aten.__is__": lambda _op, operands, _frame: [operands[0] is operands[1]],
    "torch.aten.__isnot__": lambda _op, operands, _frame: [operands[0] is not operands[1]],
}
