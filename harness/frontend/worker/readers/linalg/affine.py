"""Affine maps, and the operations of the `affine` dialect that compute indices."""

import ast
import functools
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from iree.compiler import ir
from torch import Tensor

from harness.frontend.worker.readers.interpreter import Handler
from harness.frontend.worker.readers.linalg.values import mixed, pointwise

# With these, an expression is Python's, with the same precedence. It is parsed, and never run.
_IN_PYTHON = {"floordiv": "//", "mod": "%", "ceildiv": "@"}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.MatMult: lambda a, b: -(-a // b),
}


@dataclass(frozen=True)
class Index:
    """One result of an affine map."""

    text: str

    @functools.cached_property
    def loops(self) -> frozenset[int]:
        return frozenset(map(int, re.findall(r"\bd(\d+)", self.text)))

    @functools.cached_property
    def loop(self) -> int | None:
        """The loop that it is, if it is nothing else."""
        return int(self.text[1:]) if re.fullmatch(r"d\d+", self.text) else None

    def linear(self) -> tuple[dict[int, int], int] | None:
        """Returns the factor of each loop and the constant, if it is the sum of those."""
        if re.search("div|mod|s", self.text):
            return None
        offset = self.at(dict.fromkeys(self.loops, 0))
        steps = {d: self.at({e: int(e == d) for e in self.loops}) - offset for d in self.loops}
        return steps, offset

    def at(self, loops: Any, symbols: Sequence[Any] = ()) -> Any:
        def value(node: Any) -> Any:
            if isinstance(node, ast.BinOp):
                return _OPERATORS[type(node.op)](value(node.left), value(node.right))
            if isinstance(node, ast.UnaryOp):
                return -value(node.operand)
            if isinstance(node, ast.Name):
                return (loops if node.id[0] == "d" else symbols)[int(node.id[1:])]
            return node.value

        return value(self._tree)

    @functools.cached_property
    def _tree(self) -> ast.expr:
        python = re.sub("|".join(_IN_PYTHON), lambda word: _IN_PYTHON[word[0]], self.text)
        return ast.parse(python, mode="eval").body


Map = Sequence[Index]


def map_of(attribute: ir.Attribute) -> Map:
    return [Index(str(result)) for result in attribute.value.results]


def loops_of(indices: Map) -> frozenset[int]:
    return frozenset().union(*(index.loops for index in indices))


def _applying(combine: Callable[[Tensor, Tensor], Tensor]) -> Handler:
    def apply(op: ir.Operation, *values: Tensor) -> Tensor:
        count = op.attributes["map"].value.n_dims
        results = (index.at(values, values[count:]) for index in map_of(op.attributes["map"]))
        return functools.reduce(combine, map(torch.as_tensor, results))

    return pointwise(apply)


def _delinearize(op: ir.Operation, index: Tensor, *dynamic: Tensor) -> list[Tensor]:
    digits = []
    for size in mixed(op, "static_basis", dynamic)[::-1][: len(op.results) - 1]:
        digits.append(index % size)
        index = index // size
    return [index, *reversed(digits)]


def _linearize(op: ir.Operation, *values: Tensor) -> Tensor:
    count = op.attributes["operandSegmentSizes"][0]
    basis, index = mixed(op, "static_basis", values[count:]), values[0]
    for digit, size in zip(values[1:count], basis[len(basis) - count + 1 :], strict=True):
        index = index * size + digit
    return index


HANDLERS: dict[str, Handler] = {
    "affine.apply": _applying(torch.minimum),  # it has one result
    "affine.min": _applying(torch.minimum),
    "affine.max": _applying(torch.maximum),
    "affine.delinearize_index": pointwise(_delinearize),
    "affine.linearize_index": pointwise(_linearize),
}
