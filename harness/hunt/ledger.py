"""What a hunt has done and found. It is saved after each program, so a killed hunt can resume."""

import contextlib
import json
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

import msgspec

from harness.core.errors import UsageError
from harness.core.result import Result
from harness.core.status import Status
from harness.runs import store
from harness.system import locks
from harness.system.files import read_text, write_atomically

FORMAT = 1
RECORD, FINDINGS = "hunt.json", "findings.json"
_LOCK = ".lock"


class Aside(StrEnum):
    """Why a failure is no finding."""

    UNIMPLEMENTED = "unimplemented"
    INVALID = "invalid"  # PyTorch refuses the program, or cannot export it
    INCONCLUSIVE = "inconclusive"
    SLOW = "slow"  # it looks like a hang that was found already, or took too long to search
    EXPORT = "export"  # the exported graph is wrong already
    UNCONFIRMED = "unconfirmed"  # it did not repeat here, or not as a file of its own
    MACHINE = "machine"
    HARNESS = "harness"  # an internal error, while it was reduced


@dataclass
class Finding:
    file: str  # relative to the hunt's directory
    options: list[str]
    status: Status
    operations: int
    since: str | None
    may_be_older: bool  # no release just before that one was seen to lack it
    known: str | None
    cause: str | None
    ops: list[str]
    backends: list[str]
    program: str  # the one that it was first met in
    is_reduced: bool  # false if only operations were removed
    reproduced: bool | None  # by the script, with IREE's own tools
    group: str  # equal for failures that are taken for one fault
    count: int = 1


@dataclass
class Example:
    cause: str | None
    command: str
    count: int = 0


@dataclass
class Record:
    request: str
    command: str
    format: int = FORMAT
    seconds: float = 0.0
    programs: int = 0
    cells: dict[str, int] = field(default_factory=dict)  # by status
    next: int = 0  # each of this shard's programs before this one is done
    done: list[int] = field(default_factory=list)  # and so are these
    findings: list[Finding] = field(default_factory=list)
    set_aside: dict[Aside, dict[str, Example]] = field(default_factory=dict)
    executed_on: dict[str, str] = field(default_factory=dict)  # by backend
    only_compiled: dict[str, Example] = field(default_factory=dict)  # by backend

    def count(self, result: Result) -> None:
        self.programs += 1
        self.cells[result.status] = self.cells.get(result.status, 0) + 1
        if result.executed_on:
            self.executed_on[result.backend] = result.executed_on
        elif result.status is Status.COMPILED:
            example = Example(result.cause, result.reproduce)
            self.only_compiled.setdefault(result.backend, example).count += 1

    @property
    def new_findings(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.known]


class Ledger:
    def __init__(self, directory: Path, record: Record) -> None:
        self.directory, self.record = directory, record
        self._started, self._lock = time.monotonic() - record.seconds, threading.Lock()

    @property
    def seconds(self) -> float:
        """The time that the hunt has taken, before it was resumed too."""
        return time.monotonic() - self._started

    @contextlib.contextmanager
    def changing(self) -> Iterator[Record]:
        with self._lock:
            yield self.record
            self.record.seconds = round(self.seconds, 1)
            plain = msgspec.to_builtins(self.record)
            with store.writing_to(self.directory):
                for name, content in ((RECORD, plain), (FINDINGS, plain["findings"])):
                    write_atomically(self.directory / name, json.dumps(content, indent=1) + "\n")


def check_directory(directory: Path, *, resume: bool) -> None:
    if (directory / RECORD).is_file():
        if not resume:
            raise UsageError(f"{directory} holds a hunt. Add --resume, or name another --out.")
    elif not directory.is_dir() or any(path.name[0] != "." for path in directory.iterdir()):
        store.require_empty_directory(directory)


@contextlib.contextmanager
def open_ledger(directory: Path, fresh: Record) -> Iterator[Ledger]:
    """Gives the ledger in `directory`, or else starts one from `fresh`."""
    with store.writing_to(directory):
        directory.mkdir(parents=True, exist_ok=True)
        if not (release := locks.try_lock(directory / _LOCK)):
            raise UsageError(f"another hunt is writing to {directory}.")
    try:
        ledger = Ledger(directory, _read(directory / RECORD, fresh))
        with ledger.changing():
            pass
        yield ledger
    finally:
        release()
        (directory / _LOCK).unlink(missing_ok=True)


def _read(path: Path, fresh: Record) -> Record:
    if not path.is_file():
        return fresh
    try:
        plain = json.loads(read_text(path, "hunt's record"))
        if plain["format"] > FORMAT:
            raise UsageError(f"{path} has format {plain['format']}. Upgrade numerics.")
        record = msgspec.convert(plain, Record)
    except (ValueError, KeyError, TypeError, RecursionError, msgspec.ValidationError):
        raise UsageError(f"{path} is damaged. Start again, with another --out.") from None
    if record.request != fresh.request:
        raise UsageError(
            f"{path.parent} holds a hunt with another seed, other options or another IREE. Resume "
            f"it with `{record.command} --resume`, or name another --out."
        )
    return record
