"""Data for the chart of a case's error over time."""

from collections.abc import Sequence
from typing import Any

from harness.baselines.outputs import three_digits
from harness.core.status import Status
from harness.dashboard.cells import anchor, flags_of, past_anchors
from harness.history.detection import Change
from harness.history.points import Point
from harness.history.records import PastRun
from harness.history.series import Series

_WITH_FIGURES = (Status.PASS, Status.MISMATCH, Status.INCONCLUSIVE)


def chart_data(cells: Sequence[Series], changes: Sequence[Change]) -> dict[str, Any]:
    runs = sorted({point.run for s in cells for point in s.points}, key=lambda run: run.index)
    position = {run: x for x, run in enumerate(runs)}
    marks: dict[int, dict[str, bool]] = {}
    for change in changes:
        if change.kind.is_bad or change.kind.is_good:
            marks.setdefault(position[change.since], {})[change.kind] = change.kind.is_bad
    states: dict[tuple[object, ...], int] = {}

    def state(p: Point) -> int:
        place = p.executed_on if p.is_off_hardware else None
        own = p.status, p.status.failed, _band(p), place, p.caveats
        return states.setdefault(own, len(states))

    traces = [
        {
            "name": name,
            "anchor": anchor(series, series.last),
            "past": past_anchors(series),
            "aside": series.result.flag_trial not in (None, "none", "all"),
            "x": [position[point.run] for point in series.points],
            "state": list(map(state, series.points)),
            "ratio": list(map(_ratio, series.points)),
            "largest": [three_digits(point.max_abs_error) for point in series.points],
        }
        for series, name in zip(cells, _names(cells), strict=True)
    ]
    fields = "status", "failed", "band", "place", "caveats"
    return {
        "runs": [
            {"name": run.name, "index": run.index, "iree": run.iree, "tick": tick}
            for run, tick in zip(runs, _ticks(runs), strict=True)
        ],
        "series": traces,
        "states": [dict(zip(fields, values, strict=True)) for values in states],
        "marks": [
            {"x": x, "text": ", ".join(kinds), "bad": any(kinds.values())}
            for x, kinds in sorted(marks.items())
        ],
    }


def _band(point: Point) -> str | None:
    """Names the band of a result that has no true place on a numbered axis."""
    if point.is_not_finite:  # its figures leave out the very elements that are wrong
        return "NaN or inf"
    if point.status not in _WITH_FIGURES:
        return point.status
    return "exact" if point.status is Status.PASS and point.max_abs_error == 0 else None


def _ratio(point: Point) -> float | None:
    return None if point.status is Status.INCONCLUSIVE else three_digits(point.error_ratio)


def _ticks(runs: Sequence[PastRun]) -> list[str]:
    by_release = len({run.iree for run in runs}) == len(runs) and all(
        run.shares_its_day or run.is_backfilled for run in runs
    )
    return [run.iree if by_release or run.is_backfilled else run.label for run in runs]


def _names(cells: Sequence[Series]) -> list[str]:
    several = len({series.last.run.machine for series in cells}) > 1

    def name(series: Series) -> str:
        result, has_executed = series.result, any(point.executed_on for point in series.points)
        place = series.executed_on if has_executed else "not executed"
        words = [
            result.backend,
            result.variant,
            result.label_suffix.strip(),
            "" if place == "hardware" else f"({place})",
            f"on {series.last.run.machine.name}" if several else "",
            f"until {series.last.run.label}" if series.gone_in else "",
        ]
        return " ".join(filter(None, words))

    names = list(map(name, cells))
    return [
        own if names.count(own) == 1 else f"{own}, {s.device or 'no device'} {flags_of(s)}".strip()
        for own, s in zip(names, cells, strict=True)
    ]
