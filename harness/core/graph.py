"""The nodes of an exported graph, and the subgraphs that bisection turns into bundles."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

NODES_FILE, NUMBERED_FILE = "nodes.json", "numbered.mlir"
HARVEST_CASES, HARVEST_TENSORS = "harvested.py", "harvested.safetensors"
HARVEST_FAMILIES, HARVEST_FORMAT = "families.json", 1
# In the numbered MLIR, each operation's location is line N of this file, N being its node's index.
NODE_MARK = "node"
# Nodes are batched into one module up to these limits, which compiles much faster than one each.
_MAX_NODES, _MAX_ELEMENTS = 64, 20_000_000
_ONLY_MOVES = re.compile(
    r"_?(unsafe_)?view|reshape|t|transpose|permute|(un)?squeeze|expand|slice|select|clone|alias"
    r"|detach|split.*|chunk|unbind|(un)?flatten|(select|slice)_scatter|_to_copy|to|type_as|contiguous|dropout|m?T|lift_fresh_copy"
)


@dataclass(frozen=True)
class Node:
    name: str
    op: str
    module: str  # as in named_modules()
    source: str
    reads: list[str]  # the nodes that produce its operands
    results: int  # the number of result tensors
    size: int  # total elements in its operands and results
    is_output: bool
    only_moves: bool


@dataclass(frozen=True)
class Part:
    """A subgraph. Operands from outside it become inputs, set to their reference values."""

    nodes: tuple[str, ...]
    outputs: tuple[str, ...]
    isolated: bool = False  # operands from inside the subgraph become inputs too
    widened: tuple[str, ...] = ()  # nodes that compute in float32
    # These three are for a part that is written out as a file.
    bypassed: tuple[str, ...] = ()  # nodes whose readers get an operand of theirs instead
    in_place: bool = False  # arguments are updated, as in the whole program
    lifted: bool = False  # an MLIR file's weights become arguments


def only_moves(operation: str) -> bool:
    """Whether an ATen operation, named as in aten.view.default, computes nothing."""
    return bool(_ONLY_MOVES.fullmatch(operation.split(".")[1]))


def nodes_in(directory: Path) -> list[Node]:
    return [Node(**fields) for fields in json.loads((directory / NODES_FILE).read_text("utf-8"))]


def observing(nodes: list[Node], group: Sequence[Node]) -> Part:
    """Returns the graph up to the end of `group`, with the group's results as its outputs."""
    head = nodes[: nodes.index(group[-1]) + 1]
    return Part(tuple(node.name for node in head), tuple(node.name for node in group))


def groups_of(nodes: Sequence[Node]) -> Iterator[list[Node]]:
    group: list[Node] = []
    for node in nodes:
        is_full = len(group) == _MAX_NODES or sum(n.size for n in [*group, node]) > _MAX_ELEMENTS
        if group and is_full:
            yield group
            group = []
        group.append(node)
    if group:
        yield group
