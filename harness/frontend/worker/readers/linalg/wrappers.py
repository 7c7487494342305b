"""The `hal` and `util` operations around a function. A buffer view is the tensor that it holds."""

from typing import Any

import torch
from iree.compiler import ir

from harness.frontend.worker.readers.interpreter import Frame, Handler
from harness.frontend.worker.readers.linalg.casts import reinterpreted
from harness.frontend.worker.readers.linalg.tensors import reshaped
from harness.frontend.worker.readers.linalg.undefined import refuse_unwritten
from harness.frontend.worker.readers.linalg.values import container_of, groups_of, number, shape_of


def _import(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    (buffer,), sizes, *_ = groups_of(op, operands)
    if any(use.owner.operation.name == "hal.tensor.alias" for use in op.operands[0].uses):
        buffer = buffer.clone()  # the value must outlast what is written to its buffer
    tensor = reinterpreted(buffer, op.attributes["target_encoding"].value, op.result.type)
    if not tensor.is_floating_point():  # a buffer does not say whether its integers have a sign
        tensor = tensor.to(container_of(op.result.type))
    return [reshaped(tensor, shape_of(op.result.type, sizes))]


def _export(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    refuse_unwritten(operands[0], even_partly=True)
    encoding = op.attributes["source_encoding"].value
    tensor = reinterpreted(operands[0], op.operands[0].type, encoding)
    is_static = encoding.has_static_shape
    return [reshaped(tensor, encoding.shape) if is_static else tensor]


def _alias(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    (source,), _, (buffer,), *_ = groups_of(op, operands)
    buffer.copy_(source.reshape(buffer.shape))
    return [source]


def _return(op: ir.Operation, operands: list[Any], _frame: Frame) -> list[Any]:
    function = op.parent
    is_public = "sym_visibility" not in function.attributes or (
        function.attributes["sym_visibility"].value == "public"
    )
    for value in operands:
        if is_public and isinstance(value, torch.Tensor):
            refuse_unwritten(value, even_partly=True)
    return operands


def _no_effect(op: ir.Operation, _operands: list[Any], _frame: Frame) -> list[Any]:
    """Operations run in order here, so a fence is nothing, and waiting for one succeeds."""
    return [
        torch.tensor(0, dtype=torch.int32) if str(r.type) == "i32" else None for r in op.results
    ]


_NO_EFFECT = """hal.devices.get hal.fence.await hal.fence.create hal.fence.join hal.fence.signal
    util.null util.status.check_ok"""

HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(_NO_EFFECT.split(), _no_effect),
    "func.return": _return,
    "util.return": _return,
    "hal.buffer_view.dim": lambda op, operands, _frame: [operands[0].shape[number(op, "index")]],
    "hal.buffer_view.rank": lambda _op, operands, _frame: [operands[0].dim()],
    "hal.tensor.alias": _alias,
    "hal.tensor.barrier": lambda _op, operands, _frame: operands[:-1],
    "hal.tensor.export": _export,
    "hal.tensor.import": _import,
    "util.assume.int": lambda _op, operands, _frame: operands,
    "util.numeric.optional_narrow": lambda _op, operands, _frame: operands,
}
