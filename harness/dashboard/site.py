"""Builds the site of a history, and the page of a single run."""

import importlib.util
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import jinja2

from harness.core.errors import UsageError
from harness.dashboard import cases, cells, output
from harness.dashboard.run_data import run_files
from harness.history.detection import Change, Kind
from harness.history.flag_effects import flag_tables
from harness.history.records import run_directories
from harness.history.review import Review, tally
from harness.history.series import Series, read_history
from harness.reporting.report import write_reports
from harness.reporting.text import caveats, counted
from harness.runs.store import PAGE, Run, writing_to

_HERE = Path(__file__).parent
# Error maps are large, so only the worst cells get one.
_PICTURES_OF_A_CASE, _PICTURES_OF_A_RUN = 4, 6
_EARLIER_RUNS = 12


def chart_library() -> Path:
    """Returns the path of plotly.min.js, without importing plotly."""
    spec = importlib.util.find_spec("plotly")
    package = Path(spec.origin).parent if spec and spec.origin else None
    script = package and package / "package_data/plotly.min.js"
    if not (script and script.is_file()):
        raise UsageError("the site's charts need plotly: pip install plotly")
    return script


def write_site(history: Path, out: Path) -> Review:
    library = chart_library()
    run_directories(history)  # rejects a wrong path before anything is written
    # Read the history under the lock, so that the later of two writers sees both their runs.
    with output.locked(out):
        review = Review(read_history(history))
        files = {"assets/plotly.min.js": library.read_text("utf-8")}
        for path in (_HERE / "static").iterdir():
            files[f"assets/{path.name}"] = path.read_text("utf-8")
        files.update(run_files(review.history))
        files.update(_Pages(review, is_single=False).of_history())
        output.replace_site(out, files)
    return review


def publish(run: Run) -> None:
    """Writes a run's Markdown report, CSV table and HTML page beside its results."""
    write_reports(run)
    write_run_page(run)


def write_run_page(run: Run) -> Path:
    pages = _Pages(Review(read_history(run.directory)), is_single=True)
    with writing_to(run.directory):
        output.write_files(run.directory, dict(pages.of_run()))
    return run.directory / PAGE


class _Pages:
    def __init__(self, review: Review, *, is_single: bool) -> None:
        self._review = review
        self._cells = review.history.current
        self._cases: dict[str, list[Series]] = {}
        for series in review.history.series:
            self._cases.setdefault(series.first.case_id, []).append(series)
        self._pictures: dict[Series, str] = {}
        self._templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader([_HERE / "templates", _HERE / "static"]),
            autoescape=jinja2.select_autoescape(["html"]),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.globals.update(
            review=review,
            single=is_single,
            look=cells,
            caveats=caveats,
            counted=counted,
            pictures=self._pictures,
            fresh={c.series: c.kind for c in reversed(review.news) if c.kind is not Kind.APPEARED},
            flag_tables=flag_tables(self._cells),
        )

    def of_run(self) -> Iterator[tuple[str, str]]:
        failing = ([s for s in own if s.last.status.failed] for own in self._cases.values())
        worst = (next(cases.pictures(own), None) for own in failing)
        yield from map(self._picture, itertools.islice(filter(None, worst), _PICTURES_OF_A_RUN))
        yield self._index(views=list(map(cases.cell_views, self._cases.values())))

    def of_history(self) -> Iterator[tuple[str, str]]:
        changes: dict[str, list[Change]] = {}
        for change in self._review.changes:
            changes.setdefault(change.series.first.case_id, []).append(change)
        for case_id, own in self._cases.items():
            yield from self._case(own, changes.get(case_id, []))
        yield self._page("flags.html")
        yield self._page("compare.html")
        yield self._index()  # last, so that it never links to a page not yet written

    def _case(self, own: Sequence[Series], changes: Sequence[Change]) -> Iterator[tuple[str, str]]:
        count = max(1, min(_PICTURES_OF_A_CASE, sum(s.last.status.failed for s in own)))
        yield from map(self._picture, itertools.islice(cases.pictures(own), count))
        _, text = self._page(
            "case.html",
            views=cases.cell_views(own),
            chart=cases.chart_data(own, changes),
            faults=self._review.faults(changes),
        )
        yield f"cases/{cells.case_slug(own[0])}.html", text

    def _index(self, **values: object) -> tuple[str, str]:
        review = self._review
        news = set(review.news)
        earlier = [change for change in review.changes if change not in news]
        runs = sorted({change.reported_in.index for change in earlier})[-_EARLIER_RUNS:]
        columns, rows = cells.matrix(self._cells)
        return self._page(
            "index.html",
            headline=review.headline,
            tally=tally(review.points),
            news=sorted(review.faults(review.news), key=lambda f: list(Kind).index(f.kind)),
            earlier=review.faults(change for change in earlier if change.reported_in.index in runs),
            columns=columns,
            width=sum(len(column.variants) for column in columns),
            rows=rows,
            **values,
        )

    def _picture(self, drawn: tuple[Series, str]) -> tuple[str, str]:
        series, svg = drawn
        self._pictures[series] = f"pictures/{cells.cell_slug(series)}.svg"
        return self._pictures[series], svg

    def _page(self, name: str, **values: object) -> tuple[str, str]:
        return name, self._templates.get_template(name).render(page=name, **values)
