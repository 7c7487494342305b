"""Chooses the weights that leave the MLIR for an IREE parameter archive, and writes it."""

from pathlib import Path
from typing import Any

import torch
from iree.compiler import ir
from iree.compiler.extras import fx_importer
from torch import Tensor
from torch.export import ExportedProgram

from harness.core.export_options import CONSTANTS, PARAMETERS
from harness.frontend.worker import in_place, module_globals
from harness.frontend.worker.program import Program

ARCHIVE = "weights.irpa"
# Below this the weights stay constants, which is what most bug reports have.
_LARGE_BYTES = 32 * 2**20
_SMALLEST_ELEMENTS = 64


def archived(program: Program, exported: ExportedProgram) -> dict[str, Tensor]:
    """Returns the weights, and the initial values of globals, that go in an archive, by name."""
    choice = program.export_options.get("weights")
    state = {name: slot.stored for name, slot in in_place.in_globals(program).items()}
    weights = _large({**exported.state_dict, **exported.constants})
    if choice == PARAMETERS:  # however small, since they stand for those of the real model
        own = {**exported.state_dict, **state}.items()
        return weights | {n: t for n, t in own if t.ndim and t.numel() and t.dtype != torch.bool}
    if choice == CONSTANTS:
        return {}
    if _are_many(weights):
        return weights | _large(state)
    return _large(state) if _are_many(state) else {}


def kind_of(exported: ExportedProgram, in_archive: dict[str, Tensor]) -> str | None:
    """Returns how the weights reach the compiler, or None if there are none."""
    if in_archive.keys() & {*exported.state_dict, *exported.constants}:
        return PARAMETERS
    return CONSTANTS if exported.state_dict else None


def _large(tensors: dict[str, Any]) -> dict[str, Tensor]:
    floats = {n: t for n, t in tensors.items() if isinstance(t, Tensor) and t.is_floating_point()}
    return {name: t for name, t in floats.items() if t.numel() >= _SMALLEST_ELEMENTS}


def _are_many(tensors: dict[str, Tensor]) -> bool:
    return sum(tensor.nbytes for tensor in tensors.values()) > _LARGE_BYTES


def write_archive(weights: dict[str, Tensor], directory: Path) -> tuple[tuple[str, str], ...]:
    """Writes the archive, if there are weights, and returns the value for `Bundle.parameters`."""
    if not weights:
        return ()
    from iree.runtime import ParameterIndex  # imported late: it takes a second

    index = ParameterIndex()
    for name, tensor in weights.items():
        index.add_buffer(name, module_globals.bytes_of(tensor))
    index.create_archive_file(str(directory / ARCHIVE))
    return ((module_globals.SCOPE, ARCHIVE),)


class LoadingFromArchive(fx_importer.FxImporterHooks):  # type: ignore[misc]
    def __init__(self, weights: dict[str, Tensor]) -> None:
        self._names = {id(tensor): name for name, tensor in weights.items()}
        self._declared: set[str] = set()

    def resolve_literal(self, importer: Any, literal: Any, *_: Any) -> ir.Value | None:
        if (name := self._names.get(id(literal))) is None:
            return None
        if name not in self._declared:
            self._declared.add(name)
            module_globals.declare(importer.fx_importer.module.body, name, literal, in_archive=True)
        return module_globals.load(name, literal)
