"""Styles and URLs of cells on the site, and the matrix of cases by device and variant."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from harness.core.cell import canonical
from harness.core.status import Status
from harness.history.points import Point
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


def case_slug(series: Series) -> str:
    return file_name(series.first.case, series.first.case_id)


def cell_slug(series: Series) -> str:
    line, host = series.first, series.last.run.machine.hosts[0]
    cell = line.case_id, canonical(line.params), line.variant, line.family, line.flags
    key = key_of(cell, line.runtime_flags, series.device, host, *line.export_options)
    return f"cell-{key[:10]}"


def flags_of(series: Series) -> str:
    return " ".join([*series.first.flags, *series.first.runtime_flags])


@dataclass(frozen=True)
class Column:
    """A device, with a column for each variant."""

    sample: Series
    variants: list[str]
    host: str  # empty if the history has only one machine


@dataclass(frozen=True)
class Row:
    sample: Series
    label: str
    flags: str  # empty unless needed to distinguish this row from another
    cells: list[Series | None]


def matrix(cells: Sequence[Series]) -> tuple[list[Column], list[Row]]:
    """Lays out the matrix, without single-flag trials, which have their own tables."""
    cells = [s for s in cells if s.result.flag_trial in (None, "none", "all")]
    places: dict[object, list[Series]] = {}
    for series in cells:
        places.setdefault(series.place, []).append(series)
    several = len({series.last.run.machine for series in cells}) > 1
    columns = [
        Column(
            own[0],
            list(dict.fromkeys(series.first.variant for series in own)),
            own[0].last.run.machine.name if several else "",
        )
        for own in places.values()
    ]
    slots = [(column.sample.place, name) for column in columns for name in column.variants]

    # A preset's flags differ by backend, so split a row by flags only if its cells would collide.
    groups: dict[tuple[str, str, str], list[Series]] = {}
    for s in cells:
        key = s.first.case_id, s.result.label, canonical(s.first.params)
        groups.setdefault(key, []).append(s)
    ids = Counter(name for name, _ in {(s.first.case, s.first.case_id) for s in cells})
    rows = []
    for (case_id, label, _), group in groups.items():
        name = group[0].first.case
        is_split = len({(s.place, s.first.variant) for s in group}) < len(group)
        parts: dict[str, dict[object, Series]] = {}
        for s in group:
            own_flags = (flags_of(s) or "no flags") if is_split else ""
            parts.setdefault(own_flags, {})[s.place, s.first.variant] = s
        shown = label if ids[name] == 1 else case_id + group[0].result.label_suffix
        rows += [Row(group[0], shown, f, list(map(own.get, slots))) for f, own in parts.items()]
    return columns, rows
