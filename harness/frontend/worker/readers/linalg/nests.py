"""A structured operation as a nest of loops around a region of scalar operations."""

from collections.abc import Mapping, Sequence
from typing import Any

from iree.compiler import ir

from harness.frontend.worker.readers.interpreter import Frame, nested_in, operations_in
from harness.frontend.worker.readers.linalg.affine import Map, loops_of
from harness.frontend.worker.readers.linalg.spaces import Space, positions, read, space_of
from harness.frontend.worker.readers.linalg.values import number


def yielded_by(block: ir.Block) -> list[ir.Value]:
    return list(operations_in(block)[-1].operands)


def definitions_in(block: ir.Block) -> dict[ir.Value, ir.Operation]:
    return {result: op for op in operations_in(block) for result in op.results}


class Nest:
    """The region's *sources* are its arguments, and the loops' variables."""

    def __init__(self, op: ir.Operation, maps: list[Map], operands: list[Any], frame: Frame):
        self.frame, self.block = frame, op.regions[0].blocks[0]
        self.space = space_of(maps, operands)
        self.definitions, self.yielded = definitions_in(self.block), yielded_by(self.block)
        arguments, inputs = list(self.block.arguments), len(operands) - len(self.yielded)
        self.maps: dict[ir.Value, Map] = dict(zip(arguments, maps, strict=False))
        self.operands: dict[ir.Value, Any] = dict(zip(arguments, operands, strict=False))
        # What each output holds so far. linalg.map's region may have no argument for it.
        self.carried: list[ir.Value] = arguments[inputs:]
        self.kept = [loops_of(indices) for indices in maps[inputs:]]
        variables = (inner for inner in nested_in(op) if inner.name == "linalg.index")
        self._variables = {each.result: number(each, "dim") for each in variables}
        self._sources = {value: frozenset([value]) for value in (*arguments, *self._variables)}
        for inner in operations_in(self.block):
            used = [value for each in nested_in(inner) for value in (*each.operands, *each.results)]
            self._sources |= dict.fromkeys(inner.results, self.sources(*used))

    def sources(self, *values: ir.Value) -> frozenset[ir.Value]:
        return frozenset().union(*(self._sources.get(value, ()) for value in values))

    def is_carried(self, value: ir.Value) -> bool:
        """Returns whether it depends on what an output holds so far."""
        return not self.sources(value).isdisjoint(self.carried)

    def loops(self, *values: ir.Value) -> frozenset[int]:
        """Returns the loops that change any of the values."""
        sources = self.sources(*values)
        variables = {self._variables[each] for each in sources if each in self._variables}
        return loops_of([i for each in sources for i in self.maps.get(each, ())]) | variables

    def reduced(self, output: int, space: Space) -> list[int]:
        """Returns the loops along which several points go into one element of the output."""
        return [n for n, own in enumerate(space) if n not in self.kept[output] and len(own) > 1]

    def values(
        self, wanted: Sequence[ir.Value], space: Space, given: Mapping[ir.Value, Any]
    ) -> list[Any]:
        """Evaluates the values at all points. Those in `given` are not read or computed."""
        known = dict(given)
        for source in self.sources(*wanted) - known.keys():
            if source in self._variables:
                known[source] = positions(space)[self._variables[source]]
            else:
                known[source] = read(self.operands[source], self.maps[source], space)
        return self.frame.compute(self.block, known, wanted)
