"""Exports a program to MLIR, with torch.export and IREE's FX importer."""

import contextlib
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.fx.traceback
from iree.compiler import ir
from iree.compiler.extras import fx_importer
from torch import Tensor, fx, nn
from torch.export import Dim, ExportedProgram
from torch.fx.experimental import _config as shape_config
from torch.fx.experimental.proxy_tensor import make_fx

from harness.core.export_options import TURBINE
from harness.core.status import Status
from harness.frontend.worker import decompositions, in_place, parameters, widening
from harness.frontend.worker.contexts import new_context
from harness.frontend.worker.loading import LoadedCase
from harness.frontend.worker.program import Program, Slot
from harness.frontend.worker.user_code import as_cell_error, current_module, user_lines

_Function = Callable[..., tuple[Tensor, ...]]
_LINES, _MODULE = "numerics_lines", "numerics_module"
# A decomposition can itself use operations that IREE lacks.
_DECOMPOSITION_ROUNDS = 3
# Assertions that torch.export inserts, and that IREE does not need.
_ASSERTIONS = (
    torch.ops.aten._assert_tensor_metadata.default,
    torch.ops.aten._assert_scalar.default,
    torch.ops.aten.sym_constrain_range_for_size.default,
)


class _Pure(nn.Module):
    """Wraps a program as a pure function from inputs and state to outputs and new state."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        for index, slot in enumerate(program.constants):
            self.register_buffer(f"weight_{index}", slot.stored)
        slots = [*program.constants, *program.arguments]

        # As a closure, since torch.export inspects and copies a module's attributes.
        def call(*tensors: Tensor) -> tuple[Tensor, ...]:
            starts = dict(zip(slots, tensors, strict=True))
            evaluation = program.evaluate(
                lambda slot: starts[slot].clone() if slot.updated else starts[slot],
                partial(_noting_origin, program),
            )
            return tuple(program.outputs_of(evaluation))

        self.call = _without_autograd(call, slots) if program.uses_autograd else call

    def forward(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        return self.call(*(getattr(self, name) for name in self._buffers), *arguments)


def _without_autograd(call: _Function, slots: list[Slot]) -> _Function:
    """Traces the backward operations too, which torch.export cannot."""
    mode: Any = "symbolic" if any(slot.dynamic for slot in slots) else "fake"
    # Sizes that are equal by chance must not become one symbol.
    with torch.fx.traceback.preserve_node_meta(), shape_config.patch(use_duck_shape=False):  # type: ignore[attr-defined]
        trace = make_fx(call, decompositions.of_gradients(), mode, _allow_non_fake_inputs=True)
        graph = trace(*(slot.stored for slot in slots))
    return lambda *tensors: tuple(fx.Interpreter(graph).run(*tensors))


def _noting_origin(program: Program) -> contextlib.AbstractContextManager[Any]:
    """Annotates nodes with the user's stack: torch.export keeps only frames named `forward`."""
    origin = {_LINES: user_lines(), _MODULE: current_module(program.module_paths)}
    return torch.fx.traceback.annotate(origin)


def lines_of(node: fx.Node, case: LoadedCase) -> list[tuple[str, int]]:
    """Returns the user's stack at the node, outermost frame first."""
    return node.meta.get("custom", {}).get(_LINES) or [case.defined_at]


def module_of(node: fx.Node) -> str:
    return str(node.meta.get("custom", {}).get(_MODULE, ""))


def export(program: Program) -> ExportedProgram:
    arguments = tuple(slot.stored for slot in program.arguments)
    is_dynamic = any(slot.dynamic for slot in program.arguments)
    shapes = tuple(map(_dynamic_sizes, program.arguments))
    table = decompositions.of_turbine() if _follows_turbine(program) else None
    with as_cell_error(Status.EXPORT_ERROR, "torch.export: "):
        exported = _export(_Pure(program), arguments, (shapes,) if is_dynamic else None, table)
    decompositions.restore_batch_norms(exported.graph)
    for node in list(exported.graph.nodes):
        if node.target in _ASSERTIONS:
            exported.graph.erase_node(node)
        else:
            _locate(node, program.case)
    exported.graph.eliminate_dead_code()
    if program.variant.wide_sums:
        widening.widen_sums(exported.graph)
    exported.graph_module.recompile()
    return exported


