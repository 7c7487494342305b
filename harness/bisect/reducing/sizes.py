"""Shrinks the sizes of the best draft, as far as it still fails."""

import contextlib
from collections.abc import Hashable, Sequence
from functools import cache

from harness.bisect.reducing.trials import Draft, Trials
from harness.bisect.search import smallest_size
from harness.core.cell import BuildTools
from harness.core.errors import CellError
from harness.core.status import Status

# Shrinking one size can let another shrink further. An error near the limit comes and goes with
# the values, and would let that go on for long.
_ROUNDS = 3


def shrink_sizes(trials: Trials, tools: BuildTools) -> list[str]:
    """Returns a sentence for each size at which the fault begins."""
    edges: dict[Hashable, str | None] = {}
    if len(ties := _ties(trials, tools)) > 1:
        _try_all_ones(trials, ties)
    for _ in range(_ROUNDS):
        if not [tie for tie in _ties(trials, tools) if _shrink(trials, tie, edges)]:
            break
    return [edge for edge in edges.values() if edge]


def _ties(trials: Trials, tools: BuildTools) -> Sequence[Hashable]:
    with contextlib.suppress(CellError):  # PyTorch itself can crash on sizes that do not fit
        return trials.best.ties(tools) if trials.may_go_on() else []
    return []


def _try_all_ones(trials: Trials, ties: Sequence[Hashable]) -> None:
    draft = trials.best
    for tie in ties:
        draft = draft.resized(tie, 1)[0]
    trials.keep_if_failing(draft, "1 for every size")


def _shrink(trials: Trials, tie: Hashable, edges: dict[Hashable, str | None]) -> bool:
    start, name = trials.best.size_of(tie), trials.best.name_of(tie)
    base = trials.best

    @cache
    def draft_at(size: int) -> Draft | None:
        return next(filter(trials.is_valid, base.resized(tie, size)), None)

    def fails(size: int) -> bool:
        draft = draft_at(size) if trials.may_go_on() else None
        return draft is not None and trials.fails(draft, f"{size} for {name}")

    is_settled = start == 1 or (tie in edges and not fails(start - 1))
    size = start if is_settled else smallest_size(start, fails)
    if size < start and (smaller := draft_at(size)):
        trials.keep(smaller)
    edges[tie] = None
    if size > 1 and trials.may_go_on() and (below := draft_at(size - 1)):
        status = trials.result_of(below, f"{size - 1} for {name}").status
        if word := {Status.PASS: "passes", Status.COMPILED: "compiles"}.get(status):
            edges[tie] = f"It fails with {size} for {name}, and {word} with {size - 1}."
    return size < start
