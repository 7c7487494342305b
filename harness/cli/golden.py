"""Updates the baseline from a named run, the latest run, or a new run of the selected cells."""

import argparse
import collections
from dataclasses import replace
from pathlib import Path

from harness.baselines import update
from harness.baselines.file import Baseline, Entry, baseline_file
from harness.cli import options, terminal
from harness.core.errors import UsageError
from harness.core.export_options import EXPORT_OPTIONS
from harness.dashboard.site import publish
from harness.reporting.text import brief, counted, one_line
from harness.runs import runner, store
from harness.runs.request import Request, make_request
from harness.system.cache import cache_directory, key_of, locked
from harness.system.files import relative_to_cwd

_CELL_OPTIONS = (
    *("suites", "sets", "backends", "variants", "seeds", "iree", "devices", "compile_only"),
    *("flags", "flagfiles", "presets", "each_flag", "runtime_flags", "backward", *EXPORT_OPTIONS),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "numerics golden update [RUN | SELECTOR...] [the options of run] [options]"
    parser.add_argument("action", choices=["update"])
    options.add_run_options(parser)
    own = parser.add_argument_group("the baseline")
    text = "the reason to record for new failures (default: their cause)"
    own.add_argument("--reason", metavar="TEXT", help=text)
    own.add_argument("--link", metavar="URL", help="an issue to link to new failures")
    own.add_argument("--prune", action="store_true", help="drop entries that match no case")
    own.add_argument("--dry-run", action="store_true", help="show the changes and write nothing")


def main(arguments: argparse.Namespace) -> int:
    request = make_request(vars(arguments), Path.cwd())
    path = baseline_file(request.baseline, request.root)
    if path.exists():
        Baseline.load(path)  # a damaged file should show before the cells run, not after
    run = _run(request, arguments)
    if run.shard and not run.complete:
        raise UsageError(f"{run.directory} is only shard {run.shard}. First run `numerics merge`.")
    print(f"From {relative_to_cwd(run.directory)}{'' if run.complete else ', an INCOMPLETE run'}:")

    with locked(cache_directory() / "locks" / key_of(str(path.resolve()))):
        baseline = Baseline.load(path) if path.exists() else Baseline()
        baseline, edits = update.updated(baseline, run.results, arguments.reason, arguments.link)
        stale = update.stale(baseline, run.results, request.root)
        for edit in edits:
            print(one_line(_describe(edit)))
        _print_stale(stale, pruning=arguments.prune)
        dropped = stale if arguments.prune else {}
        count = len(edits) + len(dropped)
        if count and not arguments.dry_run:
            Baseline(entry for entry in baseline if entry not in dropped).save(path)
    done = "would be made" if arguments.dry_run else "made"
    print(f"{counted(count, 'change')} {done} to {relative_to_cwd(path)}.")
    return int(terminal.warn_of_machine_faults(run.results))


def _run(request: Request, arguments: argparse.Namespace) -> store.Run:
    if request.shard:
        raise UsageError("a baseline takes a whole run. Use `numerics run --shard`, and merge.")
    chooses = any(getattr(arguments, name) for name in _CELL_OPTIONS)
    runs = [Path(word) for word in request.selectors if store.is_run(Path(word))]
    if runs and (chooses or len(request.selectors) > 1):
        raise UsageError("a run is recorded whole. Name it alone, or select cells instead.")
    if runs or not (chooses or request.selectors):
        if request.scheduler:
            raise UsageError("--scheduler needs cells to run. Select some, or drop it.")
        return store.open_run(runs[0] if runs else store.latest_run(Path.cwd()))
    request = replace(request, require=None)
    run = runner.run(request, arguments.command, terminal.progress, Baseline())
    publish(run)
    return run


def _describe(edit: update.Edit) -> str:
    before, after = edit.before, edit.after
    line = f"  + {edit.result.cell_name}: {brief(edit.result)}"
    if before:
        was = f"{before.status} {before.ratio:g}×" if before.ratio else before.status
        line = f"  ~ {edit.result.cell_name}: {was} -> {brief(edit.result)}"
    if before and after.outputs and not before.outputs:
        line += f", with the figures of its {len(after.outputs):,} outputs"
    if after.reason:
        kept = before is not None and before.reason == after.reason
        line += f" ({'reason kept, check it: ' if kept else ''}{after.reason})"
    return line


def _print_stale(stale: dict[Entry, str], *, pruning: bool) -> None:
    cases = collections.Counter((entry.case_id, why) for entry, why in stale.items())
    mark, remedy = ("-", "") if pruning else ("?", "; --prune drops them")
    for (case_id, why), count in cases.items():
        print(one_line(f"  {mark} {case_id}, {counted(count, 'cell')}: {why}{remedy}"))
