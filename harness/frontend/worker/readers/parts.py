"""Lists the operations of a file's function, and cuts parts out of it for bisection.

A part is made of the file's own operations, so it keeps a fault that only their form brings out.
"""

import collections
import json
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from iree.compiler import ir

from harness.core.bundle import Bundle
from harness.core.graph import NODE_MARK, NODES_FILE, NUMBERED_FILE, Node, Part
from harness.core.mlir_text import without_locations
from harness.core.mlir_types import DYNAMIC_SIZE, parse_type
from harness.core.reading import NODE_COMMENT, PART_FILE, PART_VALUES_FILE
from harness.frontend.worker.readers.editing import return_from, run_pass
from harness.frontend.worker.readers.errors import Unreadable
from harness.frontend.worker.readers.interpreter import (
    line_of,
    name_of,
    nested_in,
    operations_in,
    parse,
)

# These compute nothing that could be wrong. A part gets its own copy of those that it needs.
_SUPPORTING = re.compile(
    r"(hal|util|torch_c|ml_program|torch\.(prim\.List\w+|copy))(\..*)?|.*([cC]onstant|literal|empty)"
    r"|linalg\.fill|tensor\.cast|torch\.tensor_static_info_cast"
)
_ONLY_MOVES = re.compile(
    r"view|reshape|t|transpose|permute|(un)?squeeze|expand|(extract_)?slice|select|clone|to"
    r"|(collapse|expand)_shape|broadcast.*|flatten|_to_copy|cast|convert|contiguous",
    re.IGNORECASE,
)
_HOLDS_WEIGHTS = re.compile(r".*([cC]onstant|literal|global[._]load\w*)")
_LEAST_WEIGHTS = 2


class _Function:
    """The bundle's function, with its calls inlined, in a module that may be changed.

    Operations go by their places in `body`, since changing one changes its hash.
    """

    def __init__(self, bundle: Bundle) -> None:
        self.module = parse(without_locations(bundle.program.read_text("utf-8")))
        run_pass(self.module, "inline{default-pipeline=}")
        self.functions = [op for op in operations_in(self.module.body) if op.name.endswith(".func")]
        named = [op for op in self.functions if op.attributes["sym_name"].value == bundle.entry]
        if not named or len(named[0].regions[0].blocks) != 1:
            raise Unreadable("it is not one function without branches")
        self.op, self.block = named[0], named[0].regions[0].blocks[0]
        *self.body, self.terminator = operations_in(self.block)
        self.makers = {result: n for n, op in enumerate(self.body) for result in op.results}
        self.nodes: dict[int, str] = {}
        counts = collections.Counter[str]()
        for place, op in enumerate(self.body):
            if _is_node(op):
                kind = _kind(op)
                self.nodes[place] = f"{kind}_{counts[kind]}" if counts[kind] else kind
                counts[kind] += 1

    def behind(self, ops: Iterable[ir.Operation]) -> tuple[set[int], list[ir.Value]]:
        """Returns the supporting operations and the results of nodes that `ops` need."""
        supporting: set[int] = set()
        taken: dict[ir.Value, None] = {}
        pending = list(ops)
        while pending:
            for value in (v for inner in nested_in(pending.pop()) for v in inner.operands):
                if (maker := self.makers.get(value)) in self.nodes:
                    taken[value] = None
                elif maker is not None and maker not in supporting:
                    supporting.add(maker)
                    pending.append(self.body[maker])
        return supporting, list(taken)

    def read_by(self, ops: Iterable[ir.Operation]) -> list[str]:
        return list(dict.fromkeys(self.nodes[self.makers[v]] for v in self.behind(ops)[1]))

    @property
    def effects(self) -> list[int]:
        """The places of the operations that update an argument or a global."""
        ops = enumerate(self.body)
        return [place for place, op in ops if not len(op.results) and "bind_" not in op.name]

    def text(self, *, with_locations: bool = False) -> str:
        return str(self.module.operation.get_asm(enable_debug_info=with_locations))


