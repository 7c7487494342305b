"""A run on disk: a directory of plain files. docs/results.md describes them."""

import base64
import contextlib
import glob
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import filelock

from harness.runs.request import make_request
from harness.system.cache import key_of
from harness.system.files import read_text, relative_to_here, write_atomically
from harness.values.cell import Cell, canonical
from harness.values.errors import UsageError
from harness.values.result import RESULT_FORMAT, Result, strict_json

RUN_FORMAT = 1
RECORD, RESULTS, EVIDENCE = "run.json", "results.jsonl", "evidence.json"
REPORTS, PYTEST_RUNS = "reports", ".pytest_cache/d/numerics"
_MAX_RESULTS_BYTES = 2**30


@dataclass(frozen=True)
class Run:
    directory: Path
    record: Mapping[str, Any]
    results: list[Result]

    @property
    def complete(self) -> bool:
        return bool(self.record.get("finished")) and len(self.results) == self.record.get("cells")


def result_key(result: Result) -> tuple[object, ...]:
    """Tells the cells of one run apart."""
    cell = (result.variant, result.backend, result.flags, result.seed)
    return result.case_id, canonical(result.params), *cell


def cell_key(cell: Cell) -> tuple[object, ...]:
    """The key of the result that this cell gives."""
    case = cell.case
    return case.id, canonical(case.params), cell.variant, cell.backend, cell.flags, cell.seed


def open_run(path: Path) -> Run:
    directory = path.parent if path.name in (RESULTS, RECORD) else path
    if not (directory / RECORD).is_file():
        raise UsageError(f"{path} is not a run: it has no {RECORD}. `numerics run` writes one.")
    try:
        record = dict(json.loads(read_text(directory / RECORD, "run record")))
    except (ValueError, TypeError, RecursionError):
        raise UsageError(f"{directory / RECORD} is damaged. Restore it, or run again.") from None
    if record.get("format") != RUN_FORMAT:
        raise UsageError(f"{directory} has run format {record.get('format')}. Upgrade numerics.")
    return Run(directory, record, list(_read_results(directory / RESULTS)))


def _read_results(path: Path) -> Iterator[Result]:
    lines = read_text(path, "results file", _MAX_RESULTS_BYTES).split("\n")
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            data = json.loads(line)
            if data["format"] > RESULT_FORMAT:
                raise UsageError(f"{path} has result format {data['format']}. Upgrade numerics.")
            yield Result.from_json(data)
        except (ValueError, TypeError, KeyError, RecursionError):
            if number < len(lines):  # a last line without its end is a write that was cut short
                raise UsageError(f"{path}:{number} is not a result. Remove that line.") from None


def is_run(path: Path) -> bool:
    return (path.parent if path.name in (RESULTS, RECORD) else path).joinpath(RECORD).is_file()


def latest_run(start: Path) -> Path:
    """The newest that `numerics run` or pytest wrote in a place of its own choosing."""
    request = make_request({}, start)
    homes = [
        start / REPORTS,
        request.root / REPORTS,
        start / PYTEST_RUNS,
        request.root / PYTEST_RUNS,
    ]
    runs = [run for home in homes for run in home.glob("*")]
    if request.standing_out:
        standing = Path(request.standing_out)
        runs += [standing, *standing.parent.glob(f"{glob.escape(standing.name)}-*")]
    if not (runs := list(filter(is_run, runs))):
        raise UsageError(f"there is no run in {REPORTS}/. Name a run, or start one: numerics run")
    return Path(relative_to_here(max(runs, key=lambda run: (run / RECORD).stat().st_mtime_ns)))


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def unused_directory(prefix: Path) -> Path:
    """Creates `prefix`, or failing that `prefix-2`, and so on."""
    for number in range(1, 10_000):
        path = prefix if number == 1 else prefix.with_name(f"{prefix.name}-{number}")
        with contextlib.suppress(FileExistsError), writing_to(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.mkdir()
            return path
    raise UsageError(f"cannot create a directory like {prefix}. Name one with --out.")


def refuse_if_used(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        remedy = ", or add --resume to finish that run" if (out / RECORD).exists() else ""
        raise UsageError(f"{out} is not an empty directory. Name another{remedy}.")


@contextlib.contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError:
        raise
    except OSError as error:
        raise UsageError(f"cannot write to {path}: {error.strerror}.") from None


class RunWriter:
    """Keeps each result as soon as it has one. The run counts as complete only after `finish`."""

    def __init__(self, directory: Path, record: dict[str, Any], *, resume: bool = False) -> None:
        self.directory = directory
        self.record = {"format": RUN_FORMAT, "started": now(), "finished": None, **record}
        self.results: list[Result] = []
        with writing_to(directory):
            if not (resume and (directory / RECORD).exists()):
                refuse_if_used(directory)
            directory.mkdir(parents=True, exist_ok=True)
            self._lock = filelock.FileLock(directory / ".lock", thread_local=False)
            try:
                self._lock.acquire(timeout=0)
            except filelock.Timeout:
                raise UsageError(f"another run is writing to {directory}.") from None
            if resume and (directory / RECORD).exists():
                self._take_over(open_run(directory))
            self._save()

    def _take_over(self, earlier: Run) -> None:
        if earlier.record.get("request") != self.record["request"]:
            self._lock.release()
            raise UsageError(
                f"{self.directory} holds a run of other cells, case files or tools. Resume it with "
                f"`{earlier.record.get('command')} --resume`, or name another --out."
            )
        self.results, self.record["started"] = earlier.results, earlier.record["started"]

    def keep_only(self, results: list[Result]) -> None:
        self.results = results
        with writing_to(self.directory):
            self._save()

    def note(self, facts: Mapping[str, Any]) -> None:
        if self.record != (self.record | dict(facts)):
            self.record |= facts
            with writing_to(self.directory):
                self._save()

    def add(self, result: Result, files: Mapping[str, str]) -> Result:
        """`files` are the cell's logs and evidence, by name."""
        with writing_to(self.directory):
            if files:
                name = re.sub(r"[^\w.=,-]+", "_", result.cell_name, flags=re.ASCII)[:80]
                result = replace(result, files=f"cells/{name}{key_of(result_key(result))[:6]}")
                folder = self.directory / str(result.files)
                folder.mkdir(parents=True, exist_ok=True)
                for file, text in files.items():
                    if file.endswith(".png"):
                        (folder / file).write_bytes(base64.b64decode(text))
                    else:
                        (folder / file).write_text(text, "utf-8", errors="replace")
            with (self.directory / RESULTS).open("a", encoding="utf-8", newline="\n") as lines:
                lines.write(_line(result))
                lines.flush()
                os.fsync(lines.fileno())
        self.results.append(result)
        return result

    def finish(self, ordered: list[Result], *, complete: bool = True) -> Run:
        self.results = ordered
        self.record["finished"] = now() if complete else None
        with writing_to(self.directory):
            self._save()
        self._lock.release()
        (self.directory / ".lock").unlink(missing_ok=True)
        return Run(self.directory, self.record, self.results)

    def _save(self) -> None:
        write_atomically(self.directory / RESULTS, "".join(map(_line, self.results)))
        text = json.dumps(strict_json(self.record), indent=1)
        write_atomically(self.directory / RECORD, text + "\n")


def _line(result: Result) -> str:
    return json.dumps(result.to_json(), allow_nan=False) + "\n"
