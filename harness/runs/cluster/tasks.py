"""The functions that run on workers. They wrap the evaluator's own steps."""

import asyncio
import importlib
import platform
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from harness.backends.base import Device
from harness.backends.registry import backend_of_device
from harness.baselines.file import Baseline
from harness.core.bundle import Bundle
from harness.core.cell import NO_CASE, Cell
from harness.core.errors import CellError
from harness.core.status import Stage
from harness.frontend.cases import job_for
from harness.iree.compiler import Compilation
from harness.iree.runtime import Execution
from harness.iree.toolchain import find_toolchain
from harness.pipeline import gpus
from harness.runs.cluster.messages import Built, CellTask, Job, WorkerTarget
from harness.runs.cluster.transfer import FileSet, TaskOutput
from harness.runs.cluster.worker_state import state_of
from harness.runs.reporter import Reported, Reporter
from harness.system import host, processes, step_log
from harness.system.cache import files_of, key_of
from harness.system.files import file_hash

_Value = TypeVar("_Value")


async def in_thread(function: Callable[..., _Value], *arguments: Any) -> _Value:
    """Runs a query outside the worker's task queue, without blocking its event loop."""
    return await asyncio.to_thread(function, *arguments)


def run_cancellable(function: Callable[..., TaskOutput[Any]], *arguments: Any) -> TaskOutput[Any]:
    """Runs a task, and kills its child processes if it is cancelled or the client is killed.

    Dask itself lets a cancelled task run on.
    """
    worker = importlib.import_module("distributed").get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    lines: list[str] = []
    token = step_log.collected.set(lines)
    try:
        with processes.cancelled_when(lambda: task.state == "cancelled"):
            return replace(function(*arguments), log=lines)
    except processes.Cancelled:
        return TaskOutput(None)
    except CellError as error:
        return TaskOutput(error, log=lines)
    finally:
        step_log.collected.reset(token)


def answer_of(output: TaskOutput[_Value]) -> tuple[_Value, Sequence[str]]:
    return output.answer, output.log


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
    # Two builds can report the same version, or none, so hash the binaries.
    places = (toolchain.compiler.parent, toolchain.compiler.parent.parent / "lib")
    libraries = sorted(file for place in places for file in place.glob("*IREECompiler*"))
    files = filter(Path.is_file, [toolchain.compiler, toolchain.runtime, *libraries])
    return f"{toolchain.version}, built as {key_of([*map(file_hash, files)])[:12]}"


def resolve_target(job: Job, backend: str) -> WorkerTarget:
    cell = Cell(NO_CASE, "", backend, toolchain=job.request.iree)
    state = state_of(job)
    prepared = state.evaluator.prepare(cell)
    device = gpus.device_for(prepared, state.evaluator.settings)
    if prepared.backend in map(backend_of_device, state.absent_devices):
        device = "this worker lacks the device that was named"
    if isinstance(device, str):
        target = replace(prepared.target, device=None, why_no_device=device)
    else:
        # Drop what identifies the card, so that cards of one model compare equal.
        driver = device.uri.partition(":")[0]
        kind = Device(driver, device.name, device.executed_on, driver=device.driver)
        kind = replace(kind, default_budget=device.default_budget)
        target = replace(prepared.target, device=kind)
    is_for_host = any(flag.endswith("=host") for flag in prepared.compiler_flags)
    return WorkerTarget(
        target, prepared.compiler_flags, key_of(host.cpu_identity()) if is_for_host else None
    )


def build(task: CellTask, case_files: FileSet, program: str) -> TaskOutput[Built]:
    """Builds the bundle, if the case gives the same `program` as it did on the client."""
    state, started = state_of(task.job), time.monotonic()
    builder = state.builder(task, state.unpack(case_files))
    with step_log.step(f"{task.cell.label} {Stage.BUILD}"):
        directory = builder.run_job(job_for("bundle", task.cell), program=program)
    built = Built(Bundle.open(directory).content_hash, round(time.monotonic() - started, 3))
    return TaskOutput(built, state.pack(directory, files_of(directory)))


