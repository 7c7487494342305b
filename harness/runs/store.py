"""A run on disk: a directory of plain files. docs/results.md describes them."""

import base64
import contextlib
import glob
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from harness.core.cell import Cell, canonical
from harness.core.errors import UsageError
from harness.core.result import Result, strict_json
from harness.core.stored_json import LaterFormatError
from harness.core.stored_results import result_from_line
from harness.runs.request import make_request
from harness.runs.stored_record import RUN_FORMAT, read_whole_record
from harness.system import locks
from harness.system.cache import key_of
from harness.system.files import read_text, relative_to_cwd, write_atomically

RECORD, RESULTS, EVIDENCE = "run.json", "results.jsonl", "evidence.json"
TABLE, REPORT, PAGE = "results.csv", "results.md", "index.html"
REPORTS, PYTEST_RUNS = "reports", ".pytest_cache/d/numerics"
_MAX_RESULTS_BYTES = 2**30
_LOCK, _CELLS = ".lock", "cells"
_HALF_WRITTEN = re.compile(r"\.(run\.json|results\.jsonl)\.[0-9a-f]{32}")


@dataclass(frozen=True)
class Run:
    directory: Path
    record: Mapping[str, Any]
    results: list[Result]

    @property
    def complete(self) -> bool:
        return bool(self.record.get("finished")) and len(self.results) == self.record.get("cells")

    @property
    def shard(self) -> str | None:
        """The shard as I/N, or None. A shard is never `complete`: `cells` counts the whole run."""
        shard = self.record.get("shard")
        return f"{shard['index']}/{shard['count']}" if shard else None

    @property
    def has_all_results(self) -> bool:
        if not self.shard:
            return self.complete
        own = self.record["shard"]["positions"]
        return bool(self.record["finished"]) and len(self.results) == len(own)


def result_key(result: Result) -> tuple[object, ...]:
    """Returns a key that identifies the result's cell within a run."""
    cell = (result.variant, result.backend, result.flags, result.seed, *result.export_options)
    return result.case_id, canonical(result.params), *cell


def cell_key(cell: Cell) -> tuple[object, ...]:
    """Returns the `result_key` of this cell's result."""
    case = cell.case
    rest = (cell.variant, cell.backend, cell.flags, cell.seed, *case.options)
    return case.id, canonical(case.params), *rest


def open_run(path: Path) -> Run:
    directory = path.parent if path.name in (RESULTS, RECORD) else path
    if not (directory / RECORD).is_file():
        raise UsageError(f"{path} is not a run: it has no {RECORD}. `numerics run` writes one.")
    record = read_whole_record(directory / RECORD)
    return Run(directory, record, list(read_results(directory / RESULTS)))


def read_results(path: Path) -> Iterator[Result]:
    lines = read_text(path, "results file", _MAX_RESULTS_BYTES).split("\n")
    for number, line in enumerate(lines, 1):
        try:
            yield result_from_line(line)
        except LaterFormatError as later:
            raise UsageError(f"{path} has result format {later}. Upgrade numerics.") from None
        except ValueError as error:
            problem = str(error)
            if isinstance(error, json.JSONDecodeError):
                # A last line with no newline is an interrupted write.
                if not line.strip() or number == len(lines):
                    continue
                problem = f"it is not JSON at column {error.colno}"
            raise UsageError(
                f"{path}:{number} is not a result: {problem}. Fix that line, or remove it."
            ) from None


def files_of(run: Run, result: Result) -> dict[str, str]:
    """Returns a cell's logs and evidence, in the form that `RunWriter.add` takes."""
    if not result.files:
        return {}
    files = {}
    for file in (run.directory / _CELLS / Path(result.files).name).glob("*"):
        if file.is_file() and not file.is_symlink():
            data = file.read_bytes()
            encoded = base64.b64encode(data) if file.suffix == ".png" else data
            files[file.name] = encoded.decode(errors="replace")
    return files


def is_run(path: Path) -> bool:
    return (path.parent if path.name in (RESULTS, RECORD) else path).joinpath(RECORD).is_file()


