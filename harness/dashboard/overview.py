"""What the front page says of each cell, and the fields that its search looks in."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from harness.core.status import Status
from harness.dashboard import cells
from harness.history.detection import Kind
from harness.history.faults import fault_name
from harness.history.headline import tally
from harness.history.points import Point
from harness.history.review import Review
from harness.history.series import Series
from harness.reporting.text import ALLOWANCE_MARK, counted

_TILES = {"pass": "passing", "fail": "failing"}


@dataclass(frozen=True)
class Tile:
    label: str
    count: int
    status: str  # the matrix's filter that lists its cells
    notes: list[str]


class Overview:
    def __init__(self, review: Review) -> None:
        self._review = review
        self._cells = review.history.current
        self._fresh = {c.series: c.kind for c in reversed(review.news)}

    @property
    def tiles(self) -> list[Tile]:
        passes = [point for point in self._review.points if point.status is Status.PASS]
        failing = [series for series in self._cells if series.last.status.failed]
        new = sum(series in self._review.newly_failing for series in failing)
        notes = {
            "pass": {
                "not on hardware": sum(point.is_off_hardware for point in passes),
                "with a caveat": len(self.with_caveats),
            },
            "fail": {"new": new, "older": len(failing) - new},
        }
        return [
            Tile(
                "compiled only" if word == "compiled" else word,
                count,
                _TILES.get(word, "not executed"),
                [f"{n:,} {note}" for note, n in notes.get(word, {}).items() if n],
            )
            for word, count in tally(self._review.points).items()
            if count or word in _TILES
        ]

    @property
    def with_caveats(self) -> list[Series]:
        """The passes that mean less than a pass usually does."""
        return [s for s in self._cells if s.last.status is Status.PASS and _has_caveat(s.last)]

    @property
    def stale(self) -> int:
        return sum(not self._review.is_recent(point.run) for point in self._review.points)

    @property
    def bits(self) -> Counter[bool | None]:
        """Counts last night's cells by whether they gave the bits of their previous run."""
        recent = (s for s in self._cells if self._review.is_recent(s.last.run))
        return Counter(cells.last_movement(series).same_bits for series in recent)

    def statuses(self, series: Series) -> list[str]:
        """Returns the choices of the Status filter that show the cell."""
        point, kind = series.last, self._fresh.get(series, Kind.APPEARED)
        is_recent = self._review.is_recent(point.run)
        choices = {
            "failing": point.status.failed,
            "passing": point.status is Status.PASS,
            "not executed": cells.outcome(point) == "idle",
            "new": kind is not Kind.APPEARED,
            "flaky": self._review.timelines[series].is_flaky,
            "new bits": is_recent and cells.last_movement(series).same_bits is False,
            "with a caveat": point.status is Status.PASS and _has_caveat(point),
        }
        return [name for name, applies in choices.items() if applies]

    def news(self, series: Series) -> Kind | None:
        kind = self._fresh.get(series)
        return None if kind is Kind.APPEARED else kind

    def notes(self, series: Series) -> Iterator[str]:
        """Yields the few words below a cell's verdict."""
        point, review = series.last, self._review
        if review.timelines[series].is_flaky and self.news(series) is not Kind.FLAKY:
            yield "flaky"
        if point.cause_kind not in (None, "unknown"):
            yield str(point.cause_kind)
        if point.known:
            yield "fits a known fault"
        if point.failing_seeds and len(point.seeds) > 1:
            yield f"{len(point.failing_seeds)} of {counted(len(point.seeds), 'seed')}"
        if point.unchecked:
            yield f"{point.unchecked:,} unchecked"
        if not review.is_recent(point.run):
            yield f"as of {point.run.label}"
        elif point.run.iree != review.latest.iree:
            yield f"IREE {point.run.iree}"

    def terms(self, series: Series) -> list[str]:
        """Returns the cell's own fields to search in. Its row and column have the others."""
        point, result = series.last, series.result
        bisection = self._review.bisection_of(series, point) if point.status.failed else None
        culprit = bisection.culprit if bisection else None
        is_old_failure = point.status.failed and series not in self._review.newly_failing
        terms = [
            fault_name(point) if point.status.failed else point.status,
            point.cause_kind,
            "compiled only" * (point.status is Status.COMPILED),
            "still failing" * is_old_failure,
            self._fresh.get(series),
            *point.symptoms,
            "NaN" * bool(point.nan_count),
            "infinity" * bool(point.inf_count),
            "exact" * (point.status is Status.PASS and point.max_abs_error == 0),
            result.operation,
            *(fault.name for fault in result.known_faults),
            cells.flags_of(series),
            "allowance" * (ALLOWANCE_MARK in point.caveats),
            "no kernel" * (result.kernel_ran is False),
            *cells.last_movement(series).text.split(", "),
            *(["bisected"] if bisection else []),
            *([culprit.phase, culprit.pass_name, culprit.dispatch] if culprit else []),
            *self.notes(series),
        ]
        return list(dict.fromkeys(filter(None, terms)))


def _has_caveat(point: Point) -> bool:
    return bool(point.caveats or point.unchecked)
