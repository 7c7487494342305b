"""Connects to a Dask cluster, and tracks the workers that are compatible with this job."""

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
    targets: dict[str, WorkerTarget] = field(default_factory=dict)
    is_lost: bool = False


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    if not address.strip():  # Dask would start a local cluster
        raise UsageError("--scheduler is empty. Give an address, as in tcp://HOST:8786.")
    try:
        distributed = importlib.import_module("distributed")
    except ImportError:
        raise UsageError(
            "--scheduler needs Dask: pip install 'numerics-harness[cluster]'"
        ) from None
    # Silence Dask's logs: the errors that matter are raised here, as one line each.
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
def _as_connection_error() -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except Exception as error:  # its type depends on when the connection breaks
        raise ConnectionError(f"the cluster does not answer ({_first_line(error)}).") from None


def _first_line(error: BaseException) -> str:
    text = str(error).strip().split("\n")[0].rpartition(">: ")[2]
    return text.rstrip(".")[:300] or type(error).__name__


class Membership:
    """Tracks workers as they join and leave. `changed` guards the state and signals changes."""

    def __init__(self, client: Any, job: Job) -> None:
        self.client, self._job = client, job
        self.changed = threading.Condition()
        self.workers: list[Worker] = []
        self.joining: set[str] = set()
        self.is_disconnected = False
        self._toolchain = tasks.describe_toolchain(job.request.iree)
        self._seen: set[str] = set()
        self._chosen: dict[str, WorkerTarget] = {}
        self._names: dict[str, str] = {}
        self._closed = threading.Event()
        self._poller = threading.Thread(target=self._poll, daemon=True)

    @property
    def live(self) -> list[Worker]:
        return [worker for worker in self.workers if not worker.is_lost]

    def wait_for_workers(self) -> None:
        deadline = time.monotonic() + _FIRST_WORKER_SECONDS
        while not (addresses := self._addresses()):
            if time.monotonic() > deadline:
                address = self._job.request.scheduler
                raise UsageError(f"the cluster has no workers. Start one: dask worker {address}")
            time.sleep(_POLL_SECONDS)
        self.workers, self._seen = self._validated(addresses), addresses

    def target_for(self, backend: str) -> WorkerTarget:
        """Picks the backend's target, hardware first. One kind per run keeps results comparable."""
        if backend not in self._chosen:
            self._collect_targets(self.workers, backend)

            def rank(candidate: WorkerTarget) -> tuple[object, ...]:
                device = candidate.target.device
                threads = sum(w.threads for w in self.workers if w.targets[backend] == candidate)
                return _PREFERENCE.index(device and device.executed_on), -threads, repr(candidate)

            self._chosen[backend] = min((w.targets[backend] for w in self.workers), key=rank)
        return self._chosen[backend]

    def start_polling(self) -> None:
        """Starts to track workers. Choose targets first: new workers are queried only for those."""
        with self.changed:
            if not self._poller.ident:
                self._poller.start()

    def close(self) -> None:
        self._closed.set()
        if self.live and not self.is_disconnected:
            with contextlib.suppress(UsageError, ConnectionError):
                self._run_on([worker.address for worker in self.live], end_job, self._job)

    def _addresses(self) -> set[str]:
        if self.client.status != "running":
            raise ConnectionError("the scheduler has gone.")
        with _as_connection_error():
            return set(self.client.nthreads())

    def _poll(self) -> None:
        while not self.is_disconnected and not self._closed.wait(_POLL_SECONDS):
            try:
                addresses = self._addresses()
            except ConnectionError:
                addresses, self.is_disconnected = set(), True
            with self.changed:
                for worker in self.workers:
                    worker.is_lost |= worker.address not in addresses
                for address in addresses - self._seen:
                    self.joining.add(address)
                    threading.Thread(target=self._admit, args=[address], daemon=True).start()
                self._seen = addresses
                self.changed.notify_all()

    def _admit(self, address: str) -> None:
        workers = []
        try:
            validated = self._validated({address})
            for backend in self._chosen:
                self._collect_targets(validated, backend)
            workers = validated
        except (UsageError, ConnectionError) as error:
            if not self._closed.is_set():
                print(f"numerics: a new worker is left out: {error}", file=sys.stderr)
        finally:
            with self.changed:
                self.workers += workers
                self.joining.discard(address)
                self.changed.notify_all()

    def _validated(self, new_addresses: set[str]) -> list[Worker]:
        with _as_connection_error():
            try:
                # The client's own summary of the cluster names only the first few workers.
                listed = self.client.run_on_scheduler(tasks.list_workers)
            except (ImportError, AttributeError):
                raise UsageError(
                    "the scheduler lacks this harness. Install it there, as on the workers."
                ) from None
        if not (addresses := sorted(new_addresses & listed.keys())):
            raise ConnectionError("a worker left as soon as it had joined.")
        self._names |= {address: listed[address]["name"] for address in addresses}
        for address, theirs in self._run_on(addresses, software).items():
            for name, ours in software().items():
                self._require_same(address, name, theirs.get(name), ours)
        builds = self._run_on(addresses, tasks.describe_toolchain, self._job.request.iree)
        for address, theirs in builds.items():
            self._require_same(address, "IREE", theirs, self._toolchain)
        machines = self._run_on(addresses, tasks.describe_machine)
        return [Worker(address, machines[address], **listed[address]) for address in addresses]

    def _require_same(self, address: str, what: str, theirs: object, ours: object) -> None:
        if theirs != ours:
            raise UsageError(
                f"the worker {self._names[address]} has {what} {theirs}, and this machine {ours}. "
                "Install the same on both, and restart the worker."
            )

    def _collect_targets(self, workers: list[Worker], backend: str) -> None:
        addresses = [worker.address for worker in workers]
        targets = self._run_on(addresses, tasks.resolve_target, self._job, backend)
        for worker in workers:
            worker.targets[backend] = targets[worker.address]

    def _run_on(
        self, addresses: list[str], function: Callable[..., Any], *arguments: Any
    ) -> dict[str, Any]:
        with _as_connection_error():
            answers = self.client.run(
                tasks.in_thread, function, *arguments, workers=addresses, on_error="return"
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
