"""A worker's cache, evaluator and uploaded files for one job."""

import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from harness.backends.registry import backend_of_device
from harness.core.cell import Cell
from harness.core.errors import UsageError
from harness.frontend.builder import Builder
from harness.frontend.environment import CaseEnvironment
from harness.iree.toolchain import find_toolchain
from harness.pipeline.evaluator import Evaluator
from harness.pipeline.preparation import Prepared
from harness.pipeline.steps import CellSteps, local_steps
from harness.runs import planning
from harness.runs.cluster.messages import UPLOAD_DIR, CellTask, Job
from harness.runs.cluster.transfer import FileSet
from harness.system import host

# A killed client never ends its job, so idle state expires.
_ABANDONED_SECONDS = 24 * 3600


class WorkerState(contextlib.ExitStack):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job
        present = tuple(uri for uri in job.request.devices if _is_here(uri, job.request.iree))
        self.absent_devices = set(job.request.devices) - set(present)
        # A worker runs one cell per thread, so give each cell one core.
        request = replace(job.request, devices=present)
        opened = planning.open_evaluator(request, concurrent=host.cpu_count())
        self.evaluator = self.enter_context(opened)
        self.last_used = time.monotonic()
        self._directories: dict[str, Path] = {}

    def pack(self, directory: Path, files: dict[str, Path]) -> FileSet:
        file_set = FileSet.of(files)
        if files:  # all empty file sets share one key
            self._directories[file_set.key] = directory
        return file_set

    def unpack(self, file_set: FileSet) -> Path:
        if file_set.key not in self._directories:
            self._directories[file_set.key] = file_set.unpack(self.evaluator.cache)
        return self._directories[file_set.key]

    def steps(
        self, builder: Builder | None = None, prepare: Callable[[Cell], Prepared] | None = None
    ) -> CellSteps:
        cache, settings = self.evaluator.cache, self.evaluator.settings
        return local_steps(
            cache, settings, builder=builder, prepare=prepare or self.evaluator.prepare
        )

    def evaluator_with(self, steps: CellSteps) -> Evaluator:
        return Evaluator(self.evaluator.cache, self.evaluator.settings, steps)

    def builder(self, task: CellTask, upload_dir: Path) -> Builder:
        """Returns a builder that runs cases with the client's files and environment variables."""
        here = CaseEnvironment.here()
        merged = {**here.env, **task.variables}
        env = {name: value for name, value in merged.items() if value is not None}
        inside = replace(here, pure_files=self.job.pure_files, root=str(upload_dir))
        cwd, *path = map(inside.placed, [self.job.cwd, *self.job.import_path])
        Path(cwd).mkdir(parents=True, exist_ok=True)
        around = replace(inside, cwd=cwd, env=env, path=(*path, *here.path))
        return Builder(self.evaluator.cache, self.evaluator.settings, around)

    def relocated(self, cell: Cell, task: CellTask, upload_dir: Path) -> Cell:
        def move(flags: tuple[str, ...]) -> tuple[str, ...]:
            rewritten = (task.relocated_flags.get(flag, flag) for flag in flags)
            return tuple(flag.replace(UPLOAD_DIR, str(upload_dir)) for flag in rewritten)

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
_states: dict[str, WorkerState] = {}


def state_of(job: Job) -> WorkerState:
    with _lock:
        if job.id not in _states:
            for name, other in list(_states.items()):
                if time.monotonic() - other.last_used > _ABANDONED_SECONDS:
                    _states.pop(name).close()
            _states[job.id] = WorkerState(job)
        _states[job.id].last_used = time.monotonic()
        return _states[job.id]


def end_job(job: Job) -> None:
    with _lock:
        state = _states.pop(job.id, None)
    if state:
        state.close()
