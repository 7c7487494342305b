"""Tracks elements with several correct values: duplicate scatter indices, near ties, and steps."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload

from harness.frontend.worker import operations
from harness.frontend.worker.lanes import (
    AFTER_TIE,
    COMPUTED,
    DUPLICATED,
    GROUP_SHIFT,
    REFERENCE,
    Lanes,
)
from harness.frontend.worker.operations import Arguments

# Correct code may swap two scores that are within this many spreads of each other.
NEAR_TIE = 8.0
MAX_CHOICES = 20_000_000
_MAX_EVALUATIONS = 256
_NO_RANK = -1


class Listed(NamedTuple):
    """One entry for each acceptable value of each element."""

    elements: Tensor  # flat indices
    values: Tensor
    # Two columns: which place of a ranking the element stems from, and which score takes it.
    ranks: Tensor


class Choices:
    """Groups of acceptable values. An element's tag holds the number of its group."""

    def __init__(self, lanes: Lanes) -> None:
        self.lanes = lanes
        self._sizes = torch.zeros(1, dtype=torch.int64)  # group 0 is "no choice"
        self._values = torch.zeros(0, dtype=torch.float64)
        self._ranks = torch.zeros(0, 2, dtype=torch.int64)
        self._ranked = 0  # how many scores have been ranked

    def listed(self, tags: Tensor) -> Listed:
        groups = tags.reshape(-1) >> GROUP_SHIFT
        (elements,) = groups.nonzero(as_tuple=True)
        starts, sizes = self._extents(groups[elements])
        positions = _ranges(starts, sizes)
        return Listed(
            elements.repeat_interleave(sizes), self._values[positions], self._ranks[positions]
        )

    def mark_duplicates(self, op: OpOverload, arguments: Arguments, tags: Tensor) -> Tensor:
        """Returns a scatter's `tags`, with a group for each element written more than once."""
        writes = self._writes(op, arguments)
        if writes is None:
            return tags
        places, values, value_tags = (part.reshape(-1) for part in writes)
        places, order = places.sort(stable=True)
        values = values[order].double()
        distinct, group, counts = places.unique_consecutive(return_inverse=True, return_counts=True)
        differs = values != values[(counts.cumsum(0) - counts)[group]]
        contested = torch.bincount(group[differs], minlength=len(distinct)) > 0
        if not contested.any():
            return tags
        is_computed = (value_tags[order] & COMPUTED).bool()
        computed = torch.bincount(group[is_computed], minlength=len(distinct)) > 0
        numbers = self._add(counts[contested], values[contested[group]])
        marked = tags.expand(arguments["self"].shape).clone(memory_format=torch.contiguous_format)
        marked.view(-1)[distinct[contested]] = numbers | DUPLICATED | computed[contested]
        return marked

    def _writes(self, op: OpOverload, arguments: Arguments) -> tuple[Tensor, ...] | None:
        """Returns the flat indices that a scatter writes to, the values, and the values' tags."""
        name = operations.name_of(op)
        source = next((arguments[k] for k in ("values", "src", "source") if k in arguments), None)
        if source is None or not ("index_put" in name or name in ("scatter", "index_copy", "put")):
            return None
        target = arguments["self"]
        numbered = torch.arange(target.numel()).reshape(target.shape)
        values, tags = self.lanes.get(source, REFERENCE), self.lanes.tags(source)

        def selector(index: Tensor | None) -> Tensor | None:
            return None if index is None else self.lanes.get(index, REFERENCE)

        if "index_put" in name:
            places = torch.ops.aten.index(numbered, [selector(i) for i in arguments["indices"]])
            while values.dim() > places.dim():
                values, tags = values[0], tags[0]
            return places, values.expand(places.shape), tags.expand(places.shape)
        index = self.lanes.get(arguments["index"], REFERENCE).long()
        if name == "scatter":
            used = tuple(slice(size) for size in index.shape)
            return numbered.gather(arguments["dim"], index), values[used], tags[used]
        if name == "put":
            return numbered.take(index), values, tags
        return numbered.index_select(arguments["dim"], index), values, tags

    def tie_tags(
        self, op: OpOverload, arguments: Arguments, picked: Tensor, in_trials: list[Tensor]
    ) -> Tensor:
        """Returns tags for `picked`, the reference's indices from argmax, topk, sort and such.

        An index in `in_trials` that is no acceptable value is replaced by the reference's.
        """
        scores, dim = arguments["self"], operations.ranked_dimension(op, arguments)
        values, spread = self.lanes.get(scores, REFERENCE).double(), self.lanes.spread(scores)
        upset = upset_rows(op, arguments, self.lanes).expand(scores.shape)
        if dim is None or scores.dim() == 0:
            values, spread, upset, dim = values.reshape(-1), spread.reshape(-1), upset.flatten(), 0
        shape = [*values.shape[:dim], -1, *values.shape[dim:][1:]]

        def as_rows(picks: Tensor) -> Tensor:
            return picks.reshape(shape).movedim(dim, -1).contiguous()

        def as_picked(rows: Tensor) -> Tensor:
            return rows.movedim(-1, dim).reshape(picked.shape)

        values, spread = (t.movedim(dim, -1).contiguous() for t in (values, spread))
        rows = as_rows(picked)
        margin = NEAR_TIE * with_rows_median(spread, 16).gather(-1, rows)
        ordered, order = values.sort(-1)
        best = values.gather(-1, rows)
        first = torch.searchsorted(ordered, best - margin)
        counts = torch.searchsorted(ordered, best + margin, right=True) - first
        upset = upset.any(dim).unsqueeze(-1).expand(rows.shape)
        tied = (counts > 1) & ~upset
        # Float scores tie by chance. For exact flags and counts, the first index is required.
        if operations.orders_its_ties(op, arguments) and (values == values.round()).all():
            tied &= margin > 0
        if counts[tied].sum() > MAX_CHOICES:
            return torch.full(picked.shape, COMPUTED | AFTER_TIE, dtype=torch.int32)
        for trial in in_trials:
            is_near = (values.gather(-1, as_rows(trial)) - best).abs() <= margin
            trial.copy_(torch.where(as_picked(is_near & tied | upset), trial, picked))

        row_starts = torch.arange(0, values.numel(), values.shape[-1]).reshape(*rows.shape[:-1], 1)
        rivals = _ranges((first + row_starts)[tied], counts[tied])
        places = (row_starts + torch.arange(rows.shape[-1]))[tied].repeat_interleave(counts[tied])
        ranks = torch.stack([places, rivals], 1) + self._ranked
        self._ranked += values.numel()
        tags = upset.int() * (COMPUTED | AFTER_TIE)
        tags[tied] = self._add(counts[tied], order.reshape(-1)[rivals].double(), ranks) | AFTER_TIE
        return as_picked(tags)

    def step_tags(self, values: list[Tensor]) -> Tensor:
        """Returns a group for each integer that is at a step. `values` has every lane's."""
        lanes = torch.stack(values)
        low, high = lanes.amin(0).double(), lanes.amax(0).double()
        at_step = high - low == 1
        tags = torch.zeros(at_step.shape, dtype=torch.int32)
        both = torch.stack([low[at_step], high[at_step]], 1)
        tags[at_step] = self._add(torch.full((len(both),), 2), both.reshape(-1))
        return tags

    def follow(
        self,
        operands: list[Tensor],
        evaluate: Callable[[Mapping[int, Tensor]], Tensor],
        reference: Tensor,
        *,
        keeps_places: bool,
    ) -> Tensor | None:
        """Returns groups for the result of an operation on `operands` that have groups.

        Each element of the result must depend on one element of each operand. `evaluate` takes
        replacements for the operands, by id. Returns None if there are too many combinations.
        """
        extents = [self._extents(self.lanes.tags(t) >> GROUP_SHIFT) for t in operands]
        widths = [int(sizes.max()) for _, sizes in extents]
        count = math.prod(widths)
        largest = max(tensor.numel() for tensor in (reference, *operands))
        if count > _MAX_EVALUATIONS or count * largest > MAX_CHOICES:
            return None
        results, ranks = [], []
        for combination in itertools.product(*map(range, widths)):
            replaced = {}
            for tensor, (starts, sizes), n in zip(operands, extents, combination, strict=True):
                own, at = self.lanes.get(tensor, REFERENCE), (starts + n % sizes.clamp(min=1))
                at = at * (sizes > 0)
                replaced[id(tensor)] = torch.where(sizes > 0, self._values[at].to(own.dtype), own)
                if keeps_places and tensor is operands[0]:
                    rank = torch.where((sizes > 0)[..., None], self._ranks[at], _NO_RANK)
                    ranks.append(rank.expand(*reference.shape, 2))
            try:
                results.append(evaluate(replaced))
            except (IndexError, RuntimeError):  # a combination that cannot really occur
                return None
        varies = torch.stack([(r != reference) & (r == r) for r in results]).any(0)
        values = torch.stack([result[varies] for result in results], 1).double()
        if not reference.is_floating_point() and (values.abs() > 2**53).any():
            return None
        kept = torch.stack([rank[varies] for rank in ranks], 1).reshape(-1, 2) if ranks else None
        tags = torch.zeros(reference.shape, dtype=torch.int32)
        tags[varies] = self._add(torch.full((len(values),), count), values.reshape(-1), kept)
        return tags

    def _extents(self, groups: Tensor) -> tuple[Tensor, Tensor]:
        """Returns where each group's values start, and how many there are."""
        return (self._sizes.cumsum(0) - self._sizes)[groups.long()], self._sizes[groups.long()]

    def _add(self, sizes: Tensor, values: Tensor, ranks: Tensor | None = None) -> Tensor:
        first = len(self._sizes)
        if len(sizes):
            ranks = torch.full((len(values), 2), _NO_RANK) if ranks is None else ranks
            self._sizes = torch.cat([self._sizes, sizes])
            self._values = torch.cat([self._values, values])
            self._ranks = torch.cat([self._ranks, ranks])
        return torch.arange(first, first + len(sizes), dtype=torch.int32) << GROUP_SHIFT


