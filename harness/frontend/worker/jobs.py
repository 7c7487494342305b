"""The PyTorch worker's jobs. Each gives its identity, and a function that writes its output."""

import contextlib
import json
import os
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram

from harness.core.bundle import Bundle, Facts
from harness.core.errors import CellError
from harness.core.expected import Expected
from harness.core.graph import Part
from harness.core.ranges import RANGES_FILE
from harness.core.reading import LOWERED_FILE
from harness.core.status import Status
from harness.core.variant import ALL_VARIANTS
from harness.frontend.declared import DECLARED_FILE
from harness.frontend.worker import (
    calls,
    eval_mode,
    export,
    graph,
    harvest,
    harvest_file,
    identity,
    loading,
    opinfo,
    parameters,
    ranges,
    saved,
    size_ties,
    snippets,
    step_state,
)
from harness.frontend.worker.backward import GradientProgram
from harness.frontend.worker.dtypes import to_numpy
from harness.frontend.worker.gradients import UsesAutograd
from harness.frontend.worker.program import Program
from harness.frontend.worker.readers.job import write_reference
from harness.frontend.worker.readers.observing import write_observed
from harness.frontend.worker.readers.parts import write_graph, write_part
from harness.frontend.worker.readers.phases import write_outputs
from harness.frontend.worker.readers.program import case_of
from harness.frontend.worker.recorder import Recorder
from harness.frontend.worker.reference import evaluate
from harness.frontend.worker.sides import Sides
from harness.frontend.worker.user_code import cell_error, is_fault_of_a_mode
from harness.frontend.workers import Identity
from harness.system import reaper
from harness.system.cache import key_of

Job = dict[str, Any]


@dataclass(frozen=True)
class _Output:
    identity: Identity
    write: Callable[[Path], object]


def do(job: Job, say: Callable[[Job], None], ask_for_directory: Callable[[], str | None]) -> None:
    os.chdir(job["cwd"])
    mark = os.environ.get(reaper.MARK, "")
    os.environ.clear()
    os.environ.update(job["env"])
    os.putenv(reaper.MARK, mark)  # child processes inherit it, but os.environ hides it
    sys.path += [entry for entry in [*job["path"], job["cwd"]] if entry not in sys.path]
    loading.ignore_bytecode()
    torch.set_num_threads(job["threads"])
    recorder = Recorder() if job["records"] else None
    try:
        output = _JOBS[job["kind"]](job)
        say({"identity": vars(output.identity) | (recorder.reads() if recorder else {})})
        if directory := ask_for_directory():
            output.write(Path(directory))
            say({"written": True})
    except CellError as error:
        original = error.__cause__ or error
        say({"failure": _failure(error, original, is_internal=is_fault_of_a_mode(original))})
    except BaseException as original:
        unexpected = cell_error(original, Status.EXPORT_ERROR, "the harness failed on this case: ")
        say({"failure": _failure(unexpected, original, is_internal=True)})


def _failure(error: CellError, original: BaseException, *, is_internal: bool) -> Job:
    # Not sys.stderr, which the case may have closed or replaced.
    os.write(2, "".join(traceback.format_exception(original)).encode(errors="replace"))
    fields = {name: getattr(error, name) for name in ("status", "cause", "source", "signature")}
    exception = "".join(traceback.format_exception_only(original))
    return fields | {"exception": exception, "is_internal": is_internal}


def _list(job: Job) -> _Output:
    declared = loading.declared_in(loading.import_file(Path(job["file"])))
    text = json.dumps({name: vars(fields) for name, fields in declared.items()})
    return _Output(Identity(key_of(text), ""), lambda d: (d / DECLARED_FILE).write_text(text))


def _program(job: Job) -> Program:
    options = job.get("export_options", ())
    if "part" in job:
        case = graph.case_of_part(Path(job["graph"]), Part(**job["part"]))
        return Program(case, ALL_VARIANTS["as-is"], options)  # the graph has its variant's casts
    if job["file"].endswith(".mlir"):  # a bundle's program, and `function` is the user's file
        bundle = Bundle.open(Path(job["file"]).parent)
        lowered = bundle.directory / LOWERED_FILE if bundle.read_from == LOWERED_FILE else None
        return Program(case_of(bundle, job["function"], lowered), ALL_VARIANTS[job["variant"]])
    loaded = loading.load_case(Path(job["file"]), job["function"], job["params"], job["seed"])
    if not job.get("backward"):
        return Program(loaded, ALL_VARIANTS[job["variant"]], options)
    program = GradientProgram(loaded, ALL_VARIANTS[job["variant"]], options)
    program.prepare(job["seed"])
    return program


def _run_once(program: Program, digest: identity.Digest) -> identity.Digest:
    with eval_mode.noting_readers(program):
        try:
            result = identity.add_eager(program, digest)
        except UsesAutograd:
            program.uses_autograd = True
            result = identity.add_eager(program, digest)
    # It rests on code that only training runs, which nothing else in the identity would show.
    program.remark = eval_mode.remark_on(program)
    result.add(program.remark)
    return result


