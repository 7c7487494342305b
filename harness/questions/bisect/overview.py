"""Every search that applies, on one failing cell."""

from collections.abc import Callable, Sequence
from pathlib import Path

from harness.questions.bisect.dispatches import bisect_dispatches
from harness.questions.bisect.flags import bisect_flags
from harness.questions.bisect.nodes import bisect_nodes
from harness.questions.bisect.probing import Answer, NoAnswer, Prober
from harness.questions.bisect.shapes import bisect_shapes
from harness.questions.bisect.versions import bisect_versions
from harness.values.cell import Cell
from harness.values.errors import UsageError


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
