"""The evidence for each cell of a case."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.core.errors import UsageError
from harness.core.result import Result
from harness.dashboard.cells import anchor, flags_of, last_movement
from harness.dashboard.errors import Errors
from harness.history.points import Point, readable
from harness.history.review import Review
from harness.history.series import Series
from harness.reporting.cell_view import evidence_for, figure_rows
from harness.reporting.findings import detail_lines
from harness.reporting.text import spell_ratios
from harness.runs.store import Run

_LOG_BYTES = 6000


@dataclass(eq=False)
class CellView:
    """A cell's latest result, or the last of an earlier failure."""

    series: Series
    point: Point
    result: Result
    same_bits: Sequence[str] = ()
    errors: Errors | None = None
    is_map_left_out: bool = False

    @property
    def anchor(self) -> str:
        return anchor(self.series, self.point)

    @property
    def lines(self) -> list[str]:
        stored = [*filter(None, [self.result.cause]), *detail_lines(self.result)]
        stored = [line for line in stored if line not in self.point.known]  # those have a box
        return list(dict.fromkeys([*map(self._readable, stored), *self.point.remarks]))

    @property
    def evidence(self) -> list[str]:
        return list(map(self._readable, self.result.evidence))

    def _readable(self, sentence: str) -> str:
        return readable(sentence, self.result, self.point.run)

    @property
    def facts(self) -> list[tuple[str, str]]:
        r, points = self.result, self.series.points
        exported = {"updates": r.updates, "weights": r.weights}
        moved = last_movement(self.series).text if self.point is points[-1] else ""
        rows = [
            ("kind of cause", r.cause_kind),
            ("reference", r.reference),
            ("seeds", self._seeds),
            *((label, spell_ratios(value)) for label, value in figure_rows(r)),
            ("code and bits", moved and f"{moved} since {points[-2].run.title}"),
            ("parameters", ", ".join(f"{name}={value}" for name, value in r.params.items())),
            ("compiler", f"IREE {r.iree}, for {r.target}, with seed {r.seed}"),
            ("exported", ", ".join(f"{name}: {how}" for name, how in exported.items() if how)),
            ("executed on", f"{r.device} ({r.executed_on}, {r.driver})" if r.device else "nothing"),
            ("flags", flags_of(self.series)),
            ("own bound", r.bound),
        ]
        return [(label, value) for label, value in rows if value]

    @property
    def _seeds(self) -> str:
        if len(self.point.seeds) < 2:
            return ""
        text = f"{', '.join(map(str, self.point.seeds))}. The worst, {self.result.seed}, is shown."
        is_mean = self.point.error_ratio != self.result.error_ratio
        return text + " The ratio in the heading is the geometric mean of all." * is_mean

    @property
    def logs(self) -> list[tuple[str, str]]:
        paths = sorted(self.folder.glob("*.log")) if self.folder else []
        return [(p.name, _head_and_tail(p)) for p in paths if p.is_file() and not p.is_symlink()]

    @property
    def folder(self) -> Path | None:
        """The cell's directory, or None if outside the run, so that a site leaks no files."""
        if not self.result.files:
            return None
        run = self.point.run.directory.resolve()
        return (
            folder if (folder := (run / self.result.files).resolve()).is_relative_to(run) else None
        )


def cell_views(cells: Sequence[Series], review: Review) -> list[CellView]:
    """Returns a view of each cell: new failures first, and cells that are no longer run last."""

    def rank(series: Series) -> tuple[bool, bool, bool]:
        return (
            bool(series.gone_in),
            series not in review.newly_failing,
            not series.last.status.failed,
        )

    def bits(series: Series) -> object:
        return series.result.label, series.first.variant, series.last.bits

    alike: dict[object, list[Series]] = {}
    for series in cells:
        if series.last.bits is not None and not series.gone_in:
            alike.setdefault(bits(series), []).append(series)
    views = []
    for series in sorted(cells, key=rank):
        others = (review.place(s, s.last) for s in alike.get(bits(series), []) if s is not series)
        views.append(CellView(series, series.last, series.result, list(dict.fromkeys(others))))
    return views


def ended_views(cells: Sequence[Series]) -> list[CellView]:
    """Returns a view of each earlier failure, the latest first."""
    views = [CellView(s, ended.last, ended.result) for s in cells for ended in s.ended_failures]
    return sorted(views, key=lambda view: -view.point.run.index)


def add_error_maps(views: Iterable[CellView], limit: int) -> None:
    """Reads the evidence of the worst views that have any, up to the limit."""
    executed = [view for view in views if view.point.executed_on and view.folder]
    executed.sort(key=lambda view: (view.point.status.failed, view.point.size), reverse=True)
    for view in executed[:limit]:
        try:
            evidence = evidence_for(Run(view.point.run.directory, {}, []), view.result)
            view.errors = Errors.of(evidence) if evidence else None
        except (UsageError, LookupError, TypeError, ValueError, ArithmeticError, AttributeError):
            continue  # the file is damaged, and the figures still stand
    for view in executed[limit:]:
        view.is_map_left_out = True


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
