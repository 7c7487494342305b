"""The figures of a cell's several outputs, as baselines and histories keep them."""

import math
import statistics
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec

from harness.core.result import OutputResult, Result
from harness.core.status import Status

_Size = Annotated[float, msgspec.Meta(ge=0, le=sys.float_info.max)] | None


class OutputEntry(msgspec.Struct, frozen=True, gc=False, forbid_unknown_fields=True):
    name: str
    status: Status
    ratio: _Size = None
    noise: _Size = None
    rms: _Size = None
    max_abs: _Size = None
    not_finite: Annotated[int, msgspec.Meta(ge=0, le=sys.maxsize)] | None = None


def severity(status: Status) -> int:
    return status.failed + (status is Status.MISMATCH)


def three_digits(value: float | None) -> float | None:
    rounded = math.nan if value is None else float(f"{value:.3g}")
    return rounded if math.isfinite(rounded) else None


def outputs_of(seeds: Sequence[Result]) -> tuple[OutputEntry, ...]:
    """Pools each output over a cell's seeds by itself, since each has its own worst seed."""
    by_name: dict[str, list[OutputResult]] = {}
    for result in seeds:
        seen = Counter[str]()  # two updated tensors can have one name
        for output in result.outputs:
            seen[output.name] += 1
            name = output.name + f" ({seen[output.name]})" * (seen[output.name] > 1)
            by_name.setdefault(name, []).append(output)
    return tuple(_pooled(name, own) for name, own in by_name.items())


def _pooled(name: str, seeds: Sequence[OutputResult]) -> OutputEntry:
    status = max((output.status for output in seeds), key=severity)
    ratio = _largest(output.error_ratio for output in seeds)
    noise = _largest(output.ratio_noise for output in seeds)
    logs = [math.log(output.error_ratio) for output in seeds if output.error_ratio]
    if len(logs) > 1 and not status.failed:
        ratio = three_digits(math.exp(statistics.fmean(logs)))
        noise = _largest([noise, statistics.stdev(logs)])
    return OutputEntry(
        sys.intern(name),
        status,
        ratio,
        noise,
        _largest(output.rms_error for output in seeds),
        _largest(output.max_abs_error for output in seeds),
        max(output.not_finite for output in seeds) or None,
    )


def _largest(values: Iterable[float | None]) -> float | None:
    return three_digits(max((value for value in values if value is not None), default=None))
