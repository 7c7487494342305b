"""Converts between ONNX's messages and PyTorch's tensors, and holds a graph in plain form."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from harness.core.number_types import BY_NAME
from harness.frontend.worker.readers.errors import Unreadable
from harness.frontend.worker.readers.foreign import peek

_DTYPES: dict[int, torch.dtype] = {
    helper.np_dtype_to_tensor_dtype(each.dtype): getattr(torch, name)
    for name, each in BY_NAME.items()
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
_LONGEST_SHAPE = 64


@dataclass(frozen=True)
class Node:
    proto: onnx.NodeProto
    attributes: dict[str, Any]
    references: dict[str, str]  # attributes whose value is an attribute of the enclosing function

    @property
    def reads(self) -> Iterator[str]:
        yield from self.proto.input
        for graph in (value for value in self.attributes.values() if isinstance(value, Graph)):
            yield from (name for node in graph.nodes for name in node.reads)
            yield from graph.outputs


class Graph:
    """A graph or a function. Its tensors are made at once, so they become a program's weights."""

    def __init__(self, proto: onnx.GraphProto | onnx.FunctionProto) -> None:
        self.nodes = [_node(node) for node in proto.node]
        self.constants: dict[str, Tensor] = {}
        if isinstance(proto, onnx.FunctionProto):
            self.inputs, self.outputs = list(proto.input), list(proto.output)
        else:
            self.constants = {each.name: _tensor(each) for each in proto.initializer}
            self.inputs = [each.name for each in proto.input if each.name not in self.constants]
            self.outputs = [each.name for each in proto.output]
        self.last_uses = {name: n for n, node in enumerate(self.nodes) for name in node.reads}
        self.last_uses |= dict.fromkeys(self.outputs, len(self.nodes))


def _node(proto: onnx.NodeProto) -> Node:
    values = {each.name: value_of(each) for each in proto.attribute if not each.ref_attr_name}
    references = {each.name: each.ref_attr_name for each in proto.attribute if each.ref_attr_name}
    return Node(proto, values, references)


def value_of(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.GraphProto):
        return Graph(value)
    return _tensor(value) if isinstance(value, onnx.TensorProto) else value


def _tensor(proto: onnx.TensorProto) -> Tensor:
    dtype = dtype_of(proto.data_type)
    bits = np.array(numpy_helper.to_array(proto)).view(f"int{8 * dtype.itemsize}")
    return torch.from_numpy(bits).view(dtype)


def dtype_of(code: int) -> torch.dtype:
    if code not in _DTYPES:
        raise Unreadable(f"the type {onnx.TensorProto.DataType.Name(code)} is not supported")
    return _DTYPES[code]


def type_of(tensor: Any) -> onnx.TypeProto:
    if tensor is None:
        return onnx.TypeProto()
    if tensor.dtype not in _CODES:
        raise Unreadable(f"the type {tensor.dtype} is not supported")
    return helper.make_tensor_type_proto(_CODES[tensor.dtype], list(tensor.shape))


def result_types(
    schema: onnx.defs.OpSchema, node: onnx.NodeProto, operands: Sequence[Any], opset: int
) -> list[onnx.TypeProto.Tensor]:
    """Returns the type that ONNX's rules give each result that has a name."""
    named = {name: tensor for name, tensor in zip(node.input, operands, strict=True) if name}
    types = {name: type_of(tensor) for name, tensor in named.items()}
    shapes = {
        name: numpy_helper.from_array(peek(tensor))
        for name, tensor in named.items()
        if tensor.dtype == torch.int64 and tensor.numel() <= _LONGEST_SHAPE
    }
    opsets = [helper.make_opsetid("", opset)]
    inferred = onnx.shape_inference.infer_node_outputs(schema, node, types, shapes, None, opsets)
    return [inferred[name].tensor_type for name in node.output if name]


def node_of(
    schema: Any,
    attributes: Mapping[str, Any],
    operands: Sequence[Any],
    wanted: Sequence[bool],
) -> onnx.NodeProto:
    """Returns a node of its own. An operand or an optional result that is left out has no name."""
    optional = [each.option == each.option.Optional for each in schema.outputs]
    omitted = {n for n, (a, b) in enumerate(zip(optional, wanted, strict=False)) if a and not b}
    outputs = [f"y{n}" * (n not in omitted) for n in range(len(wanted))]
    while outputs and not outputs[-1]:
        outputs.pop()
    inputs = [f"x{n}" * (operand is not None) for n, operand in enumerate(operands)]
    node = helper.make_node(schema.name, inputs, outputs)
    for name, value in attributes.items():
        if isinstance(value, Tensor):
            value = helper.make_tensor(
                name, _CODES[value.dtype], value.shape, value.ravel().tolist()
            )
        kind = onnx.AttributeProto.AttributeType.Value(schema.attributes[name].type.name)
        node.attribute.append(helper.make_attribute(name, value, attr_type=kind))
    return node
