"""Evaluates cells, prints the table and writes a run. With no selector, the smoke suite."""

import argparse
from pathlib import Path

from harness.cli import options, terminal
from harness.questions.dashboard.site import write_run_page
from harness.questions.report import terminal_report, write_reports
from harness.runs import runner
from harness.runs.request import make_request

add_arguments = options.add_run_options


def main(arguments: argparse.Namespace) -> int:
    run = runner.run(
        make_request(vars(arguments), Path.cwd()), arguments.command, terminal.progress
    )
    write_reports(run)
    write_run_page(run)
    terminal.show(terminal_report(run, terminal.width()))
    print(f"Results: {run.directory}")
    return 0 if runner.succeeded(run) else 1
