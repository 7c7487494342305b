"""Has bundles built by child processes that hold torch, so that this process never imports it."""

import atexit
import collections
import contextlib
import importlib.metadata
import json
import sys
import uuid
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from harness.programs import sources
from harness.programs.declared import Declared
from harness.programs.sources import Surroundings
from harness.system import host, processes
from harness.system.cache import Cache, key_of
from harness.system.faults import MachineFault
from harness.system.files import file_hash, relative_to_here
from harness.values.bundle import Bundle
from harness.values.cell import Case, Settings
from harness.values.errors import CellError, UsageError
from harness.values.expected import Array
from harness.values.graph import NODES_FILE, Node
from harness.values.status import Status

FAILURE_FILE = "failure.json"
DECLARED_FILE = "declared.json"
_START_SECONDS = 600
_KEPT_LINES = 2000
_LAST_WORDS = 1000


class Builder:
    def __init__(
        self, cache: Cache, settings: Settings, around: Surroundings | None = None
    ) -> None:
        self._cache = cache
        self._settings = settings
        self._around = around

    def declared_in(self, path: Path) -> dict[str, Declared]:
        found = json.loads((self.listing(path) / DECLARED_FILE).read_text("utf-8"))
        return {name: Declared(**fields) for name, fields in found.items()}

    def listing(self, path: Path) -> Path:
        job = {"kind": "list", "file": str(path.resolve())}
        try:
            # However short the limit on a cell, a file needs time to import its libraries.
            return self._entry("listings", job, max(self._settings.timeout, 60))
        except MachineFault:
            raise
        except CellError as error:
            where = f" ({relative_to_here(error.source)})" if error.source else ""
            message = f"{relative_to_here(path)} does not import: {error.cause}{where}"
            raise UsageError(message) from None

    def bundle(self, case: Case, variant: str, seed: int) -> Bundle:
        if case.part is None:
            kind = "reference" if case.shipped else "bundle"
            return Bundle.open(self.product(kind, case, variant, seed))
        graph = self.graph_directory(case, variant, seed)
        job = {"kind": "part", "graph": str(graph), "part": vars(case.part)}
        return Bundle.open(self._entry("bundles", job, self._settings.timeout))

    def graph_directory(self, case: Case, variant: str, seed: int) -> Path:
        return self.product("graph", case, variant, seed)

    def nodes(self, case: Case, variant: str, seed: int) -> list[Node]:
        listing = (self.graph_directory(case, variant, seed) / NODES_FILE).read_text("utf-8")
        return [Node(**fields) for fields in json.loads(listing)]

    def exported_outputs(self, case: Case, variant: str, seed: int) -> list[Array]:
        """What the exported graph gives when PyTorch evaluates it, without IREE."""
        twin = Bundle.open(self.product("exported-outputs", case, variant, seed))
        return [twin.expected(index).yardstick for index in range(len(twin.outputs))]

    def tensors_in(self, path: Path) -> dict[str, Array]:
        """Those of a file that torch.save wrote, by key or position. No code in it is run."""
        job = {"kind": "tensors", "file": str(path.resolve())}
        try:
            held = Bundle.open(self._entry("bundles", job, max(self._settings.timeout, 60)))
        except MachineFault:
            raise
        except CellError as error:
            raise UsageError(f"{relative_to_here(path)} {error.cause}.") from None
        return {name: held.expected(i).yardstick for i, name in enumerate(held.output_names)}

    def product(self, kind: str, case: Case, variant: str, seed: int) -> Path:
        """The directory that the job of that kind fills."""
        file = self._around.placed(case.file) if self._around else case.file
        job = {"kind": kind, "file": file, "function": case.function}
        details = {"params": dict(case.params), "variant": variant, "seed": seed}
        return self._entry("bundles", job | details, self._settings.timeout)

    def _entry(self, kind: str, job: dict[str, Any], timeout: float) -> Path:
        around = self._around or Surroundings.here()

        def make(directory: Path) -> None:
            here = {"cwd": around.cwd, "env": dict(around.env), "path": around.path}
            request = job | here | {"directory": str(directory), "threads": self._settings.threads}
            with _idle_server() as server:
                server.do(request, timeout)

        key = key_of(job, _builder_identity())
        return self._cache.entry(
            kind, key, make, is_current=partial(sources.unchanged, around=around)
        )


@cache
def _builder_identity() -> str:
    package = Path(__file__).parents[1]
    code = sorted([*package.glob("programs/**/*.py"), *package.glob("values/*.py")])
    libraries = [installed_version(name) for name in ("torch", "iree-base-compiler", "numpy")]
    return key_of([file_hash(file) for file in code], libraries, sys.version, sys.prefix)


def installed_version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


class _Server:
    """One process that has imported torch, and does each job in a throwaway copy of itself."""

    def __init__(self) -> None:
        command = processes.python_module("harness.programs.torch_side.server")
        # Threads that a library has started do not survive a fork.
        one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        self.child = processes.Child(command, env=one_thread, talks=True)
        self._prepared_for: set[str] = set()

    def do(self, job: dict[str, Any], timeout: float) -> None:
        # Loading torch is not the case's time.
        needed = {"list" if job["kind"] in ("list", "tensors") else "export"}
        needed |= {"bf16"} if job.get("variant", "").startswith("bf16") else set()
        for preparation in sorted(needed - self._prepared_for):
            status, log = self._ask({"kind": "prepare", "for": preparation}, _START_SECONDS)
            if status != 0:
                self.child.blame_the_machine(status, log, log)
                reason = log.strip().split("\n")[-1]
                raise UsageError(f"cannot load torch and IREE's importer: {reason}")
            self._prepared_for.add(preparation)

        status, log = self._ask(job, timeout)
        failure_file = Path(job["directory"]) / FAILURE_FILE
        if self.child.timed_out:
            cause = f"the case was still in Python after {timeout:g} s; --timeout gives it longer"
            raise CellError(Status.TIMEOUT, cause, log=log)
        if status == 0 and failure_file.exists():
            failure = json.loads(failure_file.read_text("utf-8"))
            self.child.blame_the_machine(status, failure["cause"], log)
            raise CellError(
                Status(failure["status"]), failure["cause"], log=log, source=failure["source"]
            )
        if status != 0 or not sources.recorded(Path(job["directory"])):
            self.child.blame_the_machine(status, log[-_LAST_WORDS:], log)
            how = host.fatal_signal(status) or f"exit status {status}"
            raise CellError(Status.CRASH, f"the case ended its Python process ({how})", log=log)

    def _ask(self, job: dict[str, Any], timeout: float) -> tuple[int, str]:
        """The job's exit status and the end of what it printed."""
        marker = uuid.uuid4().hex
        lines: collections.deque[str] = collections.deque(maxlen=_KEPT_LINES)
        with self.child.limited_to(timeout):
            self.child.send(json.dumps(job | {"marker": marker}))
            while line := self.child.output.readline(4096).decode(errors="replace"):
                if line.startswith(marker):
                    return int(line.removeprefix(marker)), "".join(lines)
                lines.append(line)
            self.child.wait()
        return self.child.end(), "".join(lines)


_idle: list[_Server] = []


@contextlib.contextmanager
def _idle_server() -> Iterator[_Server]:
    server = None
    with contextlib.suppress(IndexError):
        while not (candidate := _idle.pop()).child.alive:
            candidate.child.end()
        server = candidate
    server = server or _Server()
    try:
        yield server
    finally:
        _idle.append(server)


@atexit.register
def _stop_servers() -> None:
    while _idle:
        _idle.pop().child.end()
