"""Takes each cell through the cluster: a worker builds, one compiles, and one executes."""

import collections
import contextlib
import sys
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from harness.backends.registry import backend_of_device
from harness.given.cases import describe
from harness.iree.flags import writes_files
from harness.pipeline.evaluator import Evaluator, bundle_key
from harness.pipeline.preparation import Prepared, Preparer
from harness.runs import planning, record
from harness.runs.baseline import Baseline
from harness.runs.changes import against
from harness.runs.cluster import belongings, tasks
from harness.runs.cluster.bundles import Bundles
from harness.runs.cluster.messages import Failure, Job, Order
from harness.runs.cluster.parcels import Parcel
from harness.runs.cluster.pool import Lost, Needs, Pool
from harness.runs.cluster.roster import Roster, connected
from harness.runs.cluster.supplied import Supplied
from harness.runs.request import Request
from harness.runs.runner import Reported, Reporter
from harness.runs.store import cell_key
from harness.system import processes
from harness.system.faults import raise_if_machine_fault
from harness.system.files import file_hash, relative_to_here
from harness.values.cell import Cell
from harness.values.errors import CellError, UsageError

_Answer = TypeVar("_Answer")
_MOST_IN_FLIGHT = 1024


@contextlib.contextmanager
def open_cluster(request: Request, here: Evaluator) -> Iterator["Cluster"]:
    if request.iree and (build := Path(request.iree).expanduser()).is_dir():
        request = replace(request, iree=str(build.resolve()))
    import_path = tuple(str(Path(entry).absolute()) for entry in sys.path)
    job = Job(uuid.uuid4().hex, request, str(Path.cwd()), import_path)
    with (
        connected(str(request.scheduler)) as client,
        contextlib.closing(Roster(client, job)) as roster,
    ):
        roster.gather()
        yield Cluster(job, roster, here)


