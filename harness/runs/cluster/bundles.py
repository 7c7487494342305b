"""Has each bundle built once: by a worker where that gives the same as here, and else here."""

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
from harness.runs.cluster.pool import Needs, Pool, RemoteResult
from harness.runs.cluster.transfer import FileSet
from harness.runs.cluster.uploads import Uploads, agree_with_this_machine
from harness.system.cache import files_of
from harness.system.files import shipped

# How a case fails that lacks a file or a library.
_MAY_LACK_SOMETHING = (Status.CASE_ERROR, Status.EXPORT_ERROR)


@dataclass(frozen=True)
class BuiltBundle:
    built: Built
    files: RemoteResult | FileSet


class Bundles:
    def __init__(self, pool: Pool, job: Job, here: Evaluator, jobs: int) -> None:
        self._pool, self._job, self._here = pool, job, here
        self._turns_here = threading.Semaphore(jobs)
        self._locks: dict[object, threading.Lock] = {}
        self._known: dict[object, BuiltBundle | CellError] = {}
        self._uploads: dict[str, Uploads] = {}
        self._local_only: set[str] = set()  # cases that no worker can build

    def supply(self, cell: Cell) -> BuiltBundle:
        key = cell.bundle_key
        with self._lock(key):
            known = self._known.get(key)
            held = known.files if isinstance(known, BuiltBundle) else None
            if known is None or (isinstance(held, RemoteResult) and held.worker.is_lost):
                try:
                    known = self._build(cell)
                except CellError as error:
                    known = error
                self._known[key] = known
        if isinstance(known, CellError):
            raise known.with_traceback(None)
        return known

    def forget(self, cell: Cell) -> None:
        """Frees the memory of whoever holds it."""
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
            if supply := self._build_there(cell, *packed):
                return supply
            # One bundle is built here to see what was lacking. The case's others wait for that.
            with self._lock(case.id):
                if uploads.packed is packed and case.id not in self._local_only:
                    supply = self._build_here(cell)
                    if uploads.packed is packed:
                        self._local_only.add(case.id)
                    return supply
        return self._build_here(cell)

    def _build_there(
        self, cell: Cell, files: FileSet, variables: dict[str, str | None]
    ) -> BuiltBundle | None:
        task = CellTask(self._job, cell, variables, {})
        held = self._pool.call(cell.bundle_key, Needs("to build it"), tasks.build, task, files)
        if isinstance(held.answer, CellError):
            if held.answer.status in _MAY_LACK_SOMETHING:
                return None
            raise held.answer
        agrees = held.answer.reads is not None and agree_with_this_machine(held.answer.reads)
        return BuiltBundle(held.answer, held) if agrees else None

    def _build_here(self, cell: Cell) -> BuiltBundle:
        with self._turns_here:
            started = time.monotonic()
            bundle = self._here.bundle(cell)
        built = Built(bundle.content_hash, round(time.monotonic() - started, 3), None)
        if _is_python(cell.case):
            self.uploads(cell.case).add(sources.reads_of(bundle.directory))
        return BuiltBundle(built, FileSet.of(files_of(bundle.directory)))


def _is_python(case: Case) -> bool:
    """And nothing else, so that a worker can build it."""
    return case.has_graph and case.file.lower().endswith(".py")
