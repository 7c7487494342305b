"""Bisects a cell that has newly failed, for a report that no one is watching."""

from dataclasses import replace
from functools import partial

from harness.questions.bisect.flags import bisect_flags
from harness.questions.bisect.nodes import bisect_nodes
from harness.questions.bisect.probing import NoAnswer, Prober
from harness.questions.bisect.versions import bisect_versions, releases_between
from harness.runs import planning
from harness.runs.request import Request
from harness.values.cell import canonical
from harness.values.errors import UsageError
from harness.values.result import Result


def explain_regression(request: Request, result: Result, old_iree: str | None) -> list[str]:
    """`request` made the result, and `old_iree` is the last release with which it was sound."""
    wanted = (
        result.case_id,
        canonical(result.params),
        result.variant,
        result.backend,
        result.flags,
    )
    sentences = []
    with planning.open_evaluator(request) as evaluator:
        prober = Prober(evaluator, planning.job_count(request), lambda _: None)
        cells = [
            replace(cell, seed=result.seed)
            for cell in planning.plan(request, evaluator)
            if (cell.case.id, canonical(cell.case.params), cell.variant, cell.backend, cell.flags)
            == wanted
        ][:1]
        searches = [partial(bisect_nodes, cells, prober)] if result.status.failed else []
        searches += [partial(bisect_flags, cells, prober)] if result.flags else []
        if old_iree and old_iree != result.iree:
            searches.insert(
                0,
                partial(
                    lambda: bisect_versions(cells, prober, releases_between(old_iree, result.iree))
                ),
            )
        for search in searches if cells else ():
            try:
                answer = search()
                sentences.append(answer.headline)
                sentences += (
                    [f"The commits: {answer.data['link']}"] if answer.data.get("link") else []
                )
            except (NoAnswer, UsageError) as reason:
                sentences.append(str(reason))
    return sentences
