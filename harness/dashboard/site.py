"""Builds the site of a history, and the page of a single run."""

import importlib.util
from collections.abc import Iterator, Sequence
from pathlib import Path

import jinja2

from harness.core.errors import UsageError
from harness.dashboard import cases, cells, output, run_data
from harness.dashboard.chart import chart_data
from harness.dashboard.matrix import matrix
from harness.dashboard.overview import Overview
from harness.history.detection import Change, Kind
from harness.history.faults import Fault, span
from harness.history.flag_effects import flag_tables
from harness.history.records import run_directories
from harness.history.review import Review
from harness.history.series import Series, read_history
from harness.reporting.picture import MAP_UNIT
from harness.reporting.report import write_reports
from harness.reporting.text import counted
from harness.runs.store import PAGE, Run, writing_to

_HERE = Path(__file__).parent
# An error map with its worst elements takes 3 to 12 kB.
_MAPS_ON_A_PAGE = 200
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


def _by_weight(fault: Fault) -> tuple[int, bool, int]:
    return (
        list(Kind).index(fault.kind),
        not fault.cases[0].first.after.status.failed,
        -len(fault.changes),
    )


class _Pages:
    def __init__(self, review: Review, *, is_single: bool) -> None:
        self._review = review
        self._cells = review.history.current
        self._cases: dict[str, list[Series]] = {}
        for series in review.history.series:
            self._cases.setdefault(series.first.case_id, []).append(series)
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
            span=span,
            map_unit=MAP_UNIT,
            counted=counted,
            flag_tables=flag_tables(self._cells),
        )

    def of_run(self) -> Iterator[tuple[str, str]]:
        views = [cases.cell_views(own, self._review) for own in self._cases.values()]
        cases.add_error_maps((view for own in views for view in own), _MAPS_ON_A_PAGE)
        yield self._index(cases=views)

    def of_history(self) -> Iterator[tuple[str, str]]:
        review = self._review
        before = run_data.counterparts(review.history)
        yield from run_data.run_files(review, before)
        changes: dict[str, list[Change]] = {}
        for change in review.changes:
            changes.setdefault(change.series.first.case_id, []).append(change)
        for case_id, own in self._cases.items():
            yield self._case(own, changes.get(case_id, []))
        yield self._page("flags.html")
        yield self._page("run.html")
        yield self._page("compare.html", before=before, after=run_data.opening_run(review, before))
        yield self._index(before=before)  # last, so that it never links to a page not yet written

    def _case(self, own: Sequence[Series], changes: Sequence[Change]) -> tuple[str, str]:
        views, ended = cases.cell_views(own, self._review), cases.ended_views(own)
        cases.add_error_maps([*views, *ended], _MAPS_ON_A_PAGE)
        faults, chart = self._review.faults(changes), chart_data(own, changes)
        _, text = self._page("case.html", views=views, ended=ended, chart=chart, faults=faults)
        return cells.case_page(own[0]), text

    def _index(self, **values: object) -> tuple[str, str]:
        review = self._review
        news = set(review.news)
        earlier = [change for change in review.changes if change not in news]
        runs = sorted({change.reported_in.index for change in earlier})[-_EARLIER_RUNS:]
        columns, rows = matrix(self._cells)
        return self._page(
            "index.html",
            overview=Overview(review),
            news=sorted(review.faults(review.news), key=_by_weight),
            earlier=review.faults(change for change in earlier if change.reported_in.index in runs),
            columns=columns,
            rows=rows,
            **values,
        )

    def _page(self, name: str, **values: object) -> tuple[str, str]:
        return name, self._templates.get_template(name).render(page=name, **values)
