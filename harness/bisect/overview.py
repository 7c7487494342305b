"""Runs every applicable search on one failing cell."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from harness.bisect.dispatches import bisect_dispatches
from harness.bisect.flags import bisect_flags
from harness.bisect.nodes import bisect_nodes
from harness.bisect.passes import FRONT_END, bisect_passes, is_made_by_flags
from harness.bisect.probing import Answer, Prober, try_search
from harness.bisect.shapes import bisect_shapes
from harness.bisect.versions import bisect_versions
from harness.core.cell import Cell


def bisect_all(
    cells: Sequence[Cell],
    prober: Prober,
    versions: Callable[[Cell], list[str]],
    make_directory: Callable[[], Path],
) -> dict[str, Answer]:
    """Returns each search's answer by kind. One that finds nothing gives the reason."""
    cell, fault = prober.first_failure(cells)

    @cache
    def dispatches() -> Answer:
        return try_search(lambda: bisect_dispatches([cell], prober, make_directory))

    prober.say("-- passes")
    passes = try_search(
        lambda: bisect_passes([cell], prober, make_directory, lambda _: dispatches())
    )
    phase = passes.data["culprit"]["phase"] if passes.found else None
    skipped = {}
    if phase in FRONT_END and fault.needs_execution:
        skipped["dispatches"] = "the IR is wrong before it has dispatches"
    if phase in FRONT_END and not is_made_by_flags(cell, prober, phase):
        skipped["flags"] = "the fault is in the front end, which none of the flags changes"

    searches: dict[str, Callable[[], Answer]] = {
        "nodes": lambda: bisect_nodes([cell], prober),
        "dispatches": dispatches,
        "shapes": lambda: bisect_shapes([cell], prober),
        "flags": lambda: bisect_flags([cell], prober),
        "versions": lambda: bisect_versions([cell], prober, versions(cell)),
    }
    answers = {"passes": passes}
    for kind, search in searches.items():
        if kind in skipped:
            answers[kind] = Answer(f"Skipped, since {skipped[kind]}.", found=False)
        else:
            prober.say(f"-- {kind}")
            answers[kind] = try_search(search)
    return answers
