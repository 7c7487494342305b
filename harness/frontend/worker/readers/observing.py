"""Rewrites a bundle's program so that it also returns the codes of each step that quantises."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from iree.compiler import ir

from harness.core.bundle import Bundle, Facts, TensorType
from harness.core.mlir_types import DYNAMIC_SIZE, Slot, parse_type
from harness.core.number_types import BY_NAME
from harness.core.reading import copy_of
from harness.frontend.worker.readers.editing import return_from, run_pass
from harness.frontend.worker.readers.interpreter import name_of, operations_in, parse

_ROUNDS = re.compile(
    r"[\w.]*\.(round\w*|floor|ceil|trunc|reduce_precision|fake_quantize\w+)(\.\w+)?", re.IGNORECASE
)


def write_observed(job: dict[str, Any], directory: Path) -> None:
    """Writes a bundle with no reference, whose last outputs are the codes."""
    bundle = Bundle.open(Path(job["bundle"]))
    module = parse(bundle.program.read_text("utf-8"))
    run_pass(module, "inline{default-pipeline=}")
    called = {call.function for call in bundle.sequence}
    added = {
        name: _return_codes(op)
        for op in operations_in(module.body)
        if op.name.endswith(".func") and (name := op.attributes["sym_name"].value) in called
    }
    types, calls = list(bundle.outputs), []
    for call in bundle.sequence:
        own = added.get(call.function, [])
        calls.append(replace(call, results=(*call.results, *range(len(types), len(types + own)))))
        types += own
    observed = replace(bundle, outputs=tuple(types), calls=tuple(calls))
    copy_of(
        observed,
        directory,
        [],
        Facts(),
        program=str(module.operation.get_asm(enable_debug_info=True)),
        output_names=[f"output {index}" for index in range(len(types))],
        why_no_reference="its outputs are only looked at",
    )


def _return_codes(function: ir.Operation) -> list[TensorType]:
    if len(blocks := function.regions[0].blocks) != 1:
        return []
    *body, end = operations_in(blocks[0])
    found = [result for op in body for result in op.results if _has_codes(op, result)]
    return_from(function, [*end.operands, *found])
    return [
        TensorType(tuple(DYNAMIC_SIZE if n is None else n for n in s.dims or ()), str(s.dtype))
        for s in map(_slot, found)
    ]


def _has_codes(op: ir.Operation, result: ir.Value) -> bool:
    own = _slot(result)
    if not own.is_tensor or own.is_mutable or own.dtype in (None, "bool"):
        return False
    if not _is_wide_float(own):  # a cast, whatever its dialect calls it
        return any(_is_wide_float(s) and s.dims == own.dims for s in map(_slot, op.operands))
    last = op
    if len(op.regions) == 1 and len(op.regions[0].blocks) == 1:  # such as a linalg.generic
        last = [op, *operations_in(op.regions[0].blocks[0])][-2]
    return _ROUNDS.fullmatch(name_of(last)) is not None


def _slot(value: ir.Value) -> Slot:
    return parse_type(str(value.type))


def _is_wide_float(slot: Slot) -> bool:
    own = BY_NAME.get(slot.dtype or "")
    return bool(own and own.eps and not own.is_quantised)
