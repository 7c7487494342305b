"""Every search that applies, on one failing cell."""

from collections.abc import Callable, Sequence
from pathlib import Path

from harness.bisect.dispatches import bisect_dispatches
from harness.bisect.flags import bisect_flags
from harness.bisect.nodes import bisect_nodes
from harness.bisect.probing import Answer, NoAnswer, Prober
from harness.bisect.shapes import bisect_shapes
from harness.bisect.versions import bisect_versions
from harness.core.cell import Cell
from harness.core.errors import UsageError


def bisect_all(
    cells: Sequence[Cell],
    prober: Prober,
    versions: Callable[[Cell], list[str]],
    make_directory: Callable[[], Path],
) -> dict[str, Answer]:
    """By kind. A search that finds nothing says why in its answer."""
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
        try:
            answers[kind] = search()
        except (NoAnswer, UsageError) as reason:
            answers[kind] = Answer(str(reason), found=False)
    return answers
