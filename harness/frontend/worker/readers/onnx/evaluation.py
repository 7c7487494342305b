"""Evaluates ONNX nodes on tensors: one by one, or a graph of them."""

import contextlib
import itertools
import math
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import RuntimeContextError
from onnx.reference.ops import load_op

from harness.frontend.worker.readers import foreign
from harness.frontend.worker.readers.errors import Undecided, Unreadable, unreadable_at
from harness.frontend.worker.readers.interpreter import MAX_ELEMENTS
from harness.frontend.worker.readers.onnx import direct, protos
from harness.frontend.worker.readers.onnx.kernels import Kernel
from harness.frontend.worker.readers.onnx.kins import kin_of
from harness.frontend.worker.readers.onnx.protos import Graph, Node
from harness.frontend.worker.user_code import current_place, override_origin

STANDARD_DOMAINS = ("", "ai.onnx")
_RANDOM = ("Bernoulli", "Multinomial", "Random")
_BATCH_NORM_WITH_A_MODE = 14


@dataclass(frozen=True)
class Scope:
    """What the nodes of a graph can see."""

    opset: int
    values: ChainMap[str, Any] = field(default_factory=ChainMap)
    attributes: Mapping[str, Any] = field(default_factory=dict)  # of the enclosing function's call
    names_nodes: bool = False  # in messages. Those of an operation's own definition are not named.

    def run(self, graph: Graph, arguments: Sequence[Any]) -> list[Any]:
        own = graph.constants | dict(itertools.zip_longest(graph.inputs, arguments))
        inner = replace(self, values=self.values.new_child(own))
        for position, node in enumerate(graph.nodes):
            with contextlib.ExitStack() as stack:
                if self.names_nodes:
                    stack.enter_context(unreadable_at(f"onnx.{node.proto.op_type}"))
                    stack.enter_context(
                        override_origin([], node.proto.name or node.proto.output[0])
                    )
                own.update(zip(node.proto.output, inner._results_of(node), strict=True))
            for name in node.reads:  # a model's activations do not all fit in memory
                if graph.last_uses[name] == position:
                    own.pop(name, None)
        return [inner.values[name] for name in graph.outputs]

    def _results_of(self, node: Node) -> list[Any]:
        proto, outer = node.proto, self.attributes
        attributes = {key: outer[name] for key, name in node.references.items() if name in outer}
        for key, value in node.attributes.items():
            attributes[key] = partial(self.run, value) if isinstance(value, Graph) else value
        operands = [self.values[name] if name else None for name in proto.input]
        if proto.domain not in STANDARD_DOMAINS:
            raise Unreadable(f"operations of the domain {proto.domain} are not read")
        return evaluate(proto.op_type, attributes, operands, [*map(bool, proto.output)], self.opset)


def opset_of(proto: onnx.ModelProto | onnx.FunctionProto) -> int:
    return max((o.version for o in proto.opset_import if o.domain in STANDARD_DOMAINS), default=1)


def evaluate(
    name: str, given: Mapping[str, Any], operands: list[Any], wanted: Sequence[bool], opset: int
) -> list[Any]:
    """Returns a result for each of `wanted`. One that is not wanted may be None.

    Among the attributes in `given`, a tensor is a `Tensor`, and a graph is a `direct.Body`.
    """
    if not onnx.defs.has(name, opset):
        raise Unreadable(f"onnx {onnx.__version__} has no such operation in opset {opset}")
    if name == "BatchNormalization" and opset < _BATCH_NORM_WITH_A_MODE:
        if any(wanted[1:]) or not given.get("spatial", 1):
            raise Unreadable("this form of it is not supported")
        # onnx.reference takes the older forms for training.
        opset, given = _BATCH_NORM_WITH_A_MODE + 1, {k: given[k] for k in given if k == "epsilon"}
    schema = onnx.defs.get_schema(name, opset)
    if unknown := sorted(set(given).difference(schema.attributes)):
        raise Unreadable(f"it has no attribute '{unknown[0]}' in opset {opset}")
    defaults = {key: each.default_value for key, each in schema.attributes.items()}
    attributes = {key: protos.value_of(v) for key, v in defaults.items() if v.type} | dict(given)
    if name.startswith(_RANDOM) or (name == "Dropout" and _drops(*operands)):
        raise Undecided(f"{current_place(f'onnx.{name}')} draws random numbers")

    results = direct.evaluate(name, attributes, operands)
    if results is None:
        node = protos.node_of(schema, given, operands, wanted)
        by = _by_kernel if _has_kernel(name, opset) else _by_definition
        results = by(schema, node, attributes, operands, opset)
    if any(wanted[len(results) :]):
        raise Unreadable(f"it has {len(wanted)} results, but reading it gave {len(results)}")
    return [*results, *[None] * len(wanted)][: len(wanted)]


def _drops(_data: Any, ratio: Any = None, training: Any = None) -> bool:
    return training is not None and bool(training) and (ratio is None or bool(ratio))


@cache
def _has_kernel(name: str, opset: int) -> bool:
    try:
        return isinstance(load_op("", name, opset, evaluator_cls=ReferenceEvaluator), type)
    except RuntimeContextError:
        return False


def _by_kernel(
    schema: Any, node: onnx.NodeProto, attributes: Any, operands: list[Any], opset: int
) -> list[Any]:
    types = protos.result_types(schema, node, operands, opset)
    if any(math.prod(d.dim_value for d in each.shape.dim) > MAX_ELEMENTS for each in types):
        raise Unreadable(f"its result is over the limit of {MAX_ELEMENTS:,} elements")
    dtypes = [protos.dtype_of(each.elem_type) for each in types]
    kin = kin_of(node.op_type, attributes, operands)
    kernel = Kernel(node, opset, is_step=kin.name == "round")
    made = iter(foreign.apply(f"onnx.{node.op_type}", kin, kernel, operands, dtypes))
    return [next(made) if key else None for key in node.output]


def _by_definition(
    schema: Any, node: onnx.NodeProto, attributes: Any, operands: list[Any], opset: int
) -> list[Any]:
    """Evaluates an operation that ONNX defines as a function of others."""
    if schema.has_context_dependent_function:
        types = [protos.type_of(tensor).SerializeToString() for tensor in operands]
        body = schema.get_context_dependent_function(node.SerializeToString(), types)
        function = onnx.FunctionProto.FromString(body)
    else:
        function = schema.function_body
    return Scope(opset_of(function), attributes=attributes).run(Graph(function), operands)
