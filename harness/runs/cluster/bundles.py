"""Has each bundle built once: by a worker where that gives the same as here, and else here."""

import threading
import time
from dataclasses import dataclass
from pathlib import Path

from harness.pipeline.evaluator import Evaluator, bundle_key
from harness.programs import sources
from harness.runs.cluster import tasks
from harness.runs.cluster.belongings import Belongings, agree_with_this_machine
from harness.runs.cluster.messages import Built, Failure, Job, Order
from harness.runs.cluster.parcels import Parcel
from harness.runs.cluster.pool import Held, Needs, Pool
from harness.system.cache import files_of
from harness.system.files import shipped
from harness.values.cell import Case, Cell
from harness.values.errors import CellError
from harness.values.status import Status

# How a case fails that lacks a file or a library.
_MAY_LACK_SOMETHING = (Status.CASE_ERROR, Status.EXPORT_ERROR)


@dataclass(frozen=True)
class Supply:
    built: Built
    files: Held | Parcel


class Bundles:
    def __init__(self, pool: Pool, job: Job, here: Evaluator, jobs: int) -> None:
        self._pool, self._job, self._here = pool, job, here
        self._turns_here = threading.Semaphore(jobs)
        self._locks: dict[object, threading.Lock] = {}
        self._known: dict[object, Supply | Failure] = {}
        self._belongings: dict[str, Belongings] = {}
        self._homebound: set[str] = set()  # cases that no worker can build

    def supply(self, cell: Cell) -> Supply:
        key = bundle_key(cell)
        with self._lock(key):
            known = self._known.get(key)
            held = known.files if isinstance(known, Supply) else None
            if known is None or (isinstance(held, Held) and held.worker.is_lost):
                try:
                    known = self._build(cell)
                except CellError as error:
                    known = Failure.of(error)
                self._known[key] = known
        if isinstance(known, Failure):
            raise known.error()
        return known

    def forget(self, cell: Cell) -> None:
        """Frees the memory of whoever holds it."""
        self._known.pop(bundle_key(cell), None)

    def belongings(self, case: Case) -> Belongings:
        file = Path(case.file)
        with self._lock(file):
            if case.file not in self._belongings:
                if not _is_python(case):
                    found = Belongings([])
                elif file.parent == shipped("cases"):
                    found = Belongings(file.parent.glob("*.py"))
                else:
                    found = Belongings([file])
                    found.add(sources.reads_of(self._here.builder.listing(file)))
                self._belongings[case.file] = found
        return self._belongings[case.file]

    def _lock(self, key: object) -> threading.Lock:
        return self._locks.setdefault(key, threading.Lock())

    def _build(self, cell: Cell) -> Supply:
        case, belongings = cell.case, self.belongings(cell.case)
        while _is_python(case) and case.id not in self._homebound:
            packed = belongings.packed
            if supply := self._build_there(cell, *packed):
                return supply
            # One bundle is built here to see what was lacking. The case's others wait for that.
            with self._lock(case.id):
                if belongings.packed is packed and case.id not in self._homebound:
                    supply = self._build_here(cell)
                    if belongings.packed is packed:
                        self._homebound.add(case.id)
                    return supply
        return self._build_here(cell)

    def _build_there(
        self, cell: Cell, files: Parcel, variables: dict[str, str | None]
    ) -> Supply | None:
        order = Order(self._job, cell, variables, {})
        held = self._pool.call(bundle_key(cell), Needs("to build it"), tasks.build, order, files)
        if isinstance(held.answer, Failure):
            if held.answer.status in _MAY_LACK_SOMETHING:
                return None
            raise held.answer.error()
        agrees = held.answer.reads is not None and agree_with_this_machine(held.answer.reads)
        return Supply(held.answer, held) if agrees else None

    def _build_here(self, cell: Cell) -> Supply:
        with self._turns_here:
            started = time.monotonic()
            bundle = self._here.bundle(cell)
        built = Built(bundle.content_hash, round(time.monotonic() - started, 3), None)
        if _is_python(cell.case):
            self.belongings(cell.case).add(sources.reads_of(bundle.directory))
        return Supply(built, Parcel.of(files_of(bundle.directory)))


def _is_python(case: Case) -> bool:
    """And nothing else, so that a worker can build it."""
    return case.file.lower().endswith(".py") and not case.shipped
