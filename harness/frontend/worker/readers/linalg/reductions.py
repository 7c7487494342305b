"""Runs a nest's loops, all at once where the region allows it, in pieces that fit in memory."""

import itertools
import re
from typing import Any

import torch
from iree.compiler import ir
from torch import Tensor

from harness.frontend.worker.readers.errors import Unreadable
from harness.frontend.worker.readers.linalg.control_flow import limited
from harness.frontend.worker.readers.linalg.nests import Nest
from harness.frontend.worker.readers.linalg.orders import Extreme
from harness.frontend.worker.readers.linalg.spaces import (
    Space,
    arranged,
    rearranged,
    size_of,
    spread_over,
    with_range,
)
from harness.frontend.worker.readers.linalg.sums import Sum
from harness.frontend.worker.readers.linalg.values import as_tensor, has_any

# A piece has this many points, or as many as the largest operand has elements.
PIECE = 2**22
MAX_POINTS = 2**33  # that are evaluated one by one, which a contraction's are not
_ASSOCIATIVE = re.compile(r"arith\.(addi|mul[fi]|andi|x?ori|(max|min)\w+)")


class Loops:
    def __init__(self, nest: Nest) -> None:
        self._nest, self._outputs = nest, range(len(nest.yielded))
        self._piece = max([PIECE, *(as_tensor(each).numel() for each in nest.operands.values())])
        self._sums = {n: Sum.of(nest, n) for n in self._outputs if nest.reduced(n, nest.space)}
        if (points := self._largest(nest.space)) > max(MAX_POINTS, self._piece):
            raise Unreadable(f"its loops have {points:,} points, and the limit is {MAX_POINTS:,}")

    def run(self, starts: list[Tensor], space: Space) -> list[Tensor]:
        """Returns what each output holds after the points of `space`, given what it held before."""
        kept = self._nest.kept
        if self._largest(space) <= self._piece:
            results = self._at_once(starts, space) or self._in_turn(starts, space)
            return [spread_over(r, space, own) for r, own in zip(results, kept, strict=True)]
        # Only the outermost of the reduced loops can be cut without changing their order.
        shared = [n for n in frozenset.intersection(*kept) if len(space[n]) > 1]
        loop = max(shared, key=lambda n: len(space[n]), default=None)
        loop = next(n for n, own in enumerate(space) if len(own) > 1) if loop is None else loop
        half = len(space[loop]) // 2
        held = [
            list(start.tensor_split([half], loop)) if loop in own else [start, start]
            for start, own in zip(starts, kept, strict=True)
        ]
        first = self.run([each[0] for each in held], with_range(space, loop, space[loop][:half]))
        rest = [h[1] if loop in own else f for h, f, own in zip(held, first, kept, strict=True)]
        second = self.run(rest, with_range(space, loop, space[loop][half:]))
        halves = zip(first, second, kept, strict=True)
        return [torch.cat([a, b], loop) if loop in own else b for a, b, own in halves]

    def _largest(self, space: Space) -> int:
        sums = (self._sums.get(n) for n in self._outputs)
        return max(s.largest(space) if s else size_of(space, range(len(space))) for s in sums)

    def _at_once(self, starts: list[Tensor], space: Space) -> list[Any] | None:
        nest = self._nest
        held = dict(zip(nest.carried, starts, strict=False))
        reducing = [n for n in self._outputs if nest.reduced(n, space)]
        plain = [n for n in self._outputs if n not in reducing]
        if nest.sources(*(nest.yielded[n] for n in plain)) & {nest.carried[n] for n in reducing}:
            return None
        carrying = [n for n in reducing if nest.is_carried(nest.yielded[n])]
        if not all(self._sums[n] or self._combiner(n) for n in carrying):
            extreme = Extreme.of(nest)
            return extreme.combined_with(starts, space) if extreme else None
        results = nest.values([nest.yielded[n] for n in plain], space, held)
        for n in reducing:
            results.insert(n, self._reduced(n, starts[n], space))
        return results

    def _reduced(self, output: int, start: Tensor, space: Space) -> Any:
        nest = self._nest
        if found := self._sums[output]:
            return found.added_to(start, space)
        if combiner := self._combiner(output):
            return self._folded(output, *combiner, start, space)
        # It ignores what the output holds, so the last write stays.
        last = [own if n in nest.kept[output] else own[-1:] for n, own in enumerate(space)]
        return nest.values([nest.yielded[output]], last, {})[0]

    def _combiner(self, output: int) -> tuple[ir.Operation, ir.Value] | None:
        """Returns the associative operation that gives the output, and its other operand."""
        nest = self._nest
        op = nest.definitions.get(nest.yielded[output])
        if op is None or not _ASSOCIATIVE.fullmatch(op.name):
            return None
        terms = [value for value in op.operands if value != nest.carried[output]]
        return (op, terms[0]) if len(terms) == 1 and not nest.is_carried(terms[0]) else None

    def _folded(
        self, output: int, op: ir.Operation, term: ir.Value, start: Tensor, space: Space
    ) -> Tensor:
        nest, kept = self._nest, sorted(self._nest.kept[output])

        def combine(a: Tensor, b: Tensor) -> Any:
            given = {nest.carried[output]: a, term: b}
            return nest.frame.compute(nest.block, given, [op.result])[0]

        reduced = nest.reduced(output, space)
        terms = spread_over(nest.values([term], space, {})[0], space, kept + reduced)
        if re.fullmatch(r"arith\.(max|min)\w+f", op.name) and not has_any(terms.isnan):
            extreme = torch.amax if op.name.startswith("arith.max") else torch.amin
            return as_tensor(combine(start, extreme(terms, reduced, keepdim=True)))
        rows = arranged(terms, [kept, reduced])
        while half := rows.shape[1] // 2:
            left, right, odd = rows.tensor_split([half, 2 * half], 1)
            rows = torch.cat([combine(left, right), odd], 1)
        return as_tensor(combine(start, rearranged(rows, kept, space)))

    def _in_turn(self, starts: list[Tensor], space: Space) -> list[Any]:
        """Goes through the reduced loops in their order, which is right for any region."""
        nest, reduced = self._nest, self._nest.reduced(0, space)
        if len(set(nest.kept)) > 1:
            raise Unreadable("its outputs depend on each other, and are reduced along other loops")
        held: list[Any] = starts
        points = itertools.product(*(space[loop] for loop in reduced))
        for point in limited(points, size_of(space, reduced)):
            own = space
            for loop, position in zip(reduced, point, strict=True):
                own = with_range(own, loop, range(position, position + 1))
            held = nest.values(nest.yielded, own, dict(zip(nest.carried, held, strict=True)))
        return held