def latest_run(start: Path) -> Path:
    """Returns the newest run in the default output directories of `numerics run` and pytest."""
    request = make_request({}, start)
    homes = [base / name for name in (REPORTS, PYTEST_RUNS) for base in (start, request.root)]
    runs = [run for home in homes for run in home.glob("*")]
    if request.default_out:
        prefix = Path(request.default_out)
        runs += [prefix, *prefix.parent.glob(f"{glob.escape(prefix.name)}-*")]
    if not (runs := list(filter(is_run, runs))):
        raise UsageError(f"there is no run in {REPORTS}/. Name a run, or start one: numerics run")
    return Path(relative_to_cwd(max(runs, key=lambda run: (run / RECORD).stat().st_mtime_ns)))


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


def require_empty_directory(out: Path) -> None:
    if out.exists() and (not out.is_dir() or not all(map(_is_leftover, out.iterdir()))):
        remedy = ", or add --resume to finish that run" if (out / RECORD).exists() else ""
        raise UsageError(f"{out} is not an empty directory. Name another{remedy}.")


def _is_leftover(path: Path) -> bool:
    """Returns whether the file is left from a run that was killed before it wrote run.json."""
    is_blank = path.name in (_LOCK, RESULTS) and path.is_file() and path.stat().st_size == 0
    return is_blank or _HALF_WRITTEN.fullmatch(path.name) is not None


@contextlib.contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError:
        raise
    except OSError as error:
        raise UsageError(f"cannot write to {path}: {error.strerror}.") from None


class RunWriter(contextlib.ExitStack):
    """Writes each result to disk as it arrives. The run is complete only after `finish`."""

    def __init__(self, directory: Path, record: dict[str, Any], *, resume: bool = False) -> None:
        super().__init__()
        self.directory = directory
        self.record = {"format": RUN_FORMAT, "started": now(), "finished": None, **record}
        self.results: list[Result] = []
        with writing_to(directory):
            if not (resume and (directory / RECORD).exists()):
                require_empty_directory(directory)
            directory.mkdir(parents=True, exist_ok=True)
            if not (release := locks.try_lock(directory / _LOCK)):
                raise UsageError(f"another run is writing to {directory}.")
            self.callback((directory / _LOCK).unlink, missing_ok=True)
            self.callback(release)  # runs first
            try:
                if resume and (directory / RECORD).exists():
                    self._resume(open_run(directory))
                else:
                    require_empty_directory(
                        directory
                    )  # another run may have finished before the lock
                self._save()
            except BaseException:
                self.close()
                raise

    def _resume(self, earlier: Run) -> None:
        if earlier.record.get("request") != self.record["request"]:
            raise UsageError(
                f"{self.directory} holds a run of other cells, case files or tools. Resume it with "
                f"`{earlier.record.get('command')} --resume`, or name another --out."
            )
        self.results, self.record["started"] = earlier.results, earlier.record["started"]
        # Remove the old reports, which would look finished if this attempt is interrupted too.
        for published in (TABLE, REPORT, PAGE):
            (self.directory / published).unlink(missing_ok=True)

    def keep_only(self, results: list[Result]) -> None:
        self.results = results
        self._save()

    def note(self, facts: Mapping[str, Any]) -> None:
        if self.record != (self.record | dict(facts)):
            self.record |= facts
            self._save()

    def add(self, result: Result, files: Mapping[str, str]) -> Result:
        """Appends a result, and writes `files`: the cell's logs and evidence, by name."""
        with writing_to(self.directory):
            if files:
                name = re.sub(r"[^\w.=,-]+", "_", result.cell_name, flags=re.ASCII)[:80]
                result = replace(result, files=f"{_CELLS}/{name}{key_of(result_key(result))[:6]}")
                folder = self.directory / str(result.files)
                shutil.rmtree(folder, ignore_errors=True)  # an earlier attempt's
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
        self._save()
        self.close()
        return Run(self.directory, self.record, self.results)

    def _save(self) -> None:
        with writing_to(self.directory):
            write_atomically(self.directory / RESULTS, "".join(map(_line, self.results)))
            text = json.dumps(strict_json(self.record), indent=1)
            write_atomically(self.directory / RECORD, text + "\n")


def _line(result: Result) -> str:
    return json.dumps(result.to_json(), allow_nan=False) + "\n"
