"""The PyTorch worker's jobs. Each writes its results, or a failure file, to a directory."""

import abc
import contextlib
import json
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import torch

from harness.core.bundle import Bundle, Facts
from harness.core.errors import CellError
from harness.core.expected import Expected
from harness.core.graph import Part
from harness.core.ranges import RANGES_FILE
from harness.core.status import Status
from harness.core.variant import ALL_VARIANTS
from harness.frontend.builder import DECLARED_FILE, FAILURE_FILE
from harness.frontend.recorder import Recorder
from harness.frontend.sources import CaseEnvironment
from harness.frontend.worker import (
    export,
    graph,
    harvest,
    harvest_file,
    loading,
    parameters,
    ranges,
    saved,
)
from harness.frontend.worker.dtypes import to_numpy
from harness.frontend.worker.program import Program
from harness.frontend.worker.reference import evaluate, find_weights, steps_of
from harness.frontend.worker.user_code import as_cell_error
from harness.system import reaper

Job = dict[str, Any]


def do(job: Job) -> None:
    os.chdir(job["cwd"])
    mark = os.environ.get(reaper.MARK, "")
    os.environ.clear()
    os.environ.update(job["env"])
    os.putenv(reaper.MARK, mark)  # child processes inherit it, but os.environ hides it
    sys.path += [entry for entry in [*job["path"], job["cwd"]] if entry not in sys.path]
    sys.dont_write_bytecode = True
    torch.set_num_threads(job["threads"])
    directory = Path(job["directory"])
    recorder = Recorder(CaseEnvironment(job["cwd"], os.environ, tuple(job["path"])))
    _watch_native_readers(recorder)
    try:
        with as_cell_error(Status.EXPORT_ERROR, "the harness failed on this case: "):
            _JOBS[job["kind"]](job, directory)
    except CellError as error:
        original = error.__cause__ or error
        with contextlib.suppress(ValueError):  # the case may have closed the stream
            traceback.print_exception(original)
        failure = {"status": error.status, "cause": error.cause, "source": error.source}
        failure["exception"] = "".join(traceback.format_exception_only(original))
        (directory / FAILURE_FILE).write_text(json.dumps(failure), "utf-8")
    else:
        recorder.save(directory)


def _watch_native_readers(recorder: Recorder) -> None:
    """Patches the native file readers, which audit hooks miss, to report to the recorder."""

    def watched(read: Callable[..., Any]) -> Callable[..., Any]:
        def noting(filename: str, *args: Any, **kwargs: Any) -> Any:
            recorder.note_file(os.fsdecode(filename))
            return read(filename, *args, **kwargs)

        return noting

    for owner in (torch, torch.UntypedStorage):
        setattr(owner, "from_file", staticmethod(watched(owner.from_file)))  # noqa: B010
    # A class, so that annotations and isinstance work. The real one cannot be subclassed.
    real, noting = safetensors.safe_open, watched(safetensors.safe_open)
    stand_in = abc.ABCMeta(real.__name__, (), {"__new__": lambda _, *a, **k: noting(*a, **k)})
    stand_in.register(real)
    setattr(safetensors, real.__name__, stand_in)


def _list(job: Job, directory: Path) -> None:
    declared = loading.declared_in(loading.import_file(Path(job["file"])))
    listing = {name: vars(fields) for name, fields in declared.items()}
    (directory / DECLARED_FILE).write_text(json.dumps(listing), "utf-8")


def _program(job: Job) -> Program:
    loaded = loading.load_case(Path(job["file"]), job["function"], job["params"], job["seed"])
    return Program(loaded, ALL_VARIANTS[job["variant"]])


def _bundle(job: Job, directory: Path) -> None:
    _write_bundle(_program(job), directory)


def _reference(job: Job, directory: Path) -> None:
    """Writes a bundle with no MLIR, so the program need not be exportable."""
    _write_bundle(_program(job), directory, exports=False)


def _part(job: Job, directory: Path) -> None:
    case = graph.case_of_part(Path(job["graph"]), Part(**job["part"]))
    # The graph already contains its variant's casts.
    _write_bundle(Program(case, ALL_VARIANTS["as-is"]), directory)


def _graph(job: Job, directory: Path) -> None:
    program = _program(job)
    find_weights(program)
    graph.save(program, export.export(program), directory)


def _ranges(job: Job, directory: Path) -> None:
    listing = [vars(found) for found in ranges.ranges_in(_program(job))]
    (directory / RANGES_FILE).write_text(json.dumps(listing), "utf-8")


def _harvest(job: Job, directory: Path) -> None:
    program = _program(job)
    find_weights(program)
    found = harvest.pieces_of(program, export.export(program))
    harvest_file.write(found, directory, activations=job["kind"] == "harvest-activations")


def _write_bundle(program: Program, directory: Path, *, exports: bool = True) -> None:
    outputs, facts = evaluate(program)
    mlir, archives = _exported(program, directory) if exports else ("", ())
    steps, case = steps_of(program, len(outputs)), program.case
    Bundle.write(
        directory,
        mlir,
        [to_numpy(slot.stored) for slot in program.arguments],
        outputs,
        facts,
        case.bound,
        [
            {index: to_numpy(program.arguments[index].at(step)) for index in steps.own_inputs}
            for step in range(1, steps.count)
        ],
        reference=case.reference,
        parameters=archives,
        steps=steps,
        output_kind=case.output_kind,
    )


def _exported(program: Program, directory: Path) -> tuple[str, tuple[tuple[str, str], ...]]:
    exported = export.export(program)
    archives = parameters.write_archive(parameters.large_weights(exported), directory)
    return export.to_mlir(exported), archives


def _exported_outputs(job: Job, directory: Path) -> None:
    """Runs the exported graph in PyTorch, and stores its outputs as a bundle's yardstick."""
    program = _program(job)
    find_weights(program)
    outputs, facts = evaluate(program.replaced_by(export.export(program).module()))
    Bundle.write(directory, "", [], outputs, facts, None)


def _tensors(job: Job, directory: Path) -> None:
    held = saved.tensors_in(Path(job["file"])).items()
    outputs = [Expected(name, np.zeros(0), to_numpy(tensor)) for name, tensor in held]
    Bundle.write(directory, "", [], outputs, Facts(), None)


_JOBS: dict[str, Callable[[Job, Path], None]] = {
    "list": _list,
    "bundle": _bundle,
    "reference": _reference,
    "graph": _graph,
    "part": _part,
    "tensors": _tensors,
    "ranges": _ranges,
    "harvest": _harvest,
    "harvest-activations": _harvest,
    "exported-outputs": _exported_outputs,
}
