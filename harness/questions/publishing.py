"""The files for people that go beside a run's results."""

from harness.questions.dashboard.site import write_run_page
from harness.questions.report import write_reports
from harness.runs.store import Run


def publish(run: Run) -> None:
    write_reports(run)
    write_run_page(run)
