"""Chooses decompositions: for the operations that IREE's torch dialect lacks, or turbine's."""

from functools import cache
from typing import Any

import torch
from iree.compiler import ir
from torch import fx
from torch._decomp import decomposition_table
from torch._ops import OpOverload

from harness.core.errors import CellError
from harness.core.status import Status
from harness.frontend.worker.contexts import new_context
from harness.frontend.worker.quantised import IN_STEPS

_FUNCTIONAL_BATCH_NORM = torch.ops.aten._native_batch_norm_legit_no_training.default


def of_turbine() -> dict[Any, Any]:
    try:
        from iree.turbine.aot.decompositions import current_aot_decompositions
    except ImportError as error:
        cause = f"iree-turbine does not import ({error}). Run `pip install --upgrade iree-turbine`"
        raise CellError(Status.UNSUPPORTED, cause) from None
    return dict(current_aot_decompositions())


def of_gradients() -> dict[Any, Any]:
    """IREE names many of autograd's own operations, but lowers few. A convolution's stays."""
    return {op: steps for op, steps in decomposition_table.items() if "_backward" in str(op)}


def restore_batch_norms(graph: fx.Graph) -> None:
    """Restores aten.batch_norm: IREE lacks its functional form, and PyTorch cannot decompose it."""
    for node in graph.find_nodes(op="call_function", target=_FUNCTIONAL_BATCH_NORM):
        for pick in [user for user in node.users if user.args[1] == 0]:
            pick.target = torch.ops.aten.batch_norm.default
            pick.args = (*node.args[:5], False, *node.args[5:], False)


@cache
def _torch_context() -> ir.Context:
    context = new_context()
    context.dialects["torch"]  # loads the dialect
    return context


def for_unknown_operations(graph: fx.Graph) -> dict[OpOverload, Any] | None:
    """Returns PyTorch's decompositions of the operations that IREE lacks, or None if none are."""
    targets = {node.target for node in graph.nodes if isinstance(node.target, OpOverload)}
    unknown = [
        op
        for op in targets - {_FUNCTIONAL_BATCH_NORM}
        if not _torch_context().is_registered_operation(f"torch.{op}".removesuffix(".default"))
        and (op in IN_STEPS or op in decomposition_table or op._can_decompose())
    ]
    if not unknown:
        return None
    # Composite views, such as mT, are in neither table: any round of decomposing removes them.
    tables = (IN_STEPS, decomposition_table, torch.export.default_decompositions())
    return {op: table[op] for table in reversed(tables) for op in unknown if op in table}
