"""Styles and URLs of cells on the site."""

import itertools
import re
from urllib.parse import urlencode

from harness.core.cell import canonical
from harness.core.status import Status
from harness.history.points import Movement, Point, movement
from harness.history.series import Series
from harness.system.cache import key_of

STRIP_RUNS = 16
# Each CSS class for a result has a symbol and a legend text, so none relies on colour alone.
TONES = {
    "pass": ("✓", "pass"),
    "loose": ("✓", "pass, over 2× PyTorch's error"),
    "wrong": ("✕", "mismatch"),
    "gross": ("✕", "mismatch, over 100× or not finite"),
    "error": ("!", "gave no numbers"),
    "unsure": ("?", "inconclusive"),
    "idle": ("○", "not executed"),
}
_TONE_OF = {Status.INCONCLUSIVE: "unsure", Status.COMPILED: "idle", Status.UNSUPPORTED: "idle"}


def tone(point: Point) -> str:
    ratio = point.error_ratio or 0
    if point.status is Status.PASS:
        return "loose" if ratio > 2 else "pass"
    if point.status is Status.MISMATCH:
        return "gross" if ratio > 100 or point.nan_count or point.inf_count else "wrong"
    return _TONE_OF.get(point.status, "error")


def outcome(point: Point) -> str:
    return "failing" if point.status.failed else "passing" if point.executed_on else "idle"


def strip(series: Series) -> list[tuple[str, int]]:
    """Returns the latest outcomes, run-length encoded."""
    outcomes = map(outcome, series.points[-STRIP_RUNS:])
    return [(name, len(list(group))) for name, group in itertools.groupby(outcomes)]


def file_name(name: str, identity: str) -> str:
    """Returns a stable name that is safe in URLs and on any file system."""
    return f"{re.sub(r'[^A-Za-z0-9_]+', '-', name)[:60]}-{key_of(identity)[:8]}"


def case_page(series: Series) -> str:
    return f"cases/{file_name(series.first.case, series.first.case_id)}.html"


def cell_slug(series: Series) -> str:
    line, host = series.first, series.last.run.machine.hosts[0]
    cell = line.case_id, canonical(line.params), line.variant, line.family, line.flags
    key = key_of(cell, line.runtime_flags, series.device, host, *line.export_options)
    return f"cell-{key[:10]}"


def flags_of(series: Series) -> str:
    return " ".join([*series.first.flags, *series.first.runtime_flags])


def anchor(series: Series, point: Point) -> str:
    """Returns the id of the evidence that stands for a point."""
    shown = series.shown_for(point)
    return cell_slug(series) + f"-{key_of(shown.run.name)[:6]}" * (shown is not series.last)


def past_anchors(series: Series) -> list[tuple[int, int, str]]:
    """Returns the first and last run of each earlier failure that is shown, and its id."""
    return [
        (ended.first.run.index, ended.last.run.index, anchor(series, ended.last))
        for ended in series.ended_failures
    ]


def link(series: Series, point: Point | None = None) -> str:
    """Returns the address of a point's evidence. It names the run if that of another is shown."""
    point = point or series.last
    asked = f"?{urlencode({'run': point.run.name}, errors='replace')}"
    is_own = series.shown_for(point) is point
    return f"{case_page(series)}{'' if is_own else asked}#{anchor(series, point)}"


def last_movement(series: Series) -> Movement:
    return movement(*series.points[-2:]) if len(series.points) > 1 else Movement(None, None)