def compile_for(
    task: CellTask, flag_files: FileSet, bundle: TaskOutput[Any] | FileSet, executor: WorkerTarget
) -> TaskOutput[Compilation]:
    state = state_of(task.job)
    upload_dir = state.unpack(flag_files)
    steps = state.steps(prepare=lambda cell: executor.prepared(cell, state.evaluator.prepare))
    with step_log.step(f"{task.cell.label} {Stage.COMPILE}"):
        done = steps.compile(state.relocated(task.cell, task, upload_dir), _bundle(task, bundle))
    module = {} if done.failure else {done.module.name: done.module}
    files = state.pack(done.module.parent, module)
    return TaskOutput(_strip_upload_dirs([upload_dir], done), files)


def report(
    task: CellTask,
    case_files: FileSet,
    flag_files: FileSet,
    bundle: TaskOutput[Any] | FileSet,
    module: TaskOutput[Compilation | CellError],
    peers: Sequence[Cell],
) -> TaskOutput[Reported]:
    state = state_of(task.job)
    case_dir, flag_dir = state.unpack(case_files), state.unpack(flag_files)
    relocated = partial(state.relocated, task=task, upload_dir=flag_dir)
    builder = state.builder(task, case_dir)
    here = state.steps(builder, lambda cell: state.evaluator.prepare(relocated(cell)))

    # The extra cells that diagnose a mismatch are built and compiled on this worker.
    def build(cell: Cell) -> Bundle:
        is_sent = cell.bundle_key == task.cell.bundle_key
        return _bundle(task, bundle) if is_sent else here.build(cell)

    def compile_bundle(cell: Cell, own: Bundle) -> Compilation:
        is_sent = cell == task.cell and own.program_hash == build(cell).program_hash
        return _compilation(task, module) if is_sent else here.compile(cell, own)

    def execute(cell: Cell, own: Bundle, compiled: Path) -> Execution:
        return here.execute(relocated(cell), own, compiled)

    steps = replace(here, build=build, compile=compile_bundle, execute=execute)
    reported = Reporter(state.evaluator_with(steps), peers, Baseline()).report(task.cell)
    if source := reported.result.source:  # relative to this worker's directory
        result = replace(reported.result, source=str(Path.cwd() / source))
        reported = replace(reported, result=result)
    return TaskOutput(_strip_upload_dirs([case_dir, flag_dir], reported))


def _bundle(task: CellTask, sent: TaskOutput[Any] | FileSet) -> Bundle:
    file_set = sent.file_set if isinstance(sent, TaskOutput) else sent
    assert file_set
    return Bundle.open(state_of(task.job).unpack(file_set))


def _compilation(task: CellTask, sent: TaskOutput[Compilation | CellError]) -> Compilation:
    if isinstance(done := sent.answer, CellError):
        raise done
    assert sent.file_set
    return replace(done, module=state_of(task.job).unpack(sent.file_set) / done.module.name)


def _strip_upload_dirs(upload_dirs: Sequence[Path], value: _Value) -> _Value:
    """Returns `value` with the paths of uploaded files changed back to the client's paths."""

    def clean(part: Any) -> Any:
        if type(part) is str:
            for directory in upload_dirs:
                part = part.replace(f"{directory}/", "/")
            return part
        if isinstance(part, tuple):
            return tuple(map(clean, part))
        if isinstance(part, Mapping):
            return {name: clean(item) for name, item in part.items()}
        if isinstance(part, CellError):
            vars(part).update(clean(vars(part)))
        if is_dataclass(part) and not isinstance(part, type):
            return replace(part, **{f.name: clean(getattr(part, f.name)) for f in fields(part)})
        return part

    return cast(_Value, clean(value))
