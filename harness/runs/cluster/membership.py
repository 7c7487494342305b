"""The connection to a cluster, and the workers that are fit for this job."""

import contextlib
import importlib
import logging
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from harness.core.errors import UsageError
from harness.runs.cluster import tasks
from harness.runs.cluster.messages import Job, WorkerTarget
from harness.runs.cluster.worker_state import end_job
from harness.runs.software import software

CONNECT_SECONDS = 5
_FIRST_WORKER_SECONDS = 15
_POLL_SECONDS = 0.5
_PREFERENCE = ("hardware", "software", "emulated", None)


@dataclass(eq=False)
class Worker:
    address: str
    machine: dict[str, Any]
    name: str
    threads: int
    offers: dict[str, WorkerTarget] = field(default_factory=dict)
    is_lost: bool = False


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    if not address.strip():  # for which Dask would start a cluster of its own
        raise UsageError("--scheduler is empty. Give an address, as in tcp://HOST:8786.")
    try:
        distributed = importlib.import_module("distributed")
    except ImportError:
        raise UsageError(
            "--scheduler needs Dask: pip install 'numerics-harness[cluster]'"
        ) from None
    # Whatever matters of Dask's own reports is said here, in one line.
    for name in ("distributed", "distributed.client", "tornado"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    warnings.filterwarnings("ignore", module="distributed")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # each of Dask's transports has errors of its own
        raise UsageError(
            f"no Dask scheduler answers at {address} ({_first_line(error.__cause__ or error)}). "
            "Give the address that `dask scheduler` prints, as in tcp://HOST:8786."
        ) from None
    try:
        yield client
    finally:
        with contextlib.suppress(OSError):
            client.close(timeout=CONNECT_SECONDS)


@contextlib.contextmanager
def _broken_connection() -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except Exception as error:  # what is raised depends on the moment at which it breaks
        raise ConnectionError(f"the cluster does not answer ({_first_line(error)}).") from None


def _first_line(error: BaseException) -> str:
    text = str(error).strip().split("\n")[0].rpartition(">: ")[2]
    return text.rstrip(".")[:300] or type(error).__name__


class Membership:
    """Workers come and go. `changed` guards all of this, and is notified of each change."""

    def __init__(self, client: Any, job: Job) -> None:
        self.client, self._job = client, job
        self.changed = threading.Condition()
        self.workers: list[Worker] = []
        self.arriving: set[str] = set()
        self.is_cut_off = False
        self._toolchain = tasks.describe_toolchain(job.request.iree)
        self._seen: set[str] = set()
        self._chosen: dict[str, WorkerTarget] = {}
        self._names: dict[str, str] = {}
        self._closed = threading.Event()
        self._follower = threading.Thread(target=self._keep_following, daemon=True)

    @property
    def present(self) -> list[Worker]:
        return [worker for worker in self.workers if not worker.is_lost]

    def gather(self) -> None:
        deadline = time.monotonic() + _FIRST_WORKER_SECONDS
        while not (addresses := self._addresses()):
            if time.monotonic() > deadline:
                address = self._job.request.scheduler
                raise UsageError(f"the cluster has no workers. Start one: dask worker {address}")
            time.sleep(_POLL_SECONDS)
        self.workers, self._seen = self._vetted(addresses), addresses

    def offer_for(self, backend: str) -> WorkerTarget:
        """Hardware first. A run keeps to one kind of device, so that its results compare."""
        if backend not in self._chosen:
            self._collect_offers(self.workers, backend)

            def rank(offer: WorkerTarget) -> tuple[object, ...]:
                device = offer.target.device
                threads = sum(w.threads for w in self.workers if w.offers[backend] == offer)
                return _PREFERENCE.index(device and device.executed_on), -threads, repr(offer)

            self._chosen[backend] = min((w.offers[backend] for w in self.workers), key=rank)
        return self._chosen[backend]

    def follow(self) -> None:
        """From now on. The backends must have been chosen, since newcomers are asked for them."""
        with self.changed:
            if not self._follower.ident:
                self._follower.start()

    def close(self) -> None:
        self._closed.set()
        if self.present and not self.is_cut_off:
            with contextlib.suppress(UsageError, ConnectionError):
                self._ask([worker.address for worker in self.present], end_job, self._job)

    def _addresses(self) -> set[str]:
        if self.client.status != "running":
            raise ConnectionError("the scheduler has gone.")
        with _broken_connection():
            return set(self.client.nthreads())

    def _keep_following(self) -> None:
        while not self.is_cut_off and not self._closed.wait(_POLL_SECONDS):
            try:
                addresses = self._addresses()
            except ConnectionError:
                addresses, self.is_cut_off = set(), True
            with self.changed:
                for worker in self.workers:
                    worker.is_lost |= worker.address not in addresses
                for address in addresses - self._seen:
                    self.arriving.add(address)
                    threading.Thread(target=self._admit, args=[address], daemon=True).start()
                self._seen = addresses
                self.changed.notify_all()

    def _admit(self, address: str) -> None:
        workers = []
        try:
            vetted = self._vetted({address})
            for backend in self._chosen:
                self._collect_offers(vetted, backend)
            workers = vetted
        except (UsageError, ConnectionError) as error:
            if not self._closed.is_set():
                print(f"numerics: a new worker is left out: {error}", file=sys.stderr)
        finally:
            with self.changed:
                self.workers += workers
                self.arriving.discard(address)
                self.changed.notify_all()

    def _vetted(self, newcomers: set[str]) -> list[Worker]:
        with _broken_connection():
            try:
                # The client's own summary of the cluster names only the first few workers.
                listed = self.client.run_on_scheduler(tasks.list_workers)
            except (ImportError, AttributeError):
                raise UsageError(
                    "the scheduler lacks this harness. Install it there, as on the workers."
                ) from None
        if not (addresses := sorted(newcomers & listed.keys())):
            raise ConnectionError("a worker left as soon as it had joined.")
        self._names |= {address: listed[address]["name"] for address in addresses}
        for address, theirs in self._ask(addresses, software).items():
            for name, ours in software().items():
                self._refuse_if_other(address, name, theirs.get(name), ours)
        builds = self._ask(addresses, tasks.describe_toolchain, self._job.request.iree)
        for address, theirs in builds.items():
            self._refuse_if_other(address, "IREE", theirs, self._toolchain)
        machines = self._ask(addresses, tasks.describe_machine)
        return [Worker(address, machines[address], **listed[address]) for address in addresses]

    def _refuse_if_other(self, address: str, what: str, theirs: object, ours: object) -> None:
        if theirs != ours:
            raise UsageError(
                f"the worker {self._names[address]} has {what} {theirs}, and this machine {ours}. "
                "Install the same on both, and restart the worker."
            )

    def _collect_offers(self, workers: list[Worker], backend: str) -> None:
        offers = self._ask([w.address for w in workers], tasks.offer, self._job, backend)
        for worker in workers:
            worker.offers[backend] = offers[worker.address]

    def _ask(
        self, addresses: list[str], function: Callable[..., Any], *arguments: Any
    ) -> dict[str, Any]:
        with _broken_connection():
            answers = self.client.run(
                tasks.aside, function, *arguments, workers=addresses, on_error="return"
            )
        for address, answer in answers.items():
            if isinstance(answer, UsageError):
                raise UsageError(f"on the worker {self._names[address]}, {answer}")
            if isinstance(answer, BaseException):
                raise UsageError(
                    f"the worker {self._names[address]} cannot run this harness "
                    f"({_first_line(answer)}). Install the same there, and restart the worker."
                )
        return dict(answers)
