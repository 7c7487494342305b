"""Finds the distinct convolutions, matmuls, attentions, scatters and norms of a program."""

import itertools
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves, tree_map

from harness.frontend.worker import export, graph
from harness.frontend.worker.dtypes import widened
from harness.frontend.worker.operations import operation_of
from harness.frontend.worker.program import Program

_FAMILIES = {
    "conv": r"conv(olution|\dd|_transpose\dd)",
    "matmul": r"linear|matmul|einsum|(add)?(b?mm|mv)|baddbmm|_(scaled|int)_mm",
    "attention": r"_?scaled_dot_product.*|_?(safe_|log_)?softmax",
    "scatter": r"(_unsafe_)?index_(put|copy|add)|scatter(_add|_reduce)?",
    "norm": r"_?(native_)?(group|layer|rms|batch|instance)_norm.*",
}
# A hand-written norm, as most RMS norms are, is a small module with a square root and a mean.
_ROOTS, _MEANS, _MOST_STEPS = {"rsqrt", "sqrt"}, {"mean", "var", "var_mean", "sum"}, 24


@dataclass
class Piece:
    """The nodes of one harvested case. Of duplicates, the one with the largest result is kept."""

    family: str
    name: str
    nodes: list[fx.Node]
    operands: dict[fx.Node, Any]  # their inputs, with the values that they have in the model
    weights: set[fx.Node]
    magnitude: float
    places: list[str] = field(default_factory=list)


def pieces_of(program: Program, exported: ExportedProgram) -> list[Piece]:
    inputs, weights = graph.placeholders(program, exported)
    collector = _Collector(exported.graph_module, program, set(weights))
    given = {**inputs, **weights}
    with torch.no_grad():
        collector.run(*(given[node.name] for node in exported.graph.find_nodes(op="placeholder")))
    return list(collector.pieces.values())


def _family_of(node: fx.Node) -> str | None:
    name = operation_of(node)
    return next((f for f, pattern in _FAMILIES.items() if re.fullmatch(pattern, name)), None)


def _groups(calls: list[fx.Node]) -> list[tuple[str, str, list[fx.Node]]]:
    found = [(family, operation_of(n), [n]) for n in calls if (family := _family_of(n))]
    for _, members in itertools.groupby(calls, export.module_of):
        nodes = list(members)
        names = set(map(operation_of, nodes))
        is_small = len(nodes) <= _MOST_STEPS and not any(map(_family_of, nodes))
        if is_small and all(names) and names & _ROOTS and names & _MEANS:
            found.append(("norm", "norm", nodes))
    return found


class _Collector(fx.Interpreter):
    """Collects the pieces. It runs in float32, so that values after an f16 overflow stay valid."""

    def __init__(self, module: fx.GraphModule, program: Program, weights: set[str]) -> None:
        super().__init__(module)
        self.pieces: dict[str, Piece] = {}
        self._case, self._weights = program.case, weights
        groups = _groups([node for node in module.graph.nodes if node.op == "call_function"])
        self._ending_at = {group[2][-1]: group for group in groups}
        self._members = {node for _, _, nodes in groups for node in nodes}
        self._taken: dict[fx.Node, Any] = {}

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        args, kwargs = tree_map(widened, (args, dict(kwargs)))
        return target(*args, **kwargs)

    def run_node(self, node: fx.Node) -> Any:
        if node in self._members:
            self._taken |= {operand: self.env[operand] for operand in node.all_input_nodes}
        result = super().run_node(node)
        if node in self._ending_at:
            self._keep(*self._ending_at[node], result)
            self._taken.clear()
        return result

    def _keep(self, family: str, name: str, nodes: list[fx.Node], result: Any) -> None:
        outside = [o for node in nodes for o in node.all_input_nodes if o not in nodes]
        operands = {operand: self._taken[operand] for operand in outside}
        first = tree_leaves(result)[0]
        magnitude = float(first.float().nan_to_num(0, 0, 0).abs().max()) if first.numel() else 0.0
        weights = {operand for operand in operands if self._is_weight(operand)}
        piece = Piece(family, name.strip("_"), nodes, operands, weights, magnitude)
        key = _identity(piece)
        known = self.pieces.setdefault(key, piece)
        file, line = export.lines_of(nodes[0], self._case)[-1]
        place = f"{export.module_of(nodes[0])} at {Path(file).name}:{line}".removeprefix(" at ")
        if magnitude > known.magnitude:
            self.pieces[key], piece.places = piece, [place, *known.places]
        else:
            known.places.append(place)

    def _is_weight(self, node: fx.Node) -> bool:
        is_cast = operation_of(node) in ("to", "_to_copy", "t")
        return self._is_weight(node.all_input_nodes[0]) if is_cast else node.name in self._weights


def _identity(piece: Piece) -> str:
    def stand_in(node: fx.Node) -> Any:
        if node in piece.nodes:
            return f"step {piece.nodes.index(node)}"
        value = piece.operands[node]
        if not isinstance(value, Tensor):
            return value
        position = list(piece.operands).index(node)
        return f"{position} {tuple(value.shape)} {node.meta['val'].dtype} {node in piece.weights}"

    return repr([(n.target, fx.map_arg((n.args, n.kwargs), stand_in)) for n in piece.nodes])
