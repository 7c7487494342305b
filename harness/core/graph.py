"""The nodes of an exported graph, and the subgraphs that bisection turns into bundles."""

from dataclasses import dataclass

NODES_FILE, NUMBERED_FILE = "nodes.json", "numbered.mlir"
HARVEST_CASES, HARVEST_TENSORS = "harvested.py", "harvested.safetensors"
HARVEST_FAMILIES, HARVEST_FORMAT = "families.json", 1
# In the numbered MLIR, each operation's location is line N of this file, N being its node's index.
NODE_MARK = "node"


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
