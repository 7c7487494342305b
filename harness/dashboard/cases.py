"""Data for a case's page: each cell's evidence, and the chart."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.baselines.outputs import three_digits
from harness.core.errors import UsageError
from harness.dashboard.cells import cell_slug, flags_of
from harness.history.detection import Change
from harness.history.series import Series
from harness.reporting.cell_view import evidence_for, figure_rows
from harness.reporting.findings import detail_lines
from harness.reporting.picture import error_map_svg
from harness.reporting.tables import agreement
from harness.runs.store import Run

_LOG_BYTES = 6000


@dataclass(frozen=True)
class CellView:
    series: Series
    same_bits: list[str]

    @property
    def lines(self) -> list[str]:
        result = self.series.result
        return list(dict.fromkeys([*filter(None, [result.cause]), *detail_lines(result)]))

    @property
    def facts(self) -> list[tuple[str, str]]:
        r, run = self.series.result, self.series.last.run
        rows = [
            *figure_rows(r),
            ("parameters", ", ".join(f"{name}={value}" for name, value in r.params.items())),
            ("compiled", f"for {r.target} by IREE {r.iree}, with seed {r.seed}"),
            ("executed on", f"{r.device} ({r.executed_on}, {r.driver})" if r.device else "nothing"),
            ("flags", flags_of(self.series)),
            ("own bound", r.bound or ""),
            ("run", f"{run.name}, on {run.record.machine.name}"),
        ]
        return [(label, value) for label, value in rows if value]

    @property
    def logs(self) -> list[tuple[str, str]]:
        folder = _folder(self.series)
        paths = sorted(folder.glob("*.log")) if folder else []
        return [(p.name, _head_and_tail(p)) for p in paths if p.is_file() and not p.is_symlink()]


def cell_views(cells: Sequence[Series]) -> list[CellView]:
    """Returns a view of each cell: failures first, and cells that are no longer run last."""
    ordered = sorted(cells, key=lambda s: (bool(s.gone_in), not s.last.status.failed))
    current = [series for series in ordered if not series.gone_in]
    same = dict(zip(current, agreement([series.result for series in current]), strict=True))
    return [CellView(series, same.get(series, [])) for series in ordered]


def _folder(series: Series) -> Path | None:
    """Returns the cell's directory, or None if outside the run, so that a site leaks no files."""
    run, files = series.last.run.directory.resolve(), series.result.files
    return folder if files and (folder := (run / files).resolve()).is_relative_to(run) else None


def _head_and_tail(log: Path) -> str:
    """Returns a log's start and end: a compiler's error comes first, and a traceback's last."""
    with log.open("rb") as file:
        data, size = file.read(_LOG_BYTES), os.fstat(file.fileno()).st_size
        if size > _LOG_BYTES:
            half = _LOG_BYTES // 2
            file.seek(size - half)
            gap = f"\n[{size - _LOG_BYTES:,} bytes left out]\n".encode()
            data = data[:half] + gap + file.read()
    return data.decode(errors="replace")


def pictures(cells: Sequence[Series]) -> Iterator[tuple[Series, str]]:
    """Yields the error map of each cell that has one, worst first."""
    executed = [series for series in cells if series.last.executed_on and _folder(series)]
    executed.sort(key=lambda s: (s.last.status.failed, s.last.error_ratio or 0), reverse=True)
    for series in executed:
        result = series.result
        try:
            evidence = evidence_for(Run(series.last.run.directory, {}, []), result)
            picture = evidence and error_map_svg(f"{result.cell_name}: {result.status}", evidence)
        except (UsageError, LookupError, TypeError, ArithmeticError):  # show figures only
            continue
        if picture:
            yield series, picture


def chart_data(cells: Sequence[Series], changes: Sequence[Change]) -> dict[str, Any]:
    several = len({series.last.run.machine for series in cells}) > 1
    marks: dict[int, dict[str, bool]] = {}
    for change in changes:
        if change.kind.is_bad or change.kind.is_good:
            marks.setdefault(change.since.index, {})[change.kind] = change.kind.is_bad
    return {
        "series": [_trace(series, with_host=several) for series in cells],
        "marks": [
            {"run": run, "text": ", ".join(kinds), "bad": any(kinds.values())}
            for run, kinds in sorted(marks.items())
        ],
    }


def _trace(series: Series, *, with_host: bool) -> dict[str, Any]:
    result, points = series.result, series.points
    words = [
        result.backend,
        result.variant,
        result.label_suffix.strip(),
        "" if series.executed_on == "hardware" else f"({series.executed_on or 'compiled only'})",
        f"on {series.last.run.machine.name}" if with_host else "",
        f"until {series.last.run.label}" if series.gone_in else "",
    ]
    return {
        "name": " ".join(filter(None, words)),
        "anchor": cell_slug(series),
        "aside": result.flag_trial not in (None, "none", "all"),
        "run": [point.run.index for point in points],
        "status": [point.status for point in points],
        "ratio": [three_digits(point.error_ratio) for point in points],
        "largest": [three_digits(point.max_abs_error) for point in points],
    }
