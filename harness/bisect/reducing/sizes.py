"""Shrinks the sizes of the best draft, as far as it still fails."""

import contextlib
from collections.abc import Hashable, Iterator, Sequence
from functools import cache

from harness.bisect.reducing.trials import Draft, Trials
from harness.bisect.search import smallest_size
from harness.core.cell import BuildTools
from harness.core.errors import CellError
from harness.core.status import Status

# Shrinking one size can let another shrink further. An error near the limit comes and goes with
# the values, and would let that go on for long.
_ROUNDS = 3


def shrink_sizes(trials: Trials, tools: BuildTools) -> None:
    searched: set[Hashable] = set()
    if len(ties := _ties(trials, tools)) > 1:
        _try_all_ones(trials, ties)
    for _ in range(_ROUNDS):
        if not [tie for tie in _ties(trials, tools) if _shrink(trials, tie, searched)]:
            break


def edges_of(trials: Trials, tools: BuildTools) -> Iterator[str]:
    """Yields a sentence for each size of the best draft that is the first to fail."""
    for tie in _ties(trials, tools):
        size, name = trials.best.size_of(tie), trials.best.name_of(tie)
        if size > 1 and (below := _valid_at(trials, tie, size - 1)):
            status = trials.result_of(below, f"{size - 1} for {name}").status
            if word := {Status.PASS: "passes", Status.COMPILED: "compiles"}.get(status):
                yield f"It fails with {size} for {name}, and {word} with {size - 1}."


def _ties(trials: Trials, tools: BuildTools) -> Sequence[Hashable]:
    with contextlib.suppress(CellError):  # PyTorch itself can crash on sizes that do not fit
        return trials.best.ties(tools) if trials.may_go_on() else []
    return []


def _try_all_ones(trials: Trials, ties: Sequence[Hashable]) -> None:
    draft = trials.best
    for tie in ties:
        draft = draft.resized(tie, 1)[0]
    trials.keep_if_failing(draft, "1 for every size")


def _valid_at(trials: Trials, tie: Hashable, size: int) -> Draft | None:
    drafts = trials.best.resized(tie, size) if trials.may_go_on() else ()
    return next(filter(trials.is_valid, drafts), None)


def _shrink(trials: Trials, tie: Hashable, searched: set[Hashable]) -> bool:
    start, name = trials.best.size_of(tie), trials.best.name_of(tie)
    failing: dict[int, Draft] = {}

    @cache
    def fails(size: int) -> bool:
        if (draft := _valid_at(trials, tie, size)) and trials.fails(draft, f"{size} for {name}"):
            failing[size] = draft
        return size in failing

    if start > 1 and (tie not in searched or fails(start - 1)):
        smallest_size(start, fails)
    searched.add(tie)
    if failing:
        trials.keep(failing[min(failing)])
    return bool(failing)
