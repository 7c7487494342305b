"""Bisects a newly failing cell for the nightly report."""

from collections.abc import Callable

from harness.bisect.flags import bisect_flags
from harness.bisect.nodes import bisect_nodes
from harness.bisect.probing import Answer, Prober, try_search
from harness.bisect.versions import bisect_versions, releases_between
from harness.core.result import Result
from harness.runs import planning
from harness.runs.request import Request
from harness.runs.store import cell_key, result_key


def explain_regression(request: Request, result: Result, old_iree: str | None) -> list[str]:
    """Returns the searches' conclusions on a result of `request`. `old_iree` was last good."""
    with planning.open_evaluator(request) as evaluator:
        prober = Prober(evaluator, planning.job_count(request), lambda _: None)
        cells = [c for c in planning.plan(request, evaluator) if cell_key(c) == result_key(result)]
        searches: list[Callable[[], Answer]] = []
        if old_iree and old_iree != result.iree:
            searches.append(
                lambda: bisect_versions(cells, prober, releases_between(old_iree, result.iree))
            )
        if result.status.failed:
            searches.append(lambda: bisect_nodes(cells, prober))
        if result.flags:
            searches.append(lambda: bisect_flags(cells, prober))
        return [sentence for search in searches if cells for sentence in _sentences(search)]


def _sentences(search: Callable[[], Answer]) -> list[str]:
    answer = try_search(search)
    link = answer.data.get("link")
    return [answer.headline, f"The commits: {link}"] if link else [answer.headline]
