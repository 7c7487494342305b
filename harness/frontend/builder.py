"""Finds a job's output in the cache, or has the PyTorch worker write it."""

import contextlib
import importlib.metadata
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from harness.core import extras
from harness.core.cell import Settings
from harness.core.errors import CellError, UsageError
from harness.core.status import Status
from harness.frontend.declared import DECLARED_FILE, Declared
from harness.frontend.environment import CaseEnvironment
from harness.frontend.workers import Identity, Worker, idle_worker, start_workers
from harness.system import step_log
from harness.system.cache import Cache, key_of
from harness.system.faults import MachineFault
from harness.system.files import code_hashes, content_hash, relative_to_cwd
from harness.system.locks import Once

# The minimum timeout for reading a file, which needs time to import its libraries.
READ_SECONDS = 60
Job = Mapping[str, Any]
# A case's identity stands for these fields of a job. Every other field is in the output's key.
_NAME_THE_CASE = {"file", "function", "params", "graph", "part"}


class _ReadsData(Exception):
    """A case that is declared pure has read something besides its sources."""


class Builder:
    """The local `BuildTools`. It calls a case once for each job, so make one for each command."""

    def __init__(
        self, cache: Cache, settings: Settings, around: CaseEnvironment | None = None
    ) -> None:
        self._cache, self._settings, self._around = cache, settings, around
        self.scratch, self.compile_only = cache.scratch, settings.compile_only
        self._once = Once[Path]()

    def declared_in(self, path: Path, workers: int = 0) -> dict[str, Declared]:
        """`workers` are started meanwhile, for the jobs that will call the file's cases."""
        if str(path.resolve()) not in self._environment.pure_files:
            start_workers(workers)
        try:
            listing = self.run_job({"kind": "list", "file": str(path.resolve())}, READ_SECONDS)
        except MachineFault:
            raise
        except CellError as error:
            where = f" ({relative_to_cwd(error.source)})" if error.source else ""
            message = f"{relative_to_cwd(path)} does not import: {error.cause}{where}"
            raise UsageError(message) from None
        found = json.loads((listing / DECLARED_FILE).read_text("utf-8"))
        return {name: Declared(**fields) for name, fields in found.items()}

    def cached(self, key: str, write: Callable[[Path], None]) -> Path:
        return self._cache.entry("bundles", key, write)

    def run_job(self, job: Job, least_seconds: float = 0, *, program: str | None = None) -> Path:
        """Returns the job's output. If `program` is given, the case's identity must have it."""
        step_log.note_command(f"PyTorch worker: {json.dumps(job, ensure_ascii=False)}")
        step_log.note_cache(hit=True)  # unless what follows says otherwise
        kind = "listings" if job["kind"] == "list" else "bundles"
        sources = self._sources(job)
        hashes = {str(file): content_hash(file) for file in sources or ()}
        key = key_of(job, hashes, _worker_identity())

        def write_if_pure(directory: Path) -> None:
            with self._started(job, least_seconds, records=self.is_pure(job)) as (worker, found):
                if found.variables or not hashes.keys() >= set(found.files):
                    raise _ReadsData
                worker.write(directory)

        def output() -> Path:
            if sources is not None:
                with contextlib.suppress(_ReadsData):
                    return self._cache.entry(kind, key, write_if_pure)
            with self._started(job, least_seconds) as (worker, found):
                if program not in (None, found.program):
                    raise CellError(Status.CASE_ERROR, "the case gives another program here")
                settings = {name: job[name] for name in job.keys() - _NAME_THE_CASE}
                produced = key_of(settings, found.program, found.result, _worker_identity())
                return self._cache.entry(kind, produced, worker.write)

        return self._once.get(key, output)

    def identify(self, job: Job) -> Identity:
        """Calls the case to learn what it produces and reads, and builds nothing."""
        with self._started(job, 0, records=True) as (_, found):
            return found

    def is_pure(self, job: Job) -> bool:
        return job.get("file") in self._environment.pure_files

    @property
    def _environment(self) -> CaseEnvironment:
        return self._around or CaseEnvironment.here()

    def _sources(self, job: Job) -> Sequence[Path] | None:
        """Returns the files that decide the job's output, or None if only calling it can tell."""
        if "file" not in job:  # it names a cache entry, which never changes
            return []
        file = Path(self._environment.placed(job["file"]))
        if self.is_pure(job):
            return sorted(file.parent.glob("*.py"))
        return [file] if job["kind"] == "tensors" else None

    @contextlib.contextmanager
    def _started(
        self, job: Job, least_seconds: float, *, records: bool = False
    ) -> Iterator[tuple[Worker, Identity]]:
        around = self._environment
        request = {**job, "file": around.placed(job["file"])} if "file" in job else dict(job)
        request |= {"cwd": around.cwd, "env": dict(around.env), "path": around.path}
        request |= {"root": around.root, "threads": self._settings.threads, "records": records}
        with idle_worker() as worker:
            try:
                found = worker.identify(request, max(self._settings.timeout, least_seconds))
            except CellError:
                step_log.note_cache(hit=False)
                raise
            yield worker, found


@cache
def _worker_identity() -> str:
    optional = ["iree-turbine", *(name for names in extras.PACKAGES.values() for name in names)]
    libraries = list(map(installed_version, ("torch", "iree-base-compiler", "numpy", *optional)))
    return key_of(code_hashes("frontend", "core"), libraries, sys.version, sys.prefix)


def installed_version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None