def write_graph(job: dict[str, Any], directory: Path) -> None:
    function = _Function(bundle := Bundle.open(Path(job["bundle"])))
    lines = bundle.program.read_text("utf-8").split("\n")
    effects = [function.body[place] for place in function.effects]
    outputs = set(function.read_by([function.terminator, *effects]))
    nodes = []
    for index, (place, name) in enumerate(function.nodes.items()):
        op = function.body[place]
        line = line_of(op) or 1
        in_model = lines[line - 1].partition(NODE_COMMENT)[2]  # a model has names, and no lines
        node = Node(
            name=name,
            op=name_of(op),
            module=in_model,
            source=job["name"] if in_model else f"{job['name']}:{line}",
            reads=function.read_by([op]),
            results=len(op.results),
            size=sum(map(_elements, [*op.operands, *op.results])),
            is_output=name in outputs,
            only_moves=bool(_ONLY_MOVES.fullmatch(_kind(op))),
        )
        nodes.append(vars(node))
        op.location = ir.Location.file(NODE_MARK, index, 0, function.module.context)
    (directory / NODES_FILE).write_text(json.dumps(nodes), "utf-8")
    (directory / NUMBERED_FILE).write_text(function.text(with_locations=True), "utf-8")


def write_part(job: dict[str, Any], directory: Path) -> None:
    """Writes the part as a module, and where each of its arguments comes from."""
    function, part = _Function(Bundle.open(Path(job["bundle"]))), Part(**job["part"])
    block, body = function.block, function.body
    places = {name: place for place, name in function.nodes.items()}
    inside = {places[name] for name in part.nodes}
    results = [result for name in part.outputs for result in body[places[name]].results]
    for place in function.effects if part.in_place else ():
        if set(function.read_by([body[place]])) <= set(part.nodes):
            inside.add(place)
    for name in sorted(part.bypassed, key=places.__getitem__):
        op = body[places[name]]
        alike = [value for value in op.operands if [value.type] == [r.type for r in op.results]]
        # An output must still come from within the part.
        if alike and (op.result not in results or function.makers.get(alike[0]) in inside):
            op.result.replace_all_uses_with(alike[0])
            results = [alike[0] if value == op.result else value for value in results]
            inside.remove(places[name])
    supporting, taken = function.behind(body[place] for place in sorted(inside))
    origins: list[tuple[str | None, int]] = [(None, n) for n in range(len(block.arguments))]
    with function.module.context, ir.Location.unknown():
        for value in taken:
            maker = function.makers[value]
            if part.isolated or maker not in inside:
                origins.append((function.nodes[maker], list(body[maker].results).index(value)))
                value.replace_all_uses_with(block.add_argument(value.type, ir.Location.unknown()))
        for place in sorted(supporting) if part.lifted else ():
            if _holds_weights(body[place]):
                supporting.remove(place)
                origins.append(("", 0))  # no node has that name, so its values are generated
                value = body[place].result
                value.replace_all_uses_with(block.add_argument(value.type, ir.Location.unknown()))
        return_from(function.op, results)
        for place in sorted(set(range(len(body))) - inside - supporting, reverse=True):
            body[place].erase()
        for index in reversed(range(len(origins))):
            if next(iter(block.arguments[index].uses), None) is None:
                block.erase_argument(index)
                del origins[index]
        arguments, returned = ([v.type for v in values] for values in (block.arguments, results))
        return_from(function.op, results)  # again, for the arguments that are left
        if "arg_attrs" in function.op.attributes:
            del function.op.attributes["arg_attrs"]
        for other in function.functions:
            if other != function.op:
                other.attributes["sym_visibility"] = ir.StringAttr.get("private")
        types = {"arguments": list(map(str, arguments)), "results": list(map(str, returned))}
    run_pass(function.module, "symbol-dce")
    (directory / PART_FILE).write_text(function.text(), "utf-8")
    kept = [name_of(body[place]) for place in sorted(inside)]
    values = {"origins": origins, "operations": kept, **types}
    (directory / PART_VALUES_FILE).write_text(json.dumps(values), "utf-8")


def _holds_weights(op: ir.Operation) -> bool:
    if len(op.results) != 1 or not _HOLDS_WEIGHTS.fullmatch(name_of(op)):
        return False
    slot = parse_type(str(op.result.type))
    is_float = slot.is_tensor and not slot.is_mutable and "float" in (slot.dtype or "")
    return is_float and _elements(op.result) >= _LEAST_WEIGHTS


def _is_node(op: ir.Operation) -> bool:
    slots = [parse_type(str(result.type)) for result in op.results]
    gives_values = all(s.is_tensor and s.dtype and not s.is_mutable for s in slots)
    return bool(slots) and gives_values and not _SUPPORTING.fullmatch(name_of(op))


def _kind(op: ir.Operation) -> str:
    """Returns the name without its dialect and overload."""
    words = name_of(op).removeprefix("torch.").split(".")
    return words[min(1, len(words) - 1)]


def _elements(value: ir.Value) -> int:
    dims = parse_type(str(value.type)).dims or ()
    return math.prod(DYNAMIC_SIZE if size is None else size for size in dims)
