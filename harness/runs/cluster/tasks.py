"""What the workers are asked to do. Each step is the evaluator's own."""

import asyncio
import importlib
import platform
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, cast

from harness.backends.base import Device
from harness.backends.registry import backend_of_device
from harness.iree.compiler import Compilation
from harness.iree.toolchain import find_toolchain
from harness.pipeline import gpus
from harness.pipeline.evaluator import Evaluator
from harness.programs import sources
from harness.runs.baseline import Baseline
from harness.runs.cluster import belongings
from harness.runs.cluster.messages import Built, Compiled, Failure, Job, Offer, Order
from harness.runs.cluster.parcels import Made, Parcel
from harness.runs.cluster.supplied import Supplied
from harness.runs.cluster.visits import visit_of
from harness.runs.runner import Reported, Reporter
from harness.system import host, processes
from harness.system.cache import files_of, key_of
from harness.system.files import file_hash
from harness.values.bundle import Bundle
from harness.values.cell import Case, Cell
from harness.values.errors import CellError

_Value = TypeVar("_Value")


async def aside(function: Callable[..., _Value], *arguments: Any) -> _Value:
    """For questions that need no turn among the tasks, and must not stall the worker."""
    return await asyncio.to_thread(function, *arguments)


def while_wanted(function: Callable[..., Made[Any]], *arguments: Any) -> Made[Any]:
    """Dask lets a cancelled task run on. This ends its children, also if the command is killed."""
    worker = importlib.import_module("distributed").get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    try:
        with processes.cancelled_when(lambda: task.state == "cancelled"):
            return function(*arguments)
    except processes.Cancelled:
        return Made(None)
    except CellError as error:
        return Made(Failure.of(error))


def answer_of(made: Made[_Value]) -> _Value:
    return made.answer


def list_workers(dask_scheduler: Any) -> dict[str, dict[str, Any]]:
    return {
        address: {"name": str(worker.name), "threads": worker.nthreads}
        for address, worker in dask_scheduler.workers.items()
    }


def describe_machine() -> dict[str, Any]:
    machine = {"host": platform.node(), "system": platform.platform(), "cpu": host.cpu_name()}
    return {**machine, "cpu_identity": key_of(host.cpu_identity())}


def describe_toolchain(name: str | None) -> str:
    toolchain = find_toolchain(name)
    if not name or not Path(name).is_dir():
        return f"{toolchain.version} at {toolchain.commit}"
    # Two builds can state one version, or none.
    places = (toolchain.compiler.parent, toolchain.compiler.parent.parent / "lib")
    libraries = sorted(file for place in places for file in place.glob("*IREECompiler*"))
    files = filter(Path.is_file, [toolchain.compiler, toolchain.runtime, *libraries])
    return f"{toolchain.version}, built as {key_of([*map(file_hash, files)])[:12]}"


def offer(job: Job, backend: str) -> Offer:
    cell = Cell(Case("", "", "", ""), "", backend, toolchain=job.request.iree)
    visit = visit_of(job)
    prepared = visit.evaluator.prepare(cell)
    device = gpus.device_for(prepared, visit.evaluator.settings)
    if prepared.backend in map(backend_of_device, visit.absent_devices):
        device = "this worker lacks the device that was named"
    if isinstance(device, str):
        target = replace(prepared.target, device=None, why_no_device=device)
    else:
        # Without what tells one card from the next of its kind.
        driver = device.uri.partition(":")[0]
        kind = Device(driver, device.name, device.executed_on, driver=device.driver)
        target = replace(prepared.target, device=kind)
    is_for_host = any(flag.endswith("=host") for flag in prepared.compiler_flags)
    return Offer(
        target, prepared.compiler_flags, key_of(host.cpu_identity()) if is_for_host else None
    )


def build(order: Order, case_files: Parcel) -> Made[Built | Failure]:
    visit, started = visit_of(order.job), time.monotonic()
    copy = visit.unpack(case_files)
    evaluator = Evaluator(visit.evaluator.cache, visit.evaluator.settings)
    evaluator.builder = visit.builder(order, copy)
    try:
        bundle = evaluator.bundle(order.cell)
    except CellError as error:
        return Made(_without([copy], Failure.of(error)))
    reads = belongings.as_the_user_knows_them(sources.reads_of(bundle.directory), copy)
    # With this worker's paths in its MLIR, the program would have another hash on every worker.
    is_portable = case_files.key.encode() not in bundle.program.read_bytes()
    seconds = round(time.monotonic() - started, 3)
    built = Built(bundle.content_hash, seconds, reads if is_portable else None)
    return Made(built, visit.pack(bundle.directory, files_of(bundle.directory)))


def compile_for(
    order: Order, flag_files: Parcel, bundle: Made[Any] | Parcel, executor: Offer
) -> Made[Compiled]:
    visit = visit_of(order.job)
    copy = visit.unpack(flag_files)
    evaluator = Evaluator(visit.evaluator.cache, visit.evaluator.settings)
    evaluator.prepare = lambda cell: executor.prepared(cell, visit.evaluator.prepare)
    done = evaluator.compile(visit.moved(order.cell, order, copy), _bundle(order, bundle))
    failure = Failure.of(done.failure) if done.failure else None
    compiled = Compiled(done.module.name, done.command, done.finished, failure)
    module = {} if failure else {compiled.file: done.module}
    return Made(_without([copy], compiled), visit.pack(done.module.parent, module))


def report(
    order: Order,
    case_files: Parcel,
    flag_files: Parcel,
    bundle: Made[Any] | Parcel,
    module: Made[Compiled | Failure],
    peers: Sequence[Cell],
) -> Made[Reported]:
    visit = visit_of(order.job)
    copies = [visit.unpack(case_files), visit.unpack(flag_files)]
    evaluator = Supplied(
        visit.evaluator,
        order.cell,
        _bundle(order, bundle),
        _compilation(order, module),
        moved=lambda cell: visit.moved(cell, order, copies[1]),
    )
    evaluator.builder = visit.builder(order, copies[0])
    reported = Reporter(evaluator, peers, Baseline()).report(order.cell)
    if source := reported.result.source:  # which was made relative to this worker's directory
        reported = replace(
            reported, result=replace(reported.result, source=str(Path.cwd() / source))
        )
    return Made(_without(copies, reported))


def _bundle(order: Order, sent: Made[Any] | Parcel) -> Bundle:
    parcel = sent.parcel if isinstance(sent, Made) else sent
    assert parcel
    return Bundle.open(visit_of(order.job).unpack(parcel))


def _compilation(order: Order, sent: Made[Compiled | Failure]) -> Compilation | CellError:
    if isinstance(done := sent.answer, Failure):
        return done.error()
    assert sent.parcel
    module = visit_of(order.job).unpack(sent.parcel) / done.file
    failure = done.failure.error() if done.failure else None
    return Compilation(module, done.command, done.finished, failure)


def _without(copies: Sequence[Path], value: _Value) -> _Value:
    """The same, but that its text names the user's files and not this worker's copies."""

    def clean(part: Any) -> Any:
        if type(part) is str:
            for copy in copies:
                part = part.replace(f"{copy}/", "/")
            return part
        if isinstance(part, tuple):
            return tuple(map(clean, part))
        if isinstance(part, Mapping):
            return {name: clean(item) for name, item in part.items()}
        if is_dataclass(part) and not isinstance(part, type):
            return replace(part, **{f.name: clean(getattr(part, f.name)) for f in fields(part)})
        return part

    return cast(_Value, clean(value))
