"""What a race or a missing wait makes of a cell's result, whatever its numbers were."""

from typing import Any

import numpy as np

from harness.core.bundle import Bundle
from harness.core.expected import Array, Expected
from harness.core.hazard import Hazard
from harness.core.result import Result
from harness.core.status import Status
from harness.iree.runtime import Execution


def with_hazards(result: Result, executed: Execution, bundle: Bundle) -> dict[str, Any]:
    """Returns the fields of the result that change."""
    doubt = executed.doubt
    for hazard in executed.hazards:
        if hazard.is_between_stores and _changes_only_duplicates(hazard, bundle):
            continue
        if hazard.is_between_stores and (reader := bundle.facts.order_dependent):
            duplicates = f"{reader} reads a place that duplicate indices wrote"
            doubt = f"{duplicates}, which may explain this {hazard.cause}"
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
    if doubt and result.status is Status.PASS:
        signature = "race not ruled out"
        return {"status": Status.INCONCLUSIVE, "cause": doubt, "signature": signature}
    return {}


def _changes_only_duplicates(hazard: Hazard, bundle: Bundle) -> bool:
    """Returns whether the program itself leaves open each element that the race decides."""
    if hazard.changed is None or bundle.why_no_reference:
        return False
    return all(
        np.isin(np.flatnonzero(mask), _left_open(bundle.expected(index))).all()
        for index, mask in enumerate(hazard.changed)
    )


def _left_open(expected: Expected) -> Array:
    if expected.choice_indices is None:
        return np.zeros(0, int)
    if expected.choice_ranks is None:
        return expected.choice_indices
    # The indices of a tie in a sort are a choice too, but have ranks, and excuse nothing.
    return np.compress(expected.choice_ranks[:, 0] < 0, expected.choice_indices)