def upset_rows(op: OpOverload, arguments: Arguments, lanes: Lanes) -> Tensor:
    """Marks the rows of scores that an earlier tie moves. Their wide spread makes no near tie."""
    scores, dim = arguments["self"], operations.ranked_dimension(op, arguments)
    if not scores.dim() or not (after_tie := lanes.tags(scores) & AFTER_TIE > 0).any():
        return torch.tensor(False)
    dims = tuple(range(scores.dim())) if dim is None else (dim,)
    exact = lanes.get(scores, REFERENCE).double()
    size = torch.maximum(exact.abs(), exact.amax(dims, keepdim=True).abs())
    return (after_tie & (lanes.spread(scores) > size / 32)).any(dims, keepdim=True)


def with_rows_median(spread: Tensor, reach: float) -> Tensor:
    """Raises a spread that few trials may have underestimated to the median of its row.

    One that is over `reach` times smaller is really so, such as a score's beside a mask's.
    """
    if not spread.numel():
        return spread
    median = spread.median(-1, keepdim=True).values
    return torch.where(median <= reach * spread, torch.maximum(spread, median), spread)


def _ranges(starts: Tensor, sizes: Tensor) -> Tensor:
    """Concatenates range(start, start + size) for each pair."""
    offsets = (starts - (sizes.cumsum(0) - sizes)).repeat_interleave(sizes)
    return offsets + torch.arange(len(offsets))
