"""Bisects a newly failing cell for the nightly report."""

from collections.abc import Callable, Sequence

from harness.bisect.flags import bisect_flags
from harness.bisect.nodes import bisect_nodes
from harness.bisect.probing import Answer, Prober, try_search
from harness.bisect.versions import bisect_versions, releases_between
from harness.core.cell import Cell
from harness.core.result import Result


def explain_regression(
    cells: Sequence[Cell], prober: Prober, result: Result, old_iree: str | None
) -> list[str]:
    """Returns the searches' conclusions on the cells' result. `old_iree` was last good."""
    searches: list[Callable[[], Answer]] = []
    if old_iree and old_iree != result.iree:
        searches.append(
            lambda: bisect_versions(cells, prober, releases_between(old_iree, result.iree))
        )
    if result.status.failed:
        searches.append(lambda: bisect_nodes(cells, prober))
    if result.flags:
        searches.append(lambda: bisect_flags(cells, prober))
    return [sentence for search in searches for sentence in _sentences(search)]


def _sentences(search: Callable[[], Answer]) -> list[str]:
    answer = try_search(search)
    link = answer.data.get("link")
    return [answer.headline, f"The commits: {link}"] if link else [answer.headline]
