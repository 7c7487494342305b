"""Builds each bundle once: on a worker if that gives the same bundle, otherwise on the client."""

import collections
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from harness.core.cell import Case, Cell
from harness.core.errors import CellError
from harness.core.status import Stage
from harness.frontend.cases import job_for
from harness.pipeline.evaluator import Evaluator
from harness.runs.cluster import tasks
from harness.runs.cluster.messages import Built, CellTask, Job
from harness.runs.cluster.pool import Pool, RemoteResult, Requirement
from harness.runs.cluster.transfer import FileSet
from harness.runs.cluster.uploads import Packed, Uploads
from harness.system import step_log
from harness.system.cache import files_of
from harness.system.faults import MachineFault


@dataclass(frozen=True)
class BuiltBundle:
    built: Built
    files: RemoteResult | FileSet
    # What a worker needs to build the case's other variants. Empty if it would build them wrongly.
    uploads: Packed


class Bundles:
    def __init__(self, pool: Pool, job: Job, here: Evaluator, jobs: int) -> None:
        self._pool, self._job, self._here = pool, job, here
        self._local_slots = threading.Semaphore(jobs)
        self._locks: dict[object, threading.Lock] = {}
        self._known: dict[object, BuiltBundle | CellError] = {}
        self._uploads: dict[str, Uploads] = collections.defaultdict(Uploads)

    def get(self, cell: Cell) -> BuiltBundle:
        """Returns the cell's bundle. Builds it on first use, and again if its worker was lost."""
        key = cell.bundle_key
        with self._locks.setdefault(key, threading.Lock()):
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

    def _build(self, cell: Cell) -> BuiltBundle:
        if _is_python(cell.case) and (on_worker := self._build_on_worker(cell)):
            return on_worker
        with self._local_slots:
            started = time.monotonic()
            bundle = self._here.bundle(cell)
        built = Built(bundle.content_hash, round(time.monotonic() - started, 3))
        return BuiltBundle(built, FileSet.of(files_of(bundle.directory)), Uploads().packed)

    def _build_on_worker(self, cell: Cell) -> BuiltBundle | None:
        """Returns None if the case fails there, or gives another program than it does here."""
        job, file = job_for("bundle", cell), Path(cell.case.file)
        uploads = self._uploads[cell.case.file]
        if self._here.builder.is_pure(job):
            # No identity is empty, so the worker refuses the case should it read data after all.
            program, packed = "", uploads.add(file.parent.glob("*.py"), ())
        else:
            with self._local_slots, step_log.step(f"{cell.label} {Stage.BUILD}"):
                found = self._here.builder.identify(job)
            program, packed = found.program, uploads.add([file, *found.files], found.variables)
        task, needs = CellTask(self._job, cell, packed[1], {}), Requirement("to build it")
        remote = self._pool.call(cell.bundle_key, needs, tasks.build, task, packed[0], program)
        if isinstance(remote.answer, MachineFault):
            raise remote.answer
        is_built = isinstance(remote.answer, Built)
        return BuiltBundle(remote.answer, remote, packed) if is_built else None


def _is_python(case: Case) -> bool:
    """Returns whether the case is pure Python, which a worker can build."""
    return case.has_graph and case.file.lower().endswith(".py")
