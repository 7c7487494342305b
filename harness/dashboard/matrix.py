"""Lays out the matrix, with a row for each case in a variant and a column for each device."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from harness.core.cell import canonical
from harness.dashboard.cells import flags_of
from harness.history.series import Series


@dataclass(frozen=True)
class Column:
    sample: Series
    host: str  # empty if the history has only one machine
    has_namesake: bool  # another device of that machine has the same backend


@dataclass(frozen=True)
class Row:
    sample: Series
    label: str
    flags: str  # empty unless needed to distinguish this row from another
    cells: list[Series | None]


def matrix(cells: Sequence[Series]) -> tuple[list[Column], list[Row]]:
    """Leaves out single-flag trials, which have their own tables."""
    cells = [s for s in cells if s.result.flag_trial in (None, "none", "all")]
    places: dict[object, Series] = {}
    for series in cells:
        places.setdefault(series.place, series)
    several = len({series.last.run.machine for series in cells}) > 1
    names = Counter((s.last.run.machine, s.result.backend) for s in places.values())
    backends = list(dict.fromkeys(s.result.backend for s in places.values()))
    columns = [
        Column(
            s,
            s.last.run.machine.name if several else "",
            names[s.last.run.machine, s.result.backend] > 1,
        )
        for s in sorted(places.values(), key=lambda s: backends.index(s.result.backend))
    ]

    # A preset's flags differ by backend, so split a row by flags only if its cells would collide.
    cases: dict[tuple[str, str, str], dict[str, list[Series]]] = {}
    for s in cells:
        key = s.first.case_id, s.result.label, canonical(s.first.params)
        cases.setdefault(key, {}).setdefault(s.first.variant, []).append(s)
    ids = Counter(name for name, _ in {(s.first.case, s.first.case_id) for s in cells})
    rows = []
    for (case_id, label, _), variants in cases.items():
        for group in variants.values():
            is_split = len({s.place for s in group}) < len(group)
            parts: dict[str, dict[object, Series]] = {}
            for s in group:
                parts.setdefault((flags_of(s) or "no flags") if is_split else "", {})[s.place] = s
            first = group[0]
            shown = label if ids[first.first.case] == 1 else case_id + first.result.label_suffix
            for flags, own in parts.items():
                rows.append(Row(first, shown, flags, [own.get(c.sample.place) for c in columns]))
    return columns, rows
