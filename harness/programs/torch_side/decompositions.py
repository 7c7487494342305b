"""Rewrites the operations that IREE's torch dialect has no name for, and no others."""

from typing import Any

import torch
from iree.compiler import ir
from torch import fx
from torch._decomp import decomposition_table
from torch._ops import OpOverload

_FUNCTIONAL_BATCH_NORM = torch.ops.aten._native_batch_norm_legit_no_training.default


def restore_batch_norms(graph: fx.Graph) -> None:
    """Functionalising renames them to one that IREE lacks and PyTorch cannot decompose."""
    for node in graph.find_nodes(op="call_function", target=_FUNCTIONAL_BATCH_NORM):
        for pick in [user for user in node.users if user.args[1] == 0]:
            pick.target = torch.ops.aten.batch_norm.default
            pick.args = (*node.args[:5], False, *node.args[5:], False)


def for_unknown_operations(graph: fx.Graph) -> dict[OpOverload, Any]:
    """PyTorch's own decompositions, for those that have one."""
    targets = {node.target for node in graph.nodes if isinstance(node.target, OpOverload)}
    context = ir.Context()
    context.enable_multithreading(False)
    context.dialects["torch"]  # loads it
    table = {}
    for op in targets - {_FUNCTIONAL_BATCH_NORM}:
        if context.is_registered_operation(f"torch.{op}".removesuffix(".default")):
            continue
        if op in decomposition_table:
            table[op] = decomposition_table[op]
        elif op in (composite := torch.export.default_decompositions()):
            table[op] = composite[op]
    return table
