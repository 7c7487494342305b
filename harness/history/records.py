"""Finds a history's runs, orders them, and assigns each to a machine."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from harness.core.errors import UsageError
from harness.iree.releases import version_key
from harness.runs.store import RECORD, RESULTS
from harness.runs.stored_record import Record


@dataclass(eq=False)
class Machine:
    """One computer, or a succession of identical hosts, as in hosted CI."""

    hosts: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.hosts[-1]


@dataclass(eq=False)
class PastRun:
    directory: Path
    record: Record
    machine: Machine = field(default_factory=Machine)
    index: int = 0  # its position in the history
    results: int = 0
    cells: int = 0  # fewer than the results if it has several seeds
    failures: int = 0  # of the cells
    shares_its_day: bool = False  # with another run on its machine

    @property
    def name(self) -> str:
        return self.directory.name

    @property
    def started(self) -> datetime:
        return _in_utc(self.record.started)

    @property
    def finished(self) -> datetime:
        return _in_utc(self.record.finished or datetime.max)

    @property
    def iree(self) -> str:
        return self.record.iree.version

    @property
    def complete(self) -> bool:
        return bool(self.record.finished) and self.results == self.record.cells

    @property
    def is_backfilled(self) -> bool:
        return re.search(r" '?--backfill[ =]", self.record.command) is not None

    @property
    def label(self) -> str:
        """The run's date, or its IREE release if it was back-filled."""
        if self.is_backfilled:
            return f"IREE {self.iree}"
        return self.started.strftime("%Y-%m-%d %H:%M" if self.shares_its_day else "%Y-%m-%d")

    @property
    def title(self) -> str:
        """The label, with the release."""
        return self.label if self.is_backfilled else f"{self.label}, IREE {self.iree}"


def _in_utc(time: datetime) -> datetime:
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def run_directories(history: Path) -> list[Path]:
    """Lists the runs in `history`, which may itself be a single run."""
    if not history.is_dir():
        raise UsageError(
            f"{history} is not a directory. Name a directory of runs, or start one: "
            f"numerics nightly --history DIR"
        )
    if (history / RECORD).is_file():
        return [history.resolve() if history.name in ("", "..") else history]
    found = {file.parent for name in (RECORD, RESULTS) for file in history.glob(f"*/{name}")}
    if not found:
        raise UsageError(f"{history} holds no run. Add one: numerics nightly --history {history}")
    # A link such as `latest` is not a second run.
    links_first = sorted(found, key=lambda path: (not path.is_symlink(), path))
    return sorted({path.resolve(): path for path in links_first}.values())


def in_order(runs: Sequence[PastRun]) -> list[PastRun]:
    """Sorts by start time, but puts a back-filled release before runs of it or a later one."""
    ordered = sorted(
        (run for run in runs if not run.is_backfilled),
        key=lambda run: (run.started, run.finished, run.name),
    )
    backfilled = (run for run in runs if run.is_backfilled)
    for run in sorted(backfilled, key=lambda r: (version_key(r.iree), r.started), reverse=True):
        later = (
            place
            for place, other in enumerate(ordered)
            if version_key(other.iree) >= version_key(run.iree)
            or (other.started > run.started and not other.is_backfilled)
        )
        ordered.insert(next(later, len(ordered)), run)
    return ordered


def assign_machines(runs: Sequence[PastRun]) -> None:
    """Sets each run's machine, allowing for hosted CI, where the host name changes every night.

    A new host continues an earlier one that has the same hardware and never ran again.
    """
    by_clock = sorted(runs, key=lambda run: run.started)
    last_of_host = {_host(run): run for run in by_clock}
    machines: dict[tuple[str, str], Machine] = {}
    retired: list[PastRun] = []
    for run in by_clock:
        host = _host(run)
        if host not in machines:
            before = next((old for old in reversed(retired) if _can_continue(old, run)), None)
            if before:
                retired.remove(before)
            machines[host] = before.machine if before else Machine()
            machines[host].hosts.append(run.record.machine.name)
        run.machine = machines[host]
        if last_of_host[host] is run:
            retired.append(run)
    days = Counter((run.machine, run.started.date()) for run in runs)
    for run in runs:
        run.shares_its_day = days[run.machine, run.started.date()] > 1


def _host(run: PastRun) -> tuple[str, str]:
    return run.record.machine.name, run.record.machine.cpu


def _can_continue(old: PastRun, new: PastRun) -> bool:
    before, now = old.record.backends, new.record.backends
    pairs = [(before[name].device, now[name].device) for name in before.keys() & now.keys()]
    # If the host has changed before, a missing device means a lost device, not a new machine.
    changes_hosts = len(old.machine.hosts) > 1
    return (
        old.record.machine.cpu == new.record.machine.cpu
        and bool(pairs)
        and all(a == b or (changes_hosts and None in (a, b)) for a, b in pairs)
    )
