"""Makes the reductions of an exported graph accumulate in float32."""

import operator
import re

import torch
from torch import Tensor, fx
from torch.utils._pytree import tree_map, tree_map_only

from harness.frontend.worker.dtypes import NARROW, widened
from harness.frontend.worker.operations import operation_of

_SUMS = re.compile(
    r"linear|bilinear|matmul|einsum|tensordot|dot|inner|(add)?(b?mm|mv)|baddbmm|conv.*"
    r"|.*scaled_dot_product.*|.*norm(_legit.*)?|.*softmax|logsumexp|(nan|cum)?sum|mean"
    r"|(var|std)(_mean)?|.*avg_pool.*|index_add|scatter_(add|reduce)"
)


def widen_sums(graph: fx.Graph) -> None:
    """Casts the narrow operands of each reduction up to float32, and its results back down."""
    for node in [node for node in graph.nodes if _SUMS.fullmatch(operation_of(node))]:
        with graph.inserting_before(node):
            for operand in filter(_is_narrow, node.all_input_nodes):
                node.replace_input_with(operand, _cast(graph, operand, torch.float32, node))
        node.args = tuple(map(widened, node.args))
        node.kwargs = tree_map(widened, dict(node.kwargs))
        picks = [user for user in node.users if user.target is operator.getitem]
        narrow_results = [(n, n.meta["val"].dtype) for n in [node, *picks] if _is_narrow(n)]
        for result in [node, *picks]:
            result.meta["val"] = tree_map_only(Tensor, widened, result.meta["val"])
            result.meta.pop("tensor_meta", None)
        for result, dtype in narrow_results:
            users = list(result.users)
            with graph.inserting_after(result):
                narrowed = _cast(graph, result, dtype, node)
            for user in users:
                user.replace_input_with(result, narrowed)
            if any(user.op == "output" for user in users):
                # The graph signature refers to outputs by name.
                result.name, narrowed.name = narrowed.name, result.name


def _cast(graph: fx.Graph, value: fx.Node, dtype: torch.dtype, origin: fx.Node) -> fx.Node:
    cast = graph.call_function(torch.ops.aten._to_copy.default, (value,), {"dtype": dtype})
    cast.meta = {
        "val": value.meta["val"].to(dtype),
        **{key: origin.meta[key] for key in ("stack_trace", "custom") if key in origin.meta},
    }
    return cast


def _is_narrow(node: fx.Node) -> bool:
    return isinstance(value := node.meta.get("val"), Tensor) and value.dtype in NARROW