def _dynamic_sizes(slot: Slot) -> dict[int, Any] | None:
    if slot.is_cotangent:
        return dict.fromkeys(range(slot.stored.dim()), Dim.AUTO) or None
    return dict.fromkeys(slot.dynamic, Dim.DYNAMIC) or None


def _follows_turbine(program: Program) -> bool:
    return program.export_options.get("decompositions") == TURBINE


def _export(
    module: nn.Module, arguments: tuple[Tensor, ...], shapes: Any, table: Any = None
) -> ExportedProgram:
    """Exports, with the decompositions in `table` or else with as few as IREE needs."""
    with torch.no_grad(), torch.fx.traceback.preserve_node_meta():
        exported = torch.export.export(module, arguments, dynamic_shapes=shapes, strict=False)
        if table:
            decomposed: ExportedProgram = exported.run_decompositions(table)
            return decomposed
        if any(map(_has_side_effects, exported.graph.nodes)):
            # An empty table decomposes little, but rewrites updates in place as pure operations.
            exported = exported.run_decompositions({})
        for _ in range(_DECOMPOSITION_ROUNDS):
            if (table := decompositions.for_unknown_operations(exported.graph)) is None:
                break
            exported = exported.run_decompositions(table)
    return exported


def _has_side_effects(node: fx.Node) -> bool:
    """Detects in-place updates and blocks such as autocast, which IREE's importer rejects."""
    if isinstance(node.target, torch._ops.OpOverload):
        return bool(node.target._schema.is_mutable)
    return isinstance(node.target, torch._ops.HigherOrderOperator)


def _locate(node: fx.Node, case: LoadedCase) -> None:
    """Sets the node's stack trace, with relative paths so that the MLIR is the same anywhere."""
    lines = lines_of(node, case)
    home = f"{case.file.parent}{os.sep}"
    frames = (f'File "{file.removeprefix(home)}", line {line}, in -\n' for file, line in lines)
    node.meta["stack_trace"] = "".join(frames)


def to_mlir(program: Program, exported: ExportedProgram) -> str:
    """Returns MLIR text, which every release can parse, with each operation's Python line.

    Weights may be left out: `parameters.write_archive` writes those.
    """
    archived = parameters.archived(program, exported)
    with as_cell_error(Status.EXPORT_ERROR, "IREE's importer: "):
        importer, main = _imported(exported, archived)
    with main.location:
        if updates_in_place := in_place.overwritten(program):
            in_place.rewrite(importer.module.body, main, program, archived)
        if updates_in_place or _follows_turbine(program):
            # Turbine's functions all have this, which changes how dynamic sizes are lowered.
            main.attributes["torch.assume_strict_symbolic_shapes"] = ir.UnitAttr.get()
    return str(importer.module_op.get_asm(enable_debug_info=True, assume_verified=True))


def _imported(exported: ExportedProgram, archived: dict[str, Tensor]) -> tuple[Any, ir.Operation]:
    hooks = parameters.LoadingFromArchive(archived)
    importer = fx_importer.FxImporter(context=new_context(), hooks=hooks)
    return importer, importer.import_frozen_program(exported)


def warm_up() -> None:
    """Runs one export, so that forked jobs skip the seconds that it spends on imports."""

    class Update(nn.Module):
        def forward(self, x: Tensor) -> Tensor:
            return x.clone().add_(1) @ x.T

    _imported(_export(Update(), (torch.ones(3, 2),), ({0: Dim.DYNAMIC},)), {})
