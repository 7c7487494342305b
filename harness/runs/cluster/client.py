"""The client side of a cluster run: submits the build, compile and execute tasks of each cell."""

import collections
import contextlib
import sys
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from harness.backends.registry import backend_of_device
from harness.baselines.changes import against
from harness.baselines.file import Baseline
from harness.core.cell import Cell
from harness.core.errors import CellError, UsageError
from harness.frontend.catalogue import pure_files
from harness.iree.flags import writes_files
from harness.pipeline.evaluator import Evaluator
from harness.pipeline.preparation import Prepared, Preparer
from harness.runs import planning, record
from harness.runs.cluster import tasks, uploads
from harness.runs.cluster.bundles import Bundles
from harness.runs.cluster.membership import Membership, connected
from harness.runs.cluster.messages import CellTask, Job
from harness.runs.cluster.pool import Pool, Requirement, WorkerLost
from harness.runs.cluster.transfer import FileSet
from harness.runs.reporter import Reported, Reporter
from harness.runs.request import Request
from harness.runs.scheduling import by_bundle
from harness.runs.store import cell_key
from harness.system import processes
from harness.system.files import relative_to_cwd

_Answer = TypeVar("_Answer")
_MAX_IN_FLIGHT = 1024


@contextlib.contextmanager
def open_cluster(request: Request, here: Evaluator) -> Iterator["Cluster"]:
    if request.iree and (build := Path(request.iree).expanduser()).is_dir():
        request = replace(request, iree=str(build.resolve()))
    import_path = tuple(str(Path(entry).absolute()) for entry in sys.path)
    job = Job(uuid.uuid4().hex, request, str(Path.cwd()), import_path, pure_files())
    with (
        connected(str(request.scheduler)) as client,
        contextlib.closing(Membership(client, job)) as membership,
    ):
        membership.wait_for_workers()
        yield Cluster(job, membership, here)


def _raise(error: CellError, _cell: Cell) -> NoReturn:
    raise error


class Cluster:
    def __init__(self, job: Job, membership: Membership, here: Evaluator) -> None:
        self._job, self._membership, self._pool = job, membership, Pool(membership)
        self._bundles = Bundles(self._pool, job, here, planning.job_count(job.request))
        self._deviceless = Preparer(here.cache, replace(here.settings, compile_only=True))
        self.evaluator = Evaluator(
            here.cache, here.settings, replace(here.steps, prepare=self._prepare)
        )

    def _prepare(self, cell: Cell) -> Prepared:
        for flag in (*cell.flags, *cell.runtime_flags):
            if writes_files(flag):
                raise UsageError(f"{flag} would leave its files on a worker. Drop --scheduler.")
        backend = self._deviceless.prepare(cell).backend  # reports usage errors locally
        chosen, request = self._membership.target_for(cell.backend), self._job.request
        named = [uri for uri in request.devices if backend_of_device(uri) is backend]
        if named and not (chosen.target.device or request.compile_only):
            raise UsageError(
                f"no worker has a device {named[0]} for {cell.backend}. `numerics doctor` on a "
                "worker lists its devices."
            )
        return chosen.prepared(cell, self._deviceless.prepare)

    def describe(self) -> dict[str, Any]:
        return {
            "workers": [
                {
                    "name": worker.name,
                    **{key: worker.machine[key] for key in ("host", "system", "cpu")},
                    "threads": worker.threads,
                    "devices": {
                        backend: own.target.device and own.target.device.name
                        for backend, own in worker.targets.items()
                    },
                    "lost": worker.is_lost,
                }
                for worker in self._membership.workers
            ]
        }

    def bundle_hash(self, cell: Cell) -> str:
        return self._bundles.get(cell).built.content_hash

    def reporter(self, peers: Sequence[Cell], baseline: Baseline) -> Callable[[Cell], Reported]:
        # Diagnosis needs only the backend and flags of a peer, so send one peer for each.
        distinct = list({(peer.backend, peer.flag_trial): peer for peer in peers}.values())
        flags = {flag for peer in peers for flag in (*peer.flags, *peer.runtime_flags)}
        flag_files, relocated = uploads.of_flags(flags)

        def report(cell: Cell) -> Reported:
            try:
                reported = self._report(cell, distinct, flag_files, relocated)
            except CellError as error:
                steps = replace(self.evaluator.steps, build=partial(_raise, error))
                failing = Evaluator(self.evaluator.cache, self.evaluator.settings, steps)
                reported = Reporter(failing, [], baseline).report(cell)
            return replace(reported, result=against(baseline, reported.result))

        return report

    def _report(
        self, cell: Cell, peers: list[Cell], flag_files: FileSet, relocated: dict[str, str]
    ) -> Reported:
        bundle, chosen = self._bundles.get(cell), self._membership.target_for(cell.backend)
        case_files, variables = bundle.uploads
        task = CellTask(self._job, replace(cell, case=cell.case.for_worker()), variables, relocated)
        compiles = Requirement(
            f"to compile for {cell.backend}",
            lambda worker: chosen.cpu in (None, worker.machine["cpu_identity"]),
        )
        executes = Requirement(
            f"with the device for {cell.backend}",
            lambda worker: worker.targets[cell.backend] == chosen,
        )
        step, call, files = cell_key(cell), self._pool.call, bundle.files
        module = call(step, compiles, tasks.compile_for, task, flag_files, files, chosen)
        remote = call(
            step, executes, tasks.report, task, case_files, flag_files, files, module, peers
        )
        if isinstance(remote.answer, CellError):
            raise remote.answer
        result = remote.answer.result
        # These depend on the user's files and directory, which the worker does not have.
        result = replace(
            result,
            machine=remote.worker.name,
            build_seconds=bundle.built.seconds,
            case_hash=(cell.case.fingerprint() or "")[:16] or None,
            source=result.source and relative_to_cwd(result.source),
            reproduce=record.command_for(cell, self.evaluator),
        )
        return Reported(result, remote.answer.files)

    def each(
        self, cells: Sequence[Cell], work: Callable[[Cell], _Answer]
    ) -> Generator[tuple[Cell, _Answer], None, None]:
        """Yields each cell with its answer as it finishes. Each cell in flight has a thread."""

        def retrying(cell: Cell) -> _Answer:
            while True:
                with contextlib.suppress(WorkerLost):
                    return work(cell)

        waiting = collections.deque(cell for group in by_bundle(cells) for cell in group)
        unfinished = collections.Counter(cell.bundle_key for cell in cells)
        # Enough for every worker's thread to have a bundle of its own to build.
        per_thread = 1 + max(unfinished.values(), default=0)
        running: dict[Future[_Answer], Cell] = {}
        self._membership.start_polling()
        with ThreadPoolExecutor(_MAX_IN_FLIGHT) as threads:
            try:
                while waiting or running:
                    room = per_thread * max(1, sum(w.threads for w in self._membership.live))
                    while waiting and len(running) < min(room, _MAX_IN_FLIGHT):
                        cell = waiting.popleft()
                        running[threads.submit(retrying, cell)] = cell
                    for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                        cell = running.pop(future)
                        unfinished[cell.bundle_key] -= 1
                        if not unfinished[cell.bundle_key]:
                            self._bundles.forget(cell)
                        yield cell, future.result()
            finally:
                if running:
                    with processes.cancelling():
                        threads.shutdown(cancel_futures=True)
