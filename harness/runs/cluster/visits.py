"""What a worker keeps for a job while it lasts: a cache, an evaluator, and the job's files."""

import contextlib
import threading
import time
from dataclasses import replace
from pathlib import Path

from harness.backends.registry import backend_of_device
from harness.iree.toolchain import find_toolchain
from harness.programs.builder import Builder
from harness.programs.sources import Surroundings
from harness.runs import planning
from harness.runs.cluster.messages import COPY, Job, Order
from harness.runs.cluster.parcels import Parcel
from harness.system import host
from harness.values.cell import Cell
from harness.values.errors import UsageError

# A command that was killed never says that its job is over.
_ABANDONED_SECONDS = 24 * 3600


class Visit(contextlib.ExitStack):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job
        present = tuple(uri for uri in job.request.devices if _is_here(uri, job.request.iree))
        self.absent_devices = set(job.request.devices) - set(present)
        # Each of the worker's threads has a cell, and each cell a core.
        request = replace(job.request, devices=present)
        opened = planning.open_evaluator(request, concurrent=host.cpu_count())
        self.evaluator = self.enter_context(opened)
        self.last_used = time.monotonic()
        self._places: dict[str, Path] = {}

    def pack(self, directory: Path, files: dict[str, Path]) -> Parcel:
        parcel = Parcel.of(files)
        if files:  # all empty parcels have one key
            self._places[parcel.key] = directory
        return parcel

    def unpack(self, parcel: Parcel) -> Path:
        if parcel.key not in self._places:
            self._places[parcel.key] = parcel.unpack(self.evaluator.cache)
        return self._places[parcel.key]

    def builder(self, order: Order, copy: Path) -> Builder:
        """One whose cases find themselves among the user's files and variables."""
        here = Surroundings.here()
        merged = {**here.env, **order.variables}
        env = {name: value for name, value in merged.items() if value is not None}
        inside = replace(here, root=str(copy))
        cwd, *path = map(inside.placed, [self.job.cwd, *self.job.import_path])
        Path(cwd).mkdir(parents=True, exist_ok=True)
        around = replace(inside, cwd=cwd, env=env, path=(*path, *here.path))
        return Builder(self.evaluator.cache, self.evaluator.settings, around)

    def moved(self, cell: Cell, order: Order, copy: Path) -> Cell:
        def move(flags: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(order.moved_flags.get(f, f).replace(COPY, str(copy)) for f in flags)

        return replace(
            cell,
            flags=move(cell.flags),
            runtime_flags=move(cell.runtime_flags),
            toolchain=self.job.request.iree,
        )


def _is_here(uri: str, toolchain: str | None) -> bool:
    try:
        backend_of_device(uri).chosen_device(uri, find_toolchain(toolchain))
    except UsageError:
        return False
    return True


_lock = threading.Lock()
_visits: dict[str, Visit] = {}


def visit_of(job: Job) -> Visit:
    with _lock:
        if job.id not in _visits:
            for name, other in list(_visits.items()):
                if time.monotonic() - other.last_used > _ABANDONED_SECONDS:
                    _visits.pop(name).close()
            _visits[job.id] = Visit(job)
        _visits[job.id].last_used = time.monotonic()
        return _visits[job.id]


def end_visit(job: Job) -> None:
    with _lock:
        visit = _visits.pop(job.id, None)
    if visit:
        visit.close()
