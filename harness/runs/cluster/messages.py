"""The small values that pass between the command and the workers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from harness.backends.base import Target
from harness.core.cell import Cell
from harness.pipeline.preparation import Prepared
from harness.runs.request import Request

# Stands in a flag for the directory where a worker keeps its copy of the user's files.
COPY = "\0"


@dataclass(frozen=True)
class Job:
    id: str
    request: Request
    cwd: str
    import_path: tuple[str, ...]


@dataclass(frozen=True)
class WorkerTarget:
    """What a backend comes to on a worker. Workers with equal offers can replace each other."""

    target: Target
    compiler_flags: tuple[str, ...]  # without the user's
    cpu: str | None  # where the code is for the very CPU that compiles it

    def prepared(self, cell: Cell, prepare: Callable[[Cell], Prepared]) -> Prepared:
        """What `prepare` makes of the cell, but for the target of that worker."""
        here, bare = prepare(cell), prepare(replace(cell, flags=(), runtime_flags=()))
        users = here.compiler_flags[len(bare.compiler_flags) :]
        return replace(here, target=self.target, compiler_flags=(*self.compiler_flags, *users))


@dataclass(frozen=True)
class CellTask:
    """One cell, named by the user's own paths."""

    job: Job
    cell: Cell
    variables: Mapping[str, str | None]  # of the user's environment, that the case reads
    moved_flags: Mapping[str, str]  # for each flag that names files, the same with COPY


@dataclass(frozen=True)
class Built:
    content_hash: str
    seconds: float
    # What the case read, to be checked against the user's machine; None if it cannot agree.
    reads: list[tuple[str, str, str | None]] | None