class Cluster:
    def __init__(self, job: Job, roster: Roster, here: Evaluator) -> None:
        self._job, self._roster, self._pool = job, roster, Pool(roster)
        self._bundles = Bundles(self._pool, job, here, planning.job_count(job.request))
        self._deviceless = Preparer(here.cache, replace(here.settings, compile_only=True))
        self.evaluator = Evaluator(here.cache, here.settings)
        self.evaluator.prepare = self._prepare

    def _prepare(self, cell: Cell) -> Prepared:
        for flag in (*cell.flags, *cell.runtime_flags):
            if writes_files(flag):
                raise UsageError(f"{flag} would leave its files on a worker. Drop --scheduler.")
        backend = self._deviceless.prepare(cell).backend  # a mistake here is no worker's
        offer, request = self._roster.offer_for(cell.backend), self._job.request
        named = [uri for uri in request.devices if backend_of_device(uri) is backend]
        if named and not (offer.target.device or request.compile_only):
            raise UsageError(
                f"no worker has a device {named[0]} for {cell.backend}. `numerics doctor` on a "
                "worker lists its devices."
            )
        return offer.prepared(cell, self._deviceless.prepare)

    def describe(self) -> dict[str, Any]:
        return {
            "workers": [
                {
                    "name": worker.name,
                    **{key: worker.machine[key] for key in ("host", "system", "cpu")},
                    "threads": worker.threads,
                    "devices": {
                        backend: offer.target.device and offer.target.device.name
                        for backend, offer in worker.offers.items()
                    },
                    "lost": worker.is_lost,
                }
                for worker in self._roster.workers
            ]
        }

    def bundle_hashes(
        self, cells: Sequence[Cell]
    ) -> Generator[tuple[Cell, str | None], None, None]:
        def bundle_hash(cell: Cell) -> str | None:
            try:
                return self._bundles.supply(cell).built.content_hash
            except CellError as error:
                raise_if_machine_fault(error)
                return None

        return self._each(cells, bundle_hash)

    def reports(
        self, cells: Sequence[Cell], peers: Sequence[Cell], baseline: Baseline
    ) -> Generator[tuple[Cell, Reported], None, None]:
        # A witness takes only its backend and flags from a peer.
        few = list({(peer.backend, peer.flag_trial): peer for peer in peers}.values())
        flags = {flag for peer in peers for flag in (*peer.flags, *peer.runtime_flags)}
        flag_files, moved = belongings.of_flags(flags)

        def report(cell: Cell) -> Reported:
            try:
                reported = self._report(cell, few, flag_files, moved)
            except CellError as error:
                stopped = Supplied(self.evaluator, cell, error)
                reported = Reporter(stopped, [], baseline).report(cell)
            return replace(reported, result=against(baseline, reported.result))

        return self._each(cells, report)

    def _report(
        self, cell: Cell, peers: list[Cell], flag_files: Parcel, moved: dict[str, str]
    ) -> Reported:
        supply, offer = self._bundles.supply(cell), self._roster.offer_for(cell.backend)
        case_files, variables = self._bundles.belongings(cell.case).packed
        # The bundle has all of a given case, so a worker need not open the suite's manifest.
        program = str(describe(cell.case).program) if cell.case.given else cell.case.file
        sent = replace(cell, case=replace(cell.case, file=program))
        order = Order(self._job, sent, variables, moved)
        compiles = Needs(
            f"to compile for {cell.backend}",
            lambda worker: offer.cpu in (None, worker.machine["cpu_identity"]),
        )
        executes = Needs(
            f"with the device for {cell.backend}",
            lambda worker: worker.offers[cell.backend] == offer,
        )
        step, call, bundle = cell_key(cell), self._pool.call, supply.files
        module = call(step, compiles, tasks.compile_for, order, flag_files, bundle, offer)
        held = call(
            step, executes, tasks.report, order, case_files, flag_files, bundle, module, peers
        )
        if isinstance(held.answer, Failure):
            raise held.answer.error()
        result, case = held.answer.result, cell.case
        whole = self.evaluator.given.fingerprint(case) if case.given else file_hash(Path(case.file))
        # These depend on the user's files and directory, which the worker does not have.
        result = replace(
            result,
            machine=held.worker.name,
            build_seconds=supply.built.seconds,
            case_hash=whole[:16],
            source=result.source and relative_to_here(result.source),
            reproduce=record.command_for(cell, self.evaluator),
        )
        return Reported(result, held.answer.files)

    def _each(
        self, cells: Sequence[Cell], work: Callable[[Cell], _Answer]
    ) -> Generator[tuple[Cell, _Answer], None, None]:
        """A thread here waits on each cell that is under way."""

        def persist(cell: Cell) -> _Answer:
            while True:
                with contextlib.suppress(Lost):
                    return work(cell)

        groups: dict[object, list[Cell]] = {}
        for cell in cells:
            groups.setdefault(bundle_key(cell), []).append(cell)
        waiting = collections.deque(cell for group in groups.values() for cell in group)
        unfinished = collections.Counter(map(bundle_key, cells))
        # Enough for every worker's thread to have a bundle of its own to build.
        per_thread = 1 + max(unfinished.values(), default=0)
        running: dict[Future[_Answer], Cell] = {}
        self._roster.follow()
        with ThreadPoolExecutor(_MOST_IN_FLIGHT) as threads:
            try:
                while waiting or running:
                    room = per_thread * max(1, sum(w.threads for w in self._roster.present))
                    while waiting and len(running) < min(room, _MOST_IN_FLIGHT):
                        cell = waiting.popleft()
                        running[threads.submit(persist, cell)] = cell
                    for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                        cell = running.pop(future)
                        unfinished[bundle_key(cell)] -= 1
                        if not unfinished[bundle_key(cell)]:
                            self._bundles.forget(cell)
                        yield cell, future.result()
            finally:
                if running:
                    with processes.cancelling():
                        threads.shutdown(cancel_futures=True)
