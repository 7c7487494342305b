"""Tracks elements with several correct values: duplicate scatter indices, and near ties."""

import torch
from torch import Tensor
from torch._ops import OpOverload

from harness.frontend.worker import operations
from harness.frontend.worker.lanes import COMPUTED, DUPLICATED, GROUP_SHIFT, REFERENCE, Lanes
from harness.frontend.worker.operations import Arguments

# Correct code may swap two scores that are within this many spreads of each other.
NEAR_TIE = 8.0
_MAX_CHOICES = 20_000_000


class Choices:
    """Groups of acceptable values. An element's tag holds the number of its group."""

    def __init__(self, lanes: Lanes) -> None:
        self._lanes = lanes
        self._sizes = [torch.zeros(1, dtype=torch.int64)]  # group 0 is "no choice"
        self._values = [torch.zeros(0, dtype=torch.float64)]

    def listed(self, tags: Tensor) -> tuple[Tensor, Tensor]:
        """Returns flat indices and values: a pair for each acceptable value of each element."""
        groups = tags.reshape(-1) >> GROUP_SHIFT
        (elements,) = groups.nonzero(as_tuple=True)
        sizes = torch.cat(self._sizes)
        chosen = groups[elements].long()
        positions = _ranges((sizes.cumsum(0) - sizes)[chosen], sizes[chosen])
        return elements.repeat_interleave(sizes[chosen]), torch.cat(self._values)[positions]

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
        values, tags = self._lanes.get(source, REFERENCE), self._lanes.tags(source)

        def selector(index: Tensor | None) -> Tensor | None:
            return None if index is None else self._lanes.get(index, REFERENCE)

        if "index_put" in name:
            places = torch.ops.aten.index(numbered, [selector(i) for i in arguments["indices"]])
            while values.dim() > places.dim():
                values, tags = values[0], tags[0]
            return places, values.expand(places.shape), tags.expand(places.shape)
        index = self._lanes.get(arguments["index"], REFERENCE).long()
        if name == "scatter":
            used = tuple(slice(size) for size in index.shape)
            return numbered.gather(arguments["dim"], index), values[used], tags[used]
        if name == "put":
            return numbered.take(index), values, tags
        return numbered.index_select(arguments["dim"], index), values, tags

    def tie_tags(self, op: OpOverload, arguments: Arguments, picked: Tensor) -> Tensor:
        """Returns tags for `picked`, the reference's indices from argmax, topk, sort and such."""
        scores, dim = arguments["self"], operations.ranked_dimension(op, arguments)
        values, spread = self._lanes.get(scores, REFERENCE).double(), self._lanes.spread(scores)
        if dim is None or scores.dim() == 0:
            values, spread, dim = values.reshape(-1), spread.reshape(-1), 0
        kept = picked.reshape([*values.shape[:dim], -1, *values.shape[dim:][1:]])
        values, spread, rows = (t.movedim(dim, -1).contiguous() for t in (values, spread, kept))
        typical = spread.median(-1, keepdim=True).values
        margin = NEAR_TIE * torch.maximum(spread.gather(-1, rows), typical)
        ordered, order = values.sort(-1)
        best = values.gather(-1, rows)
        first = torch.searchsorted(ordered, best - margin)
        counts = torch.searchsorted(ordered, best + margin, right=True) - first
        tied = counts > 1
        # Float scores tie by chance. For exact flags and counts, the first index is required.
        if operations.orders_its_ties(op, arguments) and (values == values.round()).all():
            tied &= margin > 0
        if counts[tied].sum() > _MAX_CHOICES:
            return torch.full(picked.shape, COMPUTED, dtype=torch.int32)
        row_starts = torch.arange(0, values.numel(), values.shape[-1]).reshape(*rows.shape[:-1], 1)
        rivals = order.reshape(-1)[_ranges((first + row_starts)[tied], counts[tied])]
        tags = torch.zeros(rows.shape, dtype=torch.int32)
        tags[tied] = self._add(counts[tied], rivals.double())
        return tags.movedim(-1, dim).reshape(picked.shape)

    def _add(self, sizes: Tensor, values: Tensor) -> Tensor:
        first = sum(map(len, self._sizes))
        self._sizes.append(sizes)
        self._values.append(values)
        return torch.arange(first, first + len(sizes), dtype=torch.int32) << GROUP_SHIFT


def _ranges(starts: Tensor, sizes: Tensor) -> Tensor:
    """Concatenates range(start, start + size) for each pair."""
    offsets = (starts - (sizes.cumsum(0) - sizes)).repeat_interleave(sizes)
    return offsets + torch.arange(len(offsets))
