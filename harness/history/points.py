"""A compact form of a result, so that a year of runs fits in memory."""

import math
import statistics
import sys
from collections.abc import Sequence
from typing import cast

import msgspec

from harness.baselines.file import Entry
from harness.baselines.outputs import OutputEntry, outputs_of, three_digits
from harness.core.result import Result
from harness.core.status import Status, Symptom
from harness.history.records import PastRun
from harness.reporting.text import brief


class Point(msgspec.Struct, gc=False):
    """One cell's result in one run."""

    run: PastRun
    status: Status
    executed_on: str | None
    seed: int
    driver: str | None
    case_hash: str | None
    signature: str | None
    symptoms: tuple[Symptom, ...]
    cause: str | None
    cause_kind: str | None
    reproduce: str
    error_ratio: float | None
    ratio_noise: float | None
    rms_error: float | None
    max_abs_error: float | None
    nan_count: int | None
    inf_count: int | None
    is_machine_fault: bool
    seeds: tuple[int, ...]
    outputs: tuple[OutputEntry, ...]

    @property
    def brief(self) -> str:
        return brief(cast(Result, self))  # Point has the fields that brief reads

    @property
    def entry(self) -> Entry:
        """The point as a baseline entry for `change_between`, which ignores the cell's identity."""
        return Entry(
            case_id="",
            params="",
            variant="",
            target="",
            executed_on=self.executed_on,
            status=self.status,
            signature=self.signature,
            ratio=three_digits(self.error_ratio),
            noise=self.ratio_noise,
            rms=three_digits(self.rms_error),
            max_abs=three_digits(self.max_abs_error),
            not_finite=(self.nan_count or 0) + (self.inf_count or 0) or None,
            seed=self.seed,
            seeds=self.seeds,
            outputs=self.outputs,
        )


def pooled(seeds: Sequence[Result]) -> tuple[Result, float | None]:
    """Returns the worst seed's result and an error ratio: the geometric mean if it passes."""
    # A seed lost to a machine fault might have failed, so it ranks as worse than a pass.
    worst = max(seeds, key=lambda r: (r.status.failed, r.is_machine_fault, r.rms_error or 0))
    logs = [math.log(result.error_ratio) for result in seeds if result.error_ratio]
    has_mean = worst.status is Status.PASS and len(logs) > 1
    return worst, math.exp(statistics.fmean(logs)) if has_mean else worst.error_ratio


def point_of(
    run: PastRun, result: Result, error_ratio: float | None, seeds: Sequence[Result] = ()
) -> Point:
    """Converts a result to a point, interning the strings, which repeat from run to run."""
    once, has_outputs = sys.intern, bool(result.outputs)
    return Point(
        run,
        result.status,
        result.executed_on and once(result.executed_on),
        result.seed,
        result.driver and once(result.driver),
        result.case_hash and once(result.case_hash),
        result.signature and once(result.signature),
        result.symptoms,
        result.cause and once(result.cause),
        result.cause_kind and once(result.cause_kind),
        once(result.reproduce),
        error_ratio,
        result.ratio_noise,
        result.rms_error,
        result.max_abs_error,
        result.nan_count,
        result.inf_count,
        result.is_machine_fault,
        tuple(each.seed for each in seeds) if has_outputs else (),
        outputs_of(seeds) if has_outputs else (),
    )
