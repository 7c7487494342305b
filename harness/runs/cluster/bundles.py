"""Builds each bundle once: on a worker if that gives the same bundle, otherwise on the client."""

import threading
import time
from dataclasses import dataclass
from pathlib import Path

from harness.core.cell import Case, Cell
from harness.core.errors import CellError
from harness.core.status import Status
from harness.frontend import sources
from harness.pipeline.evaluator import Evaluator
from harness.runs.cluster import tasks
from harness.runs.cluster.messages import Built, CellTask, Job
from harness.runs.cluster.pool import Pool, RemoteResult, Requirement
from harness.runs.cluster.transfer import FileSet
from harness.runs.cluster.uploads import Uploads, match_this_machine
from harness.system.cache import files_of
from harness.system.files import shipped

# The statuses of a case that may only be missing a file or a library on the worker.
_MISSING_DEPENDENCY = (Status.CASE_ERROR, Status.EXPORT_ERROR)


@dataclass(frozen=True)
class BuiltBundle:
    built: Built
    files: RemoteResult | FileSet


class Bundles:
    def __init__(self, pool: Pool, job: Job, here: Evaluator, jobs: int) -> None:
        self._pool, self._job, self._here = pool, job, here
        self._local_slots = threading.Semaphore(jobs)
        self._locks: dict[object, threading.Lock] = {}
        self._known: dict[object, BuiltBundle | CellError] = {}
        self._uploads: dict[str, Uploads] = {}
        self._local_only: set[str] = set()  # cases that no worker can build

    def get(self, cell: Cell) -> BuiltBundle:
        """Returns the cell's bundle. Builds it on first use, and again if its worker was lost."""
        key = cell.bundle_key
        with self._lock(key):
            known = self._known.get(key)
            remote = known.files if isinstance(known, BuiltBundle) else None
            if known is None or (isinstance(remote, RemoteResult) and remote.worker.is_lost):
                try:
                    known = self._build(cell)
                except CellError as error:
                    known = error
                self._known[key] = known
        if isinstance(known, CellError):
            raise known.with_traceback(None)
        return known

    def forget(self, cell: Cell) -> None:
        """Drops the bundle, which frees its memory on the client or the worker."""
        self._known.pop(cell.bundle_key, None)

    def uploads(self, case: Case) -> Uploads:
        file = Path(case.file)
        with self._lock(file):
            if case.file not in self._uploads:
                if not _is_python(case):
                    found = Uploads([])
                elif file.parent == shipped("cases"):
                    found = Uploads(file.parent.glob("*.py"))
                else:
                    found = Uploads([file])
                    found.add(sources.reads_of(self._here.builder.listing(file)))
                self._uploads[case.file] = found
        return self._uploads[case.file]

    def _lock(self, key: object) -> threading.Lock:
        return self._locks.setdefault(key, threading.Lock())

    def _build(self, cell: Cell) -> BuiltBundle:
        case, uploads = cell.case, self.uploads(cell.case)
        while _is_python(case) and case.id not in self._local_only:
            packed = uploads.packed
            if bundle := self._build_on_worker(cell, *packed):
                return bundle
            # Build one bundle locally to learn what to upload. The case's other bundles wait.
            with self._lock(case.id):
                if uploads.packed is packed and case.id not in self._local_only:
                    bundle = self._build_locally(cell)
                    if uploads.packed is packed:
                        self._local_only.add(case.id)
                    return bundle
        return self._build_locally(cell)

    def _build_on_worker(
        self, cell: Cell, files: FileSet, variables: dict[str, str | None]
    ) -> BuiltBundle | None:
        task = CellTask(self._job, cell, variables, {})
        needs = Requirement("to build it")
        remote = self._pool.call(cell.bundle_key, needs, tasks.build, task, files)
        if isinstance(remote.answer, CellError):
            if remote.answer.status in _MISSING_DEPENDENCY:
                return None
            raise remote.answer
        agrees = remote.answer.reads is not None and match_this_machine(remote.answer.reads)
        return BuiltBundle(remote.answer, remote) if agrees else None

    def _build_locally(self, cell: Cell) -> BuiltBundle:
        with self._local_slots:
            started = time.monotonic()
            bundle = self._here.bundle(cell)
        built = Built(bundle.content_hash, round(time.monotonic() - started, 3), None)
        if _is_python(cell.case):
            self.uploads(cell.case).add(sources.reads_of(bundle.directory))
        return BuiltBundle(built, FileSet.of(files_of(bundle.directory)))


def _is_python(case: Case) -> bool:
    """Returns whether the case is pure Python, which a worker can build."""
    return case.has_graph and case.file.lower().endswith(".py")
