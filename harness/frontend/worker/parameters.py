"""Moves large weights out of the MLIR, into an IREE parameter archive."""

from pathlib import Path
from typing import Any

import torch
from iree.compiler import ir
from iree.compiler.extras import fx_importer
from torch import Tensor
from torch.export import ExportedProgram

SCOPE, ARCHIVE = "model", "weights.irpa"
# Below this the weights stay constants, which is what most bug reports have.
_LARGE_BYTES = 32 * 2**20
_SMALLEST_ELEMENTS = 64


def large_weights(exported: ExportedProgram) -> dict[str, Tensor]:
    """Returns the weights that go in an archive, by parameter name."""
    held = {**exported.state_dict, **exported.constants}
    weights = {
        name: value
        for name, value in held.items()
        if isinstance(value, Tensor)
        and value.is_floating_point()
        and value.numel() >= _SMALLEST_ELEMENTS
    }
    return weights if sum(t.nbytes for t in weights.values()) > _LARGE_BYTES else {}


def write_archive(weights: dict[str, Tensor], directory: Path) -> tuple[tuple[str, str], ...]:
    """Writes the archive, if there are weights, and returns the value for `Bundle.parameters`."""
    if not weights:
        return ()
    from iree.runtime import ParameterIndex  # imported late: it takes a second

    index = ParameterIndex()
    for name, tensor in weights.items():
        index.add_buffer(name, tensor.detach().contiguous().view(torch.uint8).numpy())
    index.create_archive_file(str(directory / ARCHIVE))
    return ((SCOPE, ARCHIVE),)


class LoadingFromArchive(fx_importer.FxImporterHooks):  # type: ignore[misc]
    def __init__(self, weights: dict[str, Tensor]) -> None:
        self._names = {id(tensor): name for name, tensor in weights.items()}
        self._declared: set[str] = set()

    def resolve_literal(self, importer: Any, literal: Any, *_: Any) -> ir.Value | None:
        if (name := self._names.get(id(literal))) is None:
            return None
        element = fx_importer.TORCH_DTYPE_TO_MLIR_TYPE[literal.dtype]()
        tensor_type = ir.RankedTensorType.get(list(literal.shape), element)
        if name not in self._declared:
            self._declared.add(name)
            source = f'#stream.parameter.named<"{SCOPE}"::"{name}"> : {tensor_type}'
            declaration = ir.Operation.parse(f"util.global private @{name} = {source}")
            ir.InsertionPoint.at_block_begin(importer.fx_importer.module.body).insert(declaration)
        symbol = {"global": ir.FlatSymbolRefAttr.get(name)}
        loaded = ir.Operation.create("util.global.load", [tensor_type], attributes=symbol).result
        sizes = ",".join(map(str, literal.shape))
        value_type = ir.Type.parse(f"!torch.vtensor<[{sizes}],{element}>")
        return ir.Operation.create("torch_c.from_builtin_tensor", [value_type], [loaded]).result
