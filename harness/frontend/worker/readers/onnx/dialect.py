"""Reads the ONNX dialect, whose operations are `torch.operator "onnx.NAME"`."""

from functools import partial
from typing import Any

from iree.compiler import ir

from harness.core import extras
from harness.frontend.worker.readers.errors import Unreadable
from harness.frontend.worker.readers.interpreter import Frame, Handler, name_of

_ATTRIBUTE = "torch.onnx."
# The importer sorts a node's graphs by name.
_REGIONS = {0: (), 1: ("body",), 2: ("else_branch", "then_branch")}


def _operator(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    if missing := extras.why_missing("onnx"):
        raise Unreadable(missing)
    from harness.frontend.worker.readers.onnx.evaluation import evaluate

    names = (op.attributes[index].name for index in range(len(op.attributes)))
    attributes = {
        name.removeprefix(_ATTRIBUTE): _value(op.attributes[name], frame)
        for name in names
        if name.startswith(_ATTRIBUTE)
    }
    for name, region in zip(_REGIONS[len(op.regions)], op.regions, strict=True):
        attributes[name] = partial(frame.run, region)
    wanted = [str(result.type) != "!torch.none" for result in op.results]
    return evaluate(name_of(op).removeprefix("onnx."), attributes, operands, wanted, _opset(op))


def _value(attribute: ir.Attribute, frame: Frame) -> Any:
    if isinstance(attribute, ir.ArrayAttr):
        return [_value(each, frame) for each in attribute]
    if isinstance(attribute, ir.StringAttr):
        return attribute.value_bytes
    is_number = isinstance(attribute, ir.IntegerAttr | ir.FloatAttr)
    return attribute.value if is_number else frame.constant(attribute)


def _opset(op: ir.Operation | None) -> int:
    """Returns the opset of the enclosing function, unless the operation states its own."""
    while op is not None:
        for name in ("torch.onnx_meta.version", "torch.onnx_meta.opset_version"):
            if name in op.attributes:
                return int(op.attributes[name].value)
        op = op.parent
    raise Unreadable("its function does not state torch.onnx_meta.opset_version")


HANDLERS: dict[str, Handler] = {"onnx": _operator}
