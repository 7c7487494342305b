"""What a race or a missing wait makes of a cell's result, whatever its numbers were."""

from typing import Any

from harness.core.bundle import Bundle
from harness.core.result import Result
from harness.core.status import Status
from harness.iree.runtime import Execution


def with_hazards(result: Result, executed: Execution, bundle: Bundle) -> dict[str, Any]:
    """Returns the fields of the result that change."""
    for hazard in executed.hazards:
        if hazard.is_between_stores and _has_duplicate_indices(bundle):
            continue
        numbers = "right" if result.status is Status.PASS else f"{result.status}: {result.cause}"
        return {
            "status": Status.MISMATCH,
            "cause": hazard.cause,
            "cause_kind": hazard.kind,
            # Wrong numbers keep their own, by which baselines and known faults know the failure.
            "signature": result.signature if result.status is Status.MISMATCH else hazard.signature,
            "evidence": (f"the numbers of this execution: {numbers}",),
        }
    if executed.doubt and result.status is Status.PASS:
        signature = "race not ruled out"
        return {"status": Status.INCONCLUSIVE, "cause": executed.doubt, "signature": signature}
    return {}


def _has_duplicate_indices(bundle: Bundle) -> bool:
    """Returns whether the program itself leaves open which of two writes lasts."""
    if bundle.facts.order_dependent or bundle.why_no_reference:
        return bool(bundle.facts.order_dependent)
    # The indices of a tie in a sort are a choice too, but have ranks, and excuse nothing.
    return any(
        e.choice_indices is not None and (e.choice_ranks is None or (e.choice_ranks < 0).any())
        for e in map(bundle.expected, range(len(bundle.outputs)))
    )
