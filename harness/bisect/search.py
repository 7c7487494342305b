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


def smallest_run(
    items: Sequence[_Item], holds: Callable[[list[list[_Item]]], list[bool]], width: int = 1
) -> list[_Item]:
    """Like `smallest_set`, but first trims both ends, which suits items that lie close together."""
    rest = list(items)
    rest = rest[: boundary(0, len(rest), lambda ns: [*holds([rest[:n] for n in ns])], width)[1]]

    def is_lost(starts: list[int]) -> list[bool | None]:
        return [not held for held in holds([rest[n:] for n in starts])]

    return smallest_set(rest[boundary(0, len(rest), is_lost, width)[0] :], holds)


def smallest_size(start: int, holds: Callable[[int], bool]) -> int:
    """Returns a size of at most `start` for which `holds` is true, and for one less is not.

    Faults cluster at tile sizes and need not be monotonic, so it tries 1 and 2, the powers of
    two, each of those plus one, and only then the sizes between.
    """

    def first_of(sizes: Sequence[int], best: int) -> int:
        if not sizes or not holds(sizes[-1]):
            return best
        return sizes[boundary(-1, len(sizes) - 1, lambda ns: [holds(sizes[n]) for n in ns])[1]]

    if tiny := next((size for size in (1, 2) if size < start and holds(size)), None):
        return tiny
    best = start
    for extra in (0, 1):
        sizes = (2**n + extra for n in range(1, best.bit_length()))
        best = first_of([size for size in sizes if 2 < size < best], best)
    power = 2 ** ((best - 1).bit_length() - 1) if best > 2 else best
    return first_of(range(power + 2, best), best)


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
