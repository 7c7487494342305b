"""Subset minimisation and boundary search, used by every bisection. Probes are batched."""

from collections.abc import Callable, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")
# After this many consecutive probes that cannot be judged, a search returns its current range.
MAX_SKIPS = 12


def smallest_set(
    items: Sequence[_Item], holds: Callable[[list[list[_Item]]], list[bool]]
) -> list[_Item]:
    """Returns a subset for which `holds` is true, and from which no single item can be dropped.

    `holds` must be true for the full set and false for the empty set.
    """

    def test(*subsets: list[int]) -> list[bool]:
        return holds([[items[index] for index in sorted(subset)] for subset in subsets])

    def shrink(given: list[int], open_: list[int]) -> list[int]:
        if len(open_) == 1:
            return open_
        first, second = open_[: len(open_) // 2], open_[len(open_) // 2 :]
        for half, enough in zip((first, second), test(given + first, given + second), strict=True):
            if enough:
                return shrink(given, half)
        needed = shrink(given + second, first)
        return needed + shrink(given + needed, second)

    found = shrink([], list(range(len(items))))
    # An item can also mask a fault, so the halving above may have kept too many.
    while len(found) > 1:
        smaller = [[index for index in found if index != left_out] for left_out in found]
        holding = [subset for subset, held in zip(smaller, test(*smaller), strict=True) if held]
        if not holding:
            break
        found = holding[0]
    return [items[index] for index in sorted(found)]


def boundary(
    low: int, high: int, is_like_high: Callable[[list[int]], list[bool | None]], width: int = 1
) -> tuple[int, int]:
    """Narrows `low` and `high` to where `is_like_high` flips, probing `width` positions at once.

    The two are adjacent unless the positions between them cannot be judged (None).
    """
    skipped: set[int] = set()
    skips_in_a_row = 0
    while skips_in_a_row < MAX_SKIPS:
        untried = [n for n in range(low + 1, high) if n not in skipped]
        if not untried:
            break
        chosen = sorted({untried[len(untried) * (n + 1) // (width + 1)] for n in range(width)})
        for position, answer in zip(chosen, is_like_high(chosen), strict=True):
            skips_in_a_row = skips_in_a_row + 1 if answer is None else 0
            if answer is None:
                skipped.add(position)
            elif position < high:
                low, high = (low, position) if answer else (position, high)
    return low, high
