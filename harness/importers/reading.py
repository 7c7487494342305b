"""Gives a file's bundle the best reference that can be had.

That is the file itself, read back into PyTorch. Failing that it is the linalg that IREE lowers the
file to, read in the same way. Failing that, the bundle says why, and the pipeline uses another
backend.
"""

import json
import shutil
import weakref
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from harness.core.bundle import Bundle
from harness.core.cell import BuildTools
from harness.core.errors import CellError
from harness.core.mlir_text import without_locations
from harness.core.reading import LOWERED_FILE, REFUSAL_FILE, copy_of
from harness.core.status import Status
from harness.importers import bundles, onnx_models
from harness.importers.description import Description
from harness.iree import parser
from harness.iree.toolchain import find_toolchain
from harness.system.cache import key_of
from harness.system.locks import Once

_DIRECT = "the file itself, evaluated in float64 without IREE"
_LOWERED = (
    "the linalg that IREE {version} lowers the file to, evaluated in float64, so "
    "the front end was not checked ({reason})"
)
_ALL_ZEROS = "; every input is all zeros, which hides most faults"
# A reading that ran out of time is in no cache, and each cell of a case would wait for it anew.
_TRIED = weakref.WeakKeyDictionary[BuildTools, Once[Path]]()


def build(d: Description, release: str | None, seed: int, tools: BuildTools) -> Path:
    """Returns the directory of the file's bundle, or raises UsageError."""
    given = Bundle.open(bundles.build(d, release, seed, tools))
    # A suite that has values also says how near they must be.
    if given.why_not_execute or tools.compile_only or (d.expected and d.tolerance):
        return given.directory

    def read(own: Description) -> Bundle:
        bare = Bundle.open(bundles.build(own, release, seed, tools))
        model = str(onnx_models.packed(d.program, tools)) if onnx_models.is_model(d.program) else ""
        return Bundle.open(with_own_reference(bare, d.program.name, release, tools, model))

    found = read(replace(d, expected=()))
    if d.expected:
        key = key_of(found.directory.name, given.directory.name)
        return tools.cached(key, partial(_with_given, found, given, d.expected_name))
    if not (d.inputs or d.formulas) and _has_nan(found):
        other = read(replace(d, in_domain=True))
        found = other if other.read_from and not _has_nan(other) else found
    return found.directory


def with_own_reference(
    bundle: Bundle, name: str, release: str | None, tools: BuildTools, model: str = ""
) -> Path:
    """Returns the directory of a copy of the bundle. `name` is the file's, for messages.

    `model` is the ONNX model that the program was imported from, which is then read in its place.
    """
    if not bundle.outputs or tools.compile_only:
        return bundle.directory
    first = partial(_first_that_reads, bundle, name, release, tools, model)
    return _TRIED.setdefault(tools, Once()).get(bundle.directory, first)


def read_again(bundle: Bundle, name: str, codes: str, tools: BuildTools) -> Path:
    """Returns a copy of the bundle, with a reference that takes these `codes`."""
    lowered = str(bundle.directory / LOWERED_FILE) if bundle.read_from == LOWERED_FILE else ""
    job = {"kind": "read", "bundle": str(bundle.directory), "name": name, "lowered": lowered}
    return _read(job | {"reference": bundle.reference, "codes": codes}, tools)


def _first_that_reads(
    bundle: Bundle, name: str, release: str | None, tools: BuildTools, model: str
) -> Path:
    job = {"kind": "read", "bundle": str(bundle.directory), "name": name, "model": model}
    inputs = range(len(bundle.inputs))
    remark = _ALL_ZEROS if inputs and not any(bundle.input(n).any() for n in inputs) else ""
    try:
        return _read(job | {"lowered": "", "reference": _DIRECT + remark}, tools)
    except CellError as error:
        refusal = error
    reasons = [refusal.cause]
    # The installed release goes first, since it is also the one that parses what it writes.
    for each in dict.fromkeys([None, release]) if refusal.status is Status.UNSUPPORTED else ():
        toolchain = find_toolchain(each)
        reference = _LOWERED.format(version=toolchain.version, reason=refusal.cause) + remark
        key = key_of("lowered", bundle.program_hash, toolchain.fingerprint)
        try:
            lowered = tools.cached(key, partial(_lower, bundle, each)) / LOWERED_FILE
            return _read(job | {"lowered": str(lowered), "reference": reference}, tools)
        except CellError as error:
            reasons[1:] = [f"as linalg, {error.cause}"] * (error.cause != refusal.cause)
    # Interpreters that disagree about an operation leave open what any backend should give.
    is_open = refusal.status is Status.INCONCLUSIVE
    why = refusal.cause if is_open else f"the file cannot be read ({'; '.join(reasons)})"
    write = partial(_unread, bundle, why, may_use_backend=not is_open)
    return tools.cached(key_of(bundle.directory.name, why), write)


def _read(job: dict[str, str], tools: BuildTools) -> Path:
    directory = tools.run_job(job)
    if (directory / REFUSAL_FILE).is_file():
        refusal = json.loads((directory / REFUSAL_FILE).read_text("utf-8"))
        raise CellError(Status(refusal["status"]), refusal["cause"])
    return directory


def _lower(bundle: Bundle, release: str | None, directory: Path) -> None:
    text = without_locations(bundle.program.read_text("utf-8"))
    parser.lower(text, directory / LOWERED_FILE, find_toolchain(release))


def _unread(bundle: Bundle, why: str, directory: Path, *, may_use_backend: bool) -> None:
    details: dict[str, Any] = {"has_yardstick": False, "reference": bundle.reference}
    details["why_no_reference"] = why
    copy_of(bundle, directory, [], bundle.facts, may_use_backend=may_use_backend, **details)


def _with_given(read: Bundle, given: Bundle, name: str, directory: Path) -> None:
    values = [given.expected(index) for index in range(len(given.outputs))]
    if not read.read_from:
        reference = f"{given.reference}. They were not checked, since {read.why_no_reference}"
        copy_of(given, directory, values, given.facts, has_yardstick=False, reference=reference)
        return
    outputs = [read.expected(index) for index in range(len(read.outputs))]
    for index, array in enumerate(value.yardstick for value in values):
        own = outputs[index].yardstick.dtype
        is_signless = array.dtype.name.removeprefix("u") == own.name.removeprefix("u")
        outputs[index] = replace(outputs[index], given=array.view(own) if is_signless else array)
    if read.read_from == LOWERED_FILE:
        shutil.copyfile(read.directory / LOWERED_FILE, directory / LOWERED_FILE)
    # A comparison that was asked for is made, whatever the budget of a software driver.
    facts = replace(read.facts, flops=0.0)
    details = {"reference": read.reference, "read_from": read.read_from, "given": name}
    copy_of(read, directory, outputs, facts, **details)


def _has_nan(bundle: Bundle) -> bool:
    count = len(bundle.outputs) if bundle.read_from else 0
    return any(np.isnan(bundle.expected(index).reference).any() for index in range(count))
