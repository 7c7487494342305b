"""Reads the dialects that IREE lowers a program to, from `linalg` down to `flow`.

A region of scalar operations is evaluated once for all the points of its loops: each scalar is then
a tensor with a dimension for each loop, of size 1 where the loop does not change it.
"""

from typing import Any

from iree.compiler import ir

from harness.frontend.worker.readers.errors import Unreadable
from harness.frontend.worker.readers.interpreter import Frame, Handler
from harness.frontend.worker.readers.linalg import (
    affine,
    attention,
    casts,
    control_flow,
    floats,
    flow,
    integers,
    scattering,
    sorting,
    structured,
    tensors,
    wrappers,
)

_EXTENSIONS = attention.HANDLERS | scattering.HANDLERS | sorting.HANDLERS
# IREE's own operations change between releases, and a new attribute may change their meaning.
_KNOWN_ATTRIBUTES = """decomposition_config dim dimension dimension_map inclusive indexing_maps
    is_sorted is_stable lowering_config operandSegmentSizes unique_indices"""


def _extension(op: ir.Operation, operands: list[Any], frame: Frame) -> list[Any]:
    for name in (op.attributes[index].name for index in range(len(op.attributes))):
        if "." not in name and name not in _KNOWN_ATTRIBUTES.split():
            raise Unreadable(f"the harness does not know its attribute {name}")
    return _EXTENSIONS[op.name](op, operands, frame)


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(_EXTENSIONS, _extension),
    **affine.HANDLERS,
    **casts.HANDLERS,
    **control_flow.HANDLERS,
    **floats.HANDLERS,
    **flow.HANDLERS,
    **integers.HANDLERS,
    **structured.HANDLERS,
    **tensors.HANDLERS,
    **wrappers.HANDLERS,
}
