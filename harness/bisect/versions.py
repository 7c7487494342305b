"""Finds the two releases between which a cell broke or was fixed."""

from collections.abc import Sequence
from dataclasses import replace

from harness.bisect.fault import Fault, Seen, can_be_judged, describe
from harness.bisect.probing import Answer, NoAnswer, Prober
from harness.bisect.search import boundary
from harness.core.cell import Cell
from harness.core.errors import UsageError
from harness.core.result import Result
from harness.iree import index, releases
from harness.iree.toolchain import find_toolchain

OLDEST = "3.0.0"


def releases_between(old: str | None, new: str | None, *, nightlies: bool = False) -> list[str]:
    """Lists the releases from `old` (default 3.0.0) to `new` (default: the installed one).

    Nightly builds are among them on request, if an end is one, or if the user names an index.
    """
    ends = list(map(releases.pinned, [old or OLDEST, new or find_toolchain(None).version]))
    for end in ends:
        if not releases.is_release(end):
            raise UsageError(
                f"'{end}' is not a release such as 3.10.0. For source builds, see --freeze."
            )
    old, new = map(releases.full_version, ends)
    first, last = releases.version_key(old), releases.version_key(new)
    if first >= last:
        raise UsageError(f"--old must come before --new, and {old} does not come before {new}.")
    nightlies = nightlies or any(map(releases.is_nightly, ends)) or bool(index.named())
    known = releases.released(with_dated=not first[0], with_nightlies=nightlies)
    for end in (old, new):
        if end not in known:
            find_toolchain(_toolchain(end))  # fetches it, or says which releases there are
    return [old, *(v for v in known if first < releases.version_key(v) < last), new]


def _toolchain(version: str) -> str | None:
    return None if version == find_toolchain(None).version else version


def bisect_versions(cells: Sequence[Cell], prober: Prober, versions: list[str]) -> Answer:
    reasons = []
    for cell in cells:
        search = _Search(cell, prober, versions)
        old, new = search.ends()
        before, after = search.results([old, new])
        broke, fixed = Fault.between(before, after), Fault.between(after, before)
        if fault := broke or fixed:
            return search.find(old, new, fault, broke=broke is not None)
        reasons.append(
            f"{cell.name} gives {describe(before)} with {versions[old]}, and "
            f"{describe(after)} with {versions[new]}"
        )
    others = f", and the other {len(cells) - 1} cells do not change either" * (len(cells) > 1)
    raise NoAnswer(f"There is nothing to find between these releases: {reasons[0]}{others}.")


def first_release(cell: Cell, prober: Prober, versions: list[str]) -> Answer:
    """Dates the cell's failure. `since` is the first of `versions` that is known to have it."""
    search = _Search(cell, prober, versions)
    old, new = search.ends()
    before, after = search.results([old, new])
    if new != len(versions) - 1 or not (after.status.failed and can_be_judged(after)):
        raise NoAnswer(f"With the release {versions[-1]} it gives {describe(after)}.")
    fault = Fault(after, in_any_words=True)
    if fault.seen_in(before) is not Seen.PRESENT:
        answer = search.find(old, new, fault, broke=True)
        dates = {"since": answer.data["after"], "may_be_older": bool(answer.data["skipped"])}
        return replace(answer, data=answer.data | dates)
    which = "that was tried" if old == 0 else "that knows its flags and operations"
    headline = f"It fails in the same way with IREE {versions[old]}, the oldest {which}."
    return Answer(headline, data={"since": versions[old], "may_be_older": True})


class _Search:
    def __init__(self, cell: Cell, prober: Prober, versions: list[str]) -> None:
        self._cell, self._prober, self._versions = cell, prober, versions

    def _at(self, position: int) -> Cell:
        return replace(self._cell, toolchain=_toolchain(self._versions[position]))

    def results(self, positions: list[int]) -> list[Result]:
        def label(cell: Cell) -> str:
            return f"{cell.name} with {cell.toolchain or find_toolchain(None).version}"

        return self._prober.results(list(map(self._at, positions)), label, can_skip=True)

    def ends(self) -> tuple[int, int]:
        """Returns the oldest and newest positions that support the cell's flags and operations."""
        old, new = 0, len(self._versions) - 1

        def judged(positions: list[int]) -> list[bool | None]:
            return [can_be_judged(result) for result in self.results(positions)]

        knows_old, knows_new = judged([old, new])
        if knows_new and not knows_old:
            return boundary(old, new, judged)[1], new
        if knows_old and not knows_new:
            return old, boundary(old, new, lambda some: [not known for known in judged(some)])[0]
        return old, new

    def find(self, old: int, new: int, fault: Fault, *, broke: bool) -> Answer:
        good_end = self.results([old if broke else new])[0]

        def is_like_new(positions: list[int]) -> list[bool | None]:
            return [side(result) for result in self.results(positions)]

        def side(result: Result) -> bool | None:
            seen = fault.seen_in(result)
            # A different failure hides the fault, unless the good end fails in that way too.
            like_the_end = good_end.status.failed and Fault(good_end).seen_in(result)
            if seen is Seen.UNKNOWN or (seen is Seen.OTHER and like_the_end is not Seen.PRESENT):
                return None
            return (seen is Seen.PRESENT) == broke

        low, high = boundary(old, new, is_like_new, min(self._prober.jobs, 2))
        self._prober.confirm(fault, self._at(low), self._at(high))
        before, after = self._versions[low], self._versions[high]
        first, last = (find_toolchain(self._at(n).toolchain).commit for n in (low, high))
        link = releases.github_compare_url(first, last) if first and last else None
        shown = [low, *range(low + 1, min(high, low + 4)), high]
        details = [
            f"{self._versions[n]}{'' if n in (low, high) else ' (skipped)'}: {describe(result)}"
            for n, result in zip(shown, self.results(shown), strict=True)
        ]
        if (old, new) != (0, len(self._versions) - 1):
            known = f"{self._versions[old]} to {self._versions[new]}"
            details.append(f"Only {known} know the cell's flags and operations.")
        change = "drifted" if fault.drifted_from and broke else "broke" if broke else "mended"
        words = change if broke else "was fixed"
        return Answer(
            f"{self._cell.name} {words} between IREE {before} and {after}.",
            [*details, *([f"The commits: {link}"] if link else [])],
            {
                "before": before,
                "after": after,
                "change": change,
                "skipped": self._versions[low + 1 : high],
                "link": link,
            },
        )
