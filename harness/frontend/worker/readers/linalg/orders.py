"""Finds out what a region of comparisons does, by trying it on every order of its operands."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from iree.compiler import ir
from torch import Tensor

from harness.frontend.worker.readers.interpreter import Frame
from harness.frontend.worker.readers.linalg.nests import Nest, definitions_in, yielded_by
from harness.frontend.worker.readers.linalg.spaces import Space, arranged, rearranged, spread_over
from harness.frontend.worker.readers.linalg.values import bits_of, container_of, has_any, untracked

_COMPARING = ("arith.cmp", "arith.select", "arith.max", "arith.min")
_LOGICAL = ("arith.andi", "arith.ori", "arith.xori", "arith.constant")
# The negative one tells a signed order from an unsigned.
_SAMPLES = (-1, 1, 2)
_MOST_KEYS = 4


def _only_compares(block: ir.Block, wanted: Sequence[ir.Value], given: Collection[Any]) -> bool:
    """Returns whether nothing but the order of the `given` values can change those `wanted`."""
    definitions, pending, seen = definitions_in(block), list(wanted), set(given)
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        is_flag = str(value.type) == "i1"
        if (op := definitions.get(value)) is None:  # a flag from outside is the same throughout
            if not is_flag or value in list(block.arguments):
                return False
        elif op.name.startswith(_COMPARING) or (is_flag and op.name in _LOGICAL):
            pending += op.operands
        else:
            return False
    return True


def _pairs(mlir_type: ir.Type) -> Tensor:
    return torch.tensor([*itertools.product(_SAMPLES, repeat=2)], dtype=container_of(mlir_type)).T


def sort_keys(block: ir.Block, frame: Frame) -> list[tuple[int, bool]] | None:
    """Returns the operands that a comparator sorts by, first to last, and whether each descends.

    Returns None if it does something else than that.
    """
    arguments, wanted = list(block.arguments), yielded_by(block)
    pairs = enumerate(zip(arguments[::2], arguments[1::2], strict=True))
    used = {n: pair for n, pair in pairs if any(list(value.uses) for value in pair)}
    if len(used) > _MOST_KEYS or not _only_compares(block, wanted, arguments):
        return None
    if not used or any(bits_of(a.type) < 8 for a, _ in used.values()):
        return None
    with untracked():
        cases = torch.cartesian_prod(*[torch.arange(len(_SAMPLES) ** 2)] * len(used))
        picks = zip(used, cases.reshape(-1, len(used)).T, strict=True)
        samples = {n: _pairs(used[n][0].type)[:, own] for n, own in picks}
        given = {v: s for n in used for v, s in zip(used[n], samples[n], strict=True)}
        (holds,) = frame.compute(block, given, wanted)
        for order in itertools.permutations(used):
            keys, tied = [], torch.tensor(True)
            for n in order:
                x, y = samples[n]
                agrees = (holds == (x > y))[tied & (x != y)]
                keys += [(n, bool(agrees[0]))] * bool((agrees == agrees[0]).all())
                tied = tied & (x == y)
            if len(keys) == len(used):
                return keys
    return None


@dataclass(frozen=True)
class Extreme:
    """A nest that keeps the largest or smallest of its scores, and maybe that score's label."""

    nest: Nest
    terms: tuple[ir.Value, ...]  # the score, and then the label
    is_largest: bool
    of_equals: str  # which label wins: first, last or lowest

    @classmethod
    def of(cls, nest: Nest) -> "Extreme | None":
        count = len(nest.yielded)
        if count > 2 or len(set(nest.kept)) > 1:
            return None
        users = (op for value, op in nest.definitions.items() if nest.is_carried(value))
        offered = dict.fromkeys(v for op in users for v in op.operands if not nest.is_carried(v))
        candidates = [v for v in offered if nest.sources(v) and bits_of(v.type) >= 8]
        if len(candidates) != count:
            return None
        if not _only_compares(nest.block, nest.yielded, [*candidates, *nest.carried]):
            return None
        for terms, outputs in itertools.product(
            itertools.permutations(candidates), itertools.permutations(range(count))
        ):
            fits = all(t.type == nest.carried[n].type for t, n in zip(terms, outputs, strict=True))
            if fits and (found := _tried(nest, terms, outputs)):
                return cls(nest, terms, *found)
        return None

    def combined_with(self, starts: list[Tensor], space: Space) -> list[Tensor] | None:
        """Returns the outputs, or None where the data makes the order of the loops matter."""
        nest = self.nest
        kept, reduced = sorted(nest.kept[0]), nest.reduced(0, space)
        values = nest.values(self.terms, space, {})
        scores, *labels = (
            arranged(spread_over(v, space, kept + reduced), [kept, reduced]) for v in values
        )
        needs_order = self.of_equals == "lowest"
        if has_any(scores.isnan) or (needs_order and has_any(lambda: labels[0].diff() < 0)):
            return None
        if self.of_equals == "last":
            scores, labels = scores.flip(1), [each.flip(1) for each in labels]
        best, place = (torch.max if self.is_largest else torch.min)(scores, 1, keepdim=True)
        winners = (
            rearranged(v, kept, space) for v in (best, *(t.gather(1, place) for t in labels))
        )
        given = dict(zip((*self.terms, *nest.carried), (*winners, *starts), strict=True))
        return nest.frame.compute(nest.block, given, nest.yielded)


def _tried(
    nest: Nest, terms: tuple[ir.Value, ...], outputs: tuple[int, ...]
) -> tuple[bool, str] | None:
    with untracked():
        new, old = _pairs(terms[0].type)
        labels = torch.tensor([[[3], [4]], [[4], [3]]], dtype=container_of(terms[-1].type))
        given: dict[ir.Value, Tensor] = {}
        samples = [(new, old), (labels[0], labels[1])]
        for term, output, (own, held) in zip(terms, outputs, samples, strict=False):
            given |= {term: own, nest.carried[output]: held}
        score, *label = nest.frame.compute(nest.block, given, [nest.yielded[n] for n in outputs])
        ties = {"first": labels[1], "last": labels[0], "lowest": labels.amin()}
        for is_largest, (of_equals, tied) in itertools.product((True, False), ties.items()):
            wins = (new > old) == is_largest
            wanted = torch.where(new == old, tied, torch.where(wins, labels[0], labels[1]))
            if (score == torch.where(wins, new, old)).all() and (
                not label or (label[0] == wanted).all()
            ):
                return is_largest, of_equals
    return None
