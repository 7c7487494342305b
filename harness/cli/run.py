"""Evaluates cells, prints the table and writes a run. With no selector, the smoke suite."""

import argparse
from pathlib import Path

from harness.cli import options, terminal
from harness.dashboard.site import publish
from harness.reporting.report import terminal_report
from harness.runs import runner
from harness.runs.request import make_request
from harness.runs.store import Run

add_arguments = options.add_run_options


def main(arguments: argparse.Namespace) -> int:
    request = make_request(vars(arguments), Path.cwd())
    return conclude(runner.run(request, arguments.command, terminal.progress))


def conclude(run: Run) -> int:
    publish(run)
    terminal.show(terminal_report(run, terminal.width()))
    print(f"Results: {run.directory}")
    terminal.warn_of_machine_faults(run.results)
    return 0 if runner.succeeded(run) else 1
