"""Adds a run to a history, rebuilds its site and prints a summary. Fails only on new problems."""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from harness.cli import options, terminal
from harness.core.errors import UsageError
from harness.dashboard import output, site
from harness.history import regressions, summary
from harness.history.headline import coverage_warnings
from harness.history.review import Review
from harness.history.series import read_history
from harness.iree.releases import is_release, version_key
from harness.runs import runner, store
from harness.runs.request import Request, make_request
from harness.runs.store import Run
from harness.system.files import write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the history")
    text = "a directory of runs, created if need be"
    group.add_argument("--history", type=Path, required=True, metavar="DIR", help=text)
    text = "where the site goes (default: site/ in the history)"
    group.add_argument("--site", type=Path, metavar="DIR", help=text)
    text = "instead of one run, add a run for each of these IREE releases"
    group.add_argument("--backfill", metavar="V1,V2,...", help=text)
    text = "bisect each new regression, and attach the answer"
    group.add_argument("--bisect", action="store_true", help=text)
    options.add_run_options(parser)


def main(arguments: argparse.Namespace) -> int:
    history: Path = arguments.history
    out: Path = arguments.site or history / "site"
    request = make_request(vars(arguments), Path.cwd())
    _check(arguments, out)
    added = []
    for own in _requests(request, history, arguments.backfill):
        run = runner.run(own, arguments.command, terminal.progress)
        site.publish(run)
        added.append((own, run))
        _log(f"Added {run.directory}")
    if arguments.bisect:
        review = Review(read_history(history))
        for own, run in added:
            regressions.bisect_new(review, own, run, _log)
            site.write_run_page(run)
    return _conclude(site.write_site(history, out), [run for _, run in added], out)


def _check(arguments: argparse.Namespace, out: Path) -> None:
    """Checks the options first, so that a mistake does not show only after the run."""
    history: Path = arguments.history
    if history.exists() and (not history.is_dir() or store.is_run(history)):
        raise UsageError(f"{history} is not a directory of runs. Name one, or a new directory.")
    if arguments.backfill is not None and (arguments.iree or arguments.out):
        raise UsageError("--backfill chooses each run's --iree and --out. Drop them.")
    if arguments.shard:
        raise UsageError(
            "a history takes whole runs. Use `numerics run --shard`, then `numerics merge` with "
            f"--out {history}/NAME, and `numerics dashboard`."
        )
    if arguments.bisect and arguments.scheduler:
        raise UsageError("--bisect works on this machine's devices, not a cluster's. Drop one.")
    if arguments.resume and not arguments.out:
        raise UsageError("--resume needs --out, with the directory of the run to finish.")
    if arguments.out and Path(arguments.out).resolve().parent != history.resolve():
        raise UsageError(f"--out names the run, which must lie in the history: {history}/NAME.")
    taken = [history, *map(Path, filter(None, [arguments.out]))]
    if any(path.resolve().is_relative_to(out.resolve()) for path in taken):
        raise UsageError(f"the site in {out} needs a directory of its own. Name one with --site.")
    output.check_site_directory(out)
    site.chart_library()


def _requests(request: Request, history: Path, backfill: str | None) -> Iterator[Request]:
    if backfill is None:
        yield replace(request, default_out=str(history / f"{datetime.now(UTC):%Y%m%d-%H%M%S}"))
        return
    releases = list(dict.fromkeys(name.strip() for name in backfill.split(",")))
    if wrong := [name for name in releases if not is_release(name)]:
        raise UsageError(f"--backfill takes releases, as in 3.10.0,3.11.0, not '{wrong[0]}'.")
    for release in sorted(releases, key=version_key):
        yield replace(request, iree=release, default_out=str(history / f"iree-{release}"))


def _log(line: str) -> None:
    print(line, file=sys.stderr)


def _conclude(review: Review, added: list[Run], out: Path) -> int:
    """Prints the summary of the last run that this command added, and returns the exit status."""
    ours = [review.history.run_named(run.directory.name) for run in added]
    run, own = added[-1], ours[-1]
    # A release backfilled behind later runs is history, so its changes are not reported as new.
    told = review.news if own.is_backfilled else review.changes
    changes = [change for change in told if change.reported_in is own]
    past = [c for c in review.changes if c.reported_in in ours and c not in changes]
    lines = summary.summary(review, own, changes, past)
    text = summary.as_markdown(lines)
    with store.writing_to(run.directory):
        write_atomically(run.directory / summary.FILE_NAME, text)
    if sys.stdout.isatty():
        terminal.show(summary.for_terminal(lines))
    else:
        print(text, end="")
    _log(f"Site: {out / 'index.html'}")
    falls_short = any(coverage_warnings(run.results, own.record.require))
    falls_short |= terminal.warn_of_machine_faults(r for each in added for r in each.results)
    return 1 if falls_short or any(change.is_alarm for change in changes) else 0
