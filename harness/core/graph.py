"""An exported graph as a bisection sees it, and the parts of it that can be made into a bundle."""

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
    reads: list[str]  # the nodes whose results it takes
    results: int  # how many tensors it gives
    size: int  # elements, of its operands and results together
    is_output: bool
    only_moves: bool


@dataclass(frozen=True)
class Part:
    """Some nodes. Whatever they read from the others is an input, with its correct value."""

    nodes: tuple[str, ...]
    outputs: tuple[str, ...]
    isolated: bool = False  # they do not read from each other either
    widened: tuple[str, ...] = ()  # these compute in float32
