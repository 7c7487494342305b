"""Declares, loads and stores the globals of an exported module."""

import torch
from iree.compiler import ir
from iree.compiler.extras import fx_importer
from torch import Tensor

SCOPE = "model"


def bytes_of(tensor: Tensor) -> memoryview:
    return tensor.detach().contiguous().reshape(-1).view(torch.uint8).numpy().data


def declare(
    module: ir.Block, name: str, tensor: Tensor, *, in_archive: bool, mutable: bool = False
) -> None:
    kind = _builtin_type(tensor)
    if in_archive:
        value = ir.Attribute.parse(f'#stream.parameter.named<"{SCOPE}"::"{name}"> : {kind}')
    else:
        value = ir.DenseResourceElementsAttr.get_from_buffer(
            bytes_of(tensor), name, kind, alignment=tensor.element_size()
        )
    attributes = {
        "sym_name": ir.StringAttr.get(name),
        "sym_visibility": ir.StringAttr.get("private"),
        "type": ir.TypeAttr.get(kind),
        "initial_value": value,
        **({"is_mutable": ir.UnitAttr.get()} if mutable else {}),
    }
    start = ir.InsertionPoint.at_block_begin(module)
    ir.Operation.create("util.global", attributes=attributes, ip=start)


def load(name: str, tensor: Tensor) -> ir.Value:
    symbol = {"global": ir.FlatSymbolRefAttr.get(name)}
    loaded = ir.Operation.create("util.global.load", [_builtin_type(tensor)], attributes=symbol)
    cast = ir.Operation.create("torch_c.from_builtin_tensor", [value_type(tensor)], [loaded.result])
    return cast.result


def store(name: str, tensor: Tensor, value: ir.Value) -> None:
    plain = ir.Operation.create("torch_c.to_builtin_tensor", [_builtin_type(tensor)], [value])
    symbol = {"global": ir.FlatSymbolRefAttr.get(name)}
    ir.Operation.create("util.global.store", [], [plain.result], attributes=symbol)


def value_type(tensor: Tensor) -> ir.Type:
    element = fx_importer.TORCH_DTYPE_TO_MLIR_TYPE[tensor.dtype]()
    return ir.Type.parse(f"!torch.vtensor<[{','.join(map(str, tensor.shape))}],{element}>")


def _builtin_type(tensor: Tensor) -> ir.Type:
    element = fx_importer.TORCH_DTYPE_TO_MLIR_TYPE[tensor.dtype]()
    if isinstance(element, ir.IntegerType):
        element = ir.IntegerType.get_signless(element.width)
    return ir.RankedTensorType.get(list(tensor.shape), element)
