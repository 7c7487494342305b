"""Saves an exported graph, and builds cases from subsets of its nodes for bisection."""

import json
import operator
import pickle
import re
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from harness.core.errors import CellError
from harness.core.graph import NODE_MARK, NODES_FILE, NUMBERED_FILE, Node, Part, only_moves
from harness.core.status import Status
from harness.frontend.declare import dynamic
from harness.frontend.worker import export
from harness.frontend.worker.dtypes import widened
from harness.frontend.worker.loading import LoadedCase
from harness.frontend.worker.lockstep import YardstickMode
from harness.frontend.worker.program import Program

_STEPS_FILE = "steps.pt"


@dataclass(frozen=True)
class ResultOf:
    """A reference to the result of step `of`, in another step's arguments."""

    of: str


@dataclass(frozen=True)
class Step:
    target: Any  # an ATen operation by name, since those cannot be pickled, or a Python function
    args: Any
    kwargs: Any
    is_node: bool  # False for getitem and size computations

    @property
    def operation(self) -> Any:
        if not isinstance(self.target, str):
            return self.target
        # A part's inputs may have different strides than in the full graph, which can break a view.
        name = re.sub(r"^aten\.(_unsafe_)?view\.default", "aten.reshape.default", self.target)
        return reduce(getattr, name.split("."), torch.ops)

    def call(self, args: Any, kwargs: Any) -> Any:
        return self.operation(*args, **kwargs)


@dataclass(frozen=True)
class Saved:
    steps: dict[str, Step]
    inputs: dict[str, Tensor]
    weights: dict[str, Tensor]
    dynamic_dims: dict[str, list[int]]
    updates: dict[str, str]  # for each updated input, the step that gives its new value
    returned: tuple[str, ...]  # the steps whose results the program itself returns

    @classmethod
    def load(cls, directory: Path) -> "Saved":
        saved: Saved = torch.load(directory / _STEPS_FILE, weights_only=False)
        return saved


def save(program: Program, exported: ExportedProgram, directory: Path) -> None:
    steps, dynamic_dims = {}, {}
    nodes: list[dict[str, Any]] = []
    for node in exported.graph.nodes:
        if node.op == "get_attr":
            raise CellError(Status.UNSUPPORTED, "a graph with subgraphs cannot be cut into parts")
        if isinstance(value := node.meta.get("val"), Tensor):
            sizes = enumerate(value.shape)
            dynamic_dims[node.name] = [dim for dim, n in sizes if not isinstance(n, int)]
        if node.op == "call_function":
            is_aten = isinstance(node.target, torch._ops.OpOverload)
            args, kwargs = fx.map_arg((node.args, node.kwargs), _as_result)
            target = str(node.target) if is_aten else node.target
            steps[node.name] = Step(target, args, dict(kwargs), _is_node(node))
            if _is_node(node):
                mark = f'File "{NODE_MARK}", line {len(nodes)}, in -\n'
                node.meta["stack_trace"] = mark + node.meta["stack_trace"]
                nodes.append(vars(_describe(node, program)))
    inputs, weights = placeholders(program, exported)
    names = dict(zip(program.arguments, inputs, strict=True))
    outputs = tuple(map(str, exported.graph_signature.user_outputs))
    returned, new_values = outputs[: program.returned_count], outputs[program.returned_count :]
    updates = {names[s]: new for s, new in zip(program.updated, new_values, strict=False)}
    saved = Saved(steps, inputs, weights, dynamic_dims, updates, returned)
    # torch's default protocol cannot store an argument such as torch.contiguous_format.
    torch.save(saved, directory / _STEPS_FILE, pickle_protocol=pickle.HIGHEST_PROTOCOL)
    (directory / NODES_FILE).write_text(json.dumps(nodes), "utf-8")
    (directory / NUMBERED_FILE).write_text(export.to_mlir(program, exported), "utf-8")


