"""The messages between the client and the workers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from harness.backends.base import Target
from harness.core.cell import Cell
from harness.pipeline.preparation import Prepared
from harness.runs.request import Request

# A placeholder in a flag for the worker's directory of uploaded files.
UPLOAD_DIR = "\0"


@dataclass(frozen=True)
class Job:
    id: str
    request: Request
    cwd: str
    import_path: tuple[str, ...]
    pure_files: frozenset[str]


@dataclass(frozen=True)
class WorkerTarget:
    """A backend as one worker resolves it. Workers with equal values are interchangeable."""

    target: Target
    compiler_flags: tuple[str, ...]  # without the user's
    cpu: str | None  # the CPU's identity, if the code is compiled for the host CPU

    def prepared(self, cell: Cell, prepare: Callable[[Cell], Prepared]) -> Prepared:
        """Returns `prepare(cell)` with this worker's target and compiler flags."""
        here, bare = prepare(cell), prepare(replace(cell, flags=(), runtime_flags=()))
        users = here.compiler_flags[len(bare.compiler_flags) :]
        every = here.backend.combined([*self.compiler_flags, *users])
        return replace(here, target=self.target, compiler_flags=every)


@dataclass(frozen=True)
class CellTask:
    """One cell for a worker to process. Its paths are the client's."""

    job: Job
    cell: Cell
    variables: Mapping[str, str | None]  # the client's environment variables that the case reads
    relocated_flags: Mapping[str, str]  # each flag that names files, rewritten with UPLOAD_DIR


@dataclass(frozen=True)
class Built:
    content_hash: str
    seconds: float