def _traced(job: Job) -> tuple[Program, identity.Digest, identity.Digest]:
    """Returns the program after one eager run, with the digests of that run and of its result."""
    program, digest = _program(job), identity.Digest(job["root"])
    steps = [(stage.case, step) for stage, step in program.steps]
    with contextlib.suppress(step_state.NewState):
        result = _run_once(program, digest)
        if len(steps) > 1:
            step_state.refuse_state_in_python(steps)
        return program, digest, result
    case, variant = program.case, program.variant
    modes = program.put_in_eval, program.read_their_mode
    del program  # or its tensors would be taken for the case's
    step_state.allocate(steps)
    program = Program(case, variant, job.get("export_options", ()))
    program.put_in_eval, program.read_their_mode = modes
    return program, digest, _run_once(program, digest)


def _eager(write: Callable[[Job, Program, Path], None], job: Job) -> _Output:
    """A job that exports nothing, so the program need not be exportable."""
    program, digest, result = _traced(job)
    return _Output(Identity(str(digest), str(result)), partial(write, job, program))


def _exporting(write: Callable[[Job, Program, ExportedProgram, Path], None], job: Job) -> _Output:
    program, digest, result = _traced(job)
    try:
        exported = export.export(program)
    except CellError:
        evaluate(program)  # a program that can have no reference is unsupported, not a failure
        raise
    digest.add(program.export_options)
    identity.add_exported(program, exported, digest)
    return _Output(Identity(str(digest), str(result)), partial(write, job, program, exported))


def _bundle(job: Job, program: Program, exported: ExportedProgram, directory: Path) -> None:
    expected = _expected(job, program)
    archived = parameters.archived(program, exported)
    details = {
        "parameters": parameters.write_archive(archived, directory),
        "weights": parameters.kind_of(exported, archived),
    }
    # With the client's paths, the program has the same hash on every machine of a cluster.
    mlir = export.to_mlir(program, exported).replace(job["root"], "")
    _write_bundle(program, expected, directory, mlir, calls.as_exported(program), **details)


def _reference(job: Job, program: Program, directory: Path) -> None:
    _write_bundle(program, _expected(job, program), directory, "", calls.layout_of(program))


def _expected(job: Job, program: Program) -> tuple[list[Expected], Facts]:
    outputs, facts = evaluate(program, sides := Sides.of(job))
    if sides or facts.open_sides:  # the case is called once for each set of codes
        facts = replace(facts, drawn=str(identity.add_tensors(program, identity.Digest())))
    return outputs, facts


def _graph(_job: Job, program: Program, exported: ExportedProgram, directory: Path) -> None:
    graph.save(program, exported, directory)


def _ranges(_job: Job, program: Program, directory: Path) -> None:
    listing = [vars(found) for found in ranges.ranges_in(program)]
    (directory / RANGES_FILE).write_text(json.dumps(listing), "utf-8")


def _harvest(job: Job, program: Program, exported: ExportedProgram, directory: Path) -> None:
    found = harvest.pieces_of(program, exported)
    harvest_file.write(found, directory, activations=job["kind"] == "harvest-activations")


def _write_bundle(
    program: Program,
    expected: tuple[list[Expected], Facts],
    directory: Path,
    mlir: str,
    layout: calls.Layout,
    **details: Any,
) -> None:
    outputs, facts = expected
    case = program.case
    Bundle.write(
        directory,
        mlir,
        [to_numpy(tensor) for tensor in layout.inputs],
        outputs,
        facts,
        case.bound,
        reference=case.reference + program.remark,
        calls=layout.calls,
        held=layout.held,
        output_kind=case.output_kind,
        **details,
    )


def _exported_outputs(
    _job: Job, program: Program, exported: ExportedProgram, directory: Path
) -> None:
    """Runs the exported graph in PyTorch, and stores its outputs as a bundle's yardstick."""
    outputs, facts = evaluate(program.replaced_by(exported.module()))
    Bundle.write(directory, "", [], outputs, facts, None)


def _tensors(job: Job) -> _Output:
    held = saved.tensors_in(Path(job["file"])).items()
    outputs = [Expected(name, np.zeros(0), to_numpy(tensor)) for name, tensor in held]
    # The builder names this output by the file's hash.
    return _Output(Identity("", ""), lambda d: Bundle.write(d, "", [], outputs, Facts(), None))


def _of_a_bundle(write: Callable[[Job, Path], None], job: Job) -> _Output:
    # The builder names this output by the job, which names an entry of the cache.
    return _Output(Identity("", ""), partial(write, job))


_JOBS: dict[str, Callable[[Job], _Output]] = {
    "list": _list,
    "tensors": _tensors,
    "evaluate": partial(_of_a_bundle, write_outputs),
    "read": partial(_of_a_bundle, write_reference),
    "nodes": partial(_of_a_bundle, write_graph),
    "cut": partial(_of_a_bundle, write_part),
    "observe": partial(_of_a_bundle, write_observed),
    "snippet": partial(_of_a_bundle, snippets.write),
    "samples": partial(_of_a_bundle, opinfo.write),
    "ties": partial(_of_a_bundle, size_ties.write),
    "reference": partial(_eager, _reference),
    "ranges": partial(_eager, _ranges),
    "bundle": partial(_exporting, _bundle),
    "part": partial(_exporting, _bundle),
    "graph": partial(_exporting, _graph),
    "harvest": partial(_exporting, _harvest),
    "harvest-activations": partial(_exporting, _harvest),
    "exported-outputs": partial(_exporting, _exported_outputs),
}
