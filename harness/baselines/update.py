"""Brings a baseline up to date with a run."""

import json
import math
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.baselines.changes import Standing, change_between
from harness.baselines.file import Baseline, Entry
from harness.baselines.growth import drift
from harness.baselines.outputs import three_digits
from harness.core.cell import canonical
from harness.core.result import Result
from harness.core.status import Status
from harness.frontend.catalogue import catalogue
from harness.known_faults.listing import known_faults


@dataclass(frozen=True)
class Edit:
    before: Entry | None
    after: Entry
    result: Result


def pooled(results: Sequence[Result]) -> Iterator[tuple[Entry, Result]]:
    """Yields one entry per cell, pooled over its seeds, with the worst result among them."""
    groups: dict[object, list[Result]] = {}
    # Skip a cell that lost a seed to a machine fault: that seed may be the one that fails.
    lost = {Entry.of(result).cell for result in results if result.is_machine_fault}
    for result in results:
        if (cell := Entry.of(result).cell) not in lost:
            groups.setdefault((cell, result.executed_on), []).append(result)
    for group in groups.values():
        worst = max(group, key=lambda r: (r.status.failed, r.rms_error or 0))
        entry = Entry.of(worst, group)
        logs = [math.log(result.error_ratio) for result in group if result.error_ratio]
        if worst.status is Status.PASS and len(logs) > 1:
            noise = max(statistics.stdev(logs), *(result.ratio_noise or 0 for result in group))
            ratio = math.exp(statistics.fmean(logs))
            entry = replace(entry, ratio=three_digits(ratio), noise=three_digits(noise))
        yield entry, worst


def updated(
    baseline: Baseline, results: Sequence[Result], reason: str | None, link: str | None
) -> tuple[Baseline, list[Edit]]:
    """Returns the new baseline and its edits. Valid entries are kept, to keep the diff small."""
    new, edits = Baseline(baseline), []
    for entry, result in pooled(results):
        before = new.entry_for(entry)
        if before and _still_holds(before, entry):
            continue
        if entry.status.failed:
            kept = before if before and before.status.failed else None
            inherited = result.baseline_note if result.baseline == Standing.KNOWN else None
            entry = replace(
                entry,
                reason=(kept and kept.reason) or reason or inherited or result.cause,
                link=(kept and kept.link) or link,
            )
        entries = new.cells.setdefault(entry.cell, {})
        # A failure before execution is stored beside the recorded execution failures, which keep
        # their reasons. It is dropped once the cell executes.
        entries.pop(None, None)
        entries[entry.executed_on] = entry
        if entry.executed_on is None and entry.status.failed:
            for place in [k for k, old in entries.items() if k and not old.status.failed]:
                del entries[place]
        edits.append(Edit(before, entry, result))
    return new, edits


def _still_holds(before: Entry, now: Entry) -> bool:
    change = change_between(before, now)
    if change.standing is Standing.NOT_EXECUTED:
        return True
    if now.outputs and [o.name for o in now.outputs] != [o.name for o in before.outputs]:
        return False
    if change.standing is Standing.KNOWN:
        # Tighten a bound that is far too loose, since it would hide the next regression.
        reverse = change_between(now, before)
        return reverse.standing is Standing.KNOWN and not (change.drift or reverse.drift)
    same_place = (before.status, before.executed_on) == (now.status, now.executed_on)
    return change.standing is Standing.SAME and same_place and not drift(now, before)


def stale(baseline: Baseline, results: Sequence[Result], root: Path) -> dict[Entry, str]:
    """Returns the entries that no longer match a case, each with the reason."""
    current = {case.id: case.params for case in catalogue()}
    current |= {fault.name: fault.params for fault in known_faults()}
    current |= {result.case_id: result.params for result in results if not result.overridden}
    found = {}
    for entry in baseline:
        if entry.case_id in current:
            recorded, now = (
                {k: v for k, v in params.items() if k not in entry.overridden}
                for params in (json.loads(entry.params), current[entry.case_id])
            )
            if canonical(recorded) != canonical(now):
                found[entry] = "its parameters have changed"
        elif not _is_defined(entry.case_id, root):
            found[entry] = "there is no such case"
    return found


def _is_defined(case_id: str, root: Path) -> bool:
    """Searches the file's text for the case, since importing torch would take seconds."""
    file, _, rest = case_id.partition("::")
    name = re.split(r"[\[#]", rest)[0].rpartition("::")[2]
    if not name or not (root / file).is_file():
        return False
    text = (root / file).read_bytes().replace(b"\0", b"").decode(errors="replace")
    return re.search(rf"\b{re.escape(name)}\b", text) is not None