def placeholders(
    program: Program, exported: ExportedProgram
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Returns the inputs and the weights, each keyed by placeholder name."""
    signature = exported.graph_signature
    inputs = dict(zip(signature.user_inputs, (s.stored for s in program.arguments), strict=True))
    held = {**exported.state_dict, **exported.constants}
    named = {**signature.inputs_to_buffers, **signature.inputs_to_lifted_tensor_constants}
    return inputs, {name: held[key] for name, key in named.items()}


def _as_result(node: fx.Node) -> Any:
    return ResultOf(node.name)


def _tensors(node: fx.Node) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(node.meta.get("val")) if isinstance(leaf, Tensor)]


def _is_node(node: fx.Node) -> bool:
    is_pick = node.target is operator.getitem
    return node.op == "call_function" and not is_pick and bool(_tensors(node))


def _describe(node: fx.Node, program: Program) -> Node:
    def producers(reader: fx.Node) -> list[str]:
        picks = [n for n in reader.all_input_nodes if n.target is operator.getitem]
        direct = [n.name for n in reader.all_input_nodes if _is_node(n)]
        return [*direct, *(name for pick in picks for name in producers(pick))]

    file, line = export.lines_of(node, program.case)[-1]
    tensors = [tensor for n in [node, *node.all_input_nodes] for tensor in _tensors(n)]
    return Node(
        name=node.name,
        op=str(node.target),
        module=export.module_of(node),
        source=f"{file}:{line}",
        reads=producers(node),
        results=len(_tensors(node)),
        size=sum(int(tensor.numel()) for tensor in tensors),
        is_output=node.name in producers(node.graph.output_node()),
        only_moves=only_moves(str(node.target)),
    )


def case_of_part(directory: Path, part: Part) -> LoadedCase:
    saved = Saved.load(directory)
    correct = correct_values(saved, set(part.nodes))
    # A first evaluation finds out which values the part takes from outside.
    taken: dict[str, Any] = {}
    with YardstickMode():
        _evaluate(saved, part, lambda name: taken.setdefault(name, correct[name]))
    types = {name: correct[name].dtype for name in part.nodes if isinstance(correct[name], Tensor)}
    constants = {name: value for name, value in taken.items() if name in saved.weights}
    inputs = {name: value.clone() for name, value in taken.items() if name not in constants}
    for name, tensor in inputs.items():
        if dims := [dim for dim in saved.dynamic_dims.get(name, ()) if tensor.shape[dim] > 1]:
            dynamic(tensor, *dims)

    def program(*tensors: Tensor) -> list[Any]:
        given = {**constants, **dict(zip(inputs, tensors, strict=True))}
        return _evaluate(saved, part, given.__getitem__, types)

    return LoadedCase(program, tuple(inputs.values()), None, directory / "part", ("part", 0))


def correct_values(saved: Saved, needed: set[str]) -> dict[str, Any]:
    values: dict[str, Any] = {**saved.inputs, **saved.weights}
    with torch.no_grad(), YardstickMode():
        for name, step in saved.steps.items():
            if not needed:
                break
            arguments = tree_map_only(ResultOf, lambda r: values[r.of], (step.args, step.kwargs))
            values[name] = step.call(*arguments)
            needed.discard(name)
    return values


def _evaluate(
    saved: Saved, part: Part, given: Any, types: dict[str, torch.dtype] | None = None
) -> list[Any]:
    """Runs a part. Widened results are cast back to `types`, except for widened consumers."""
    results: dict[str, Any] = {}
    wide: dict[str, Tensor] = {}
    widening = set(part.widened).intersection(types or ())

    def value(name: str) -> Any:
        step = saved.steps.get(name)
        if name in results and not part.isolated:
            return results[name]
        if step is None or step.is_node:
            return given(name)
        if step.target is operator.getitem and (part.isolated or step.args[0].of not in results):
            return given(name)
        return step.call(*tree_map_only(ResultOf, lambda r: value(r.of), (step.args, step.kwargs)))

    def widest(result: ResultOf) -> Any:
        return wide[result.of] if result.of in wide else value(result.of)

    for name in part.nodes:
        step = saved.steps[name]
        arguments = (step.args, step.kwargs)
        if types and name in widening:
            wide[name] = step.call(*tree_map(widened, tree_map_only(ResultOf, widest, arguments)))
            results[name] = wide[name].to(types[name])
        else:
            results[name] = step.call(*tree_map_only(ResultOf, lambda r: value(r.of), arguments))
    return [results[name] for name in part.outputs]
