"""Runs every applicable search on one failing cell."""

from collections.abc import Callable, Sequence
from pathlib import Path

from harness.bisect.dispatches import bisect_dispatches
from harness.bisect.flags import bisect_flags
from harness.bisect.nodes import bisect_nodes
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
    cell, _ = prober.first_failure(cells)
    searches: dict[str, Callable[[], Answer]] = {
        "nodes": lambda: bisect_nodes([cell], prober),
        "dispatches": lambda: bisect_dispatches([cell], prober, make_directory),
        "shapes": lambda: bisect_shapes([cell], prober),
        "flags": lambda: bisect_flags([cell], prober),
        "versions": lambda: bisect_versions([cell], prober, versions(cell)),
    }
    answers = {}
    for kind, search in searches.items():
        prober.say(f"-- {kind}")
        answers[kind] = try_search(search)
    return answers
