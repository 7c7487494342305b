"""Reads files written by torch.save and torch.export.save."""

import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.utils._pytree import tree_flatten_with_path, tree_leaves

from harness.core.errors import CellError
from harness.core.status import Status
from harness.frontend.declare import dynamic
from harness.frontend.worker.user_code import override_origin

REFERENCE = "the saved graph, evaluated by PyTorch"


def tensors_in(path: Path) -> dict[str, Tensor]:
    """Returns a file's tensors by key. The caller prefixes an error's cause with the file name."""
    try:
        with path.open("rb") as file:
            loaded = torch.load(file, "cpu", weights_only=True)
    except Exception as error:  # a damaged archive raises anything
        has_code = isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error)
        problem = "holds objects that only running its code could load"
        cause = problem if has_code else "is not a whole file that torch.save wrote"
        raise CellError(Status.CASE_ERROR, f"{cause}. Save plain tensors") from error
    found = {
        ".".join(str(getattr(k, "key", getattr(k, "idx", k))) for k in keys) or "0": leaf
        for keys, leaf in tree_flatten_with_path(loaded)[0]
        if isinstance(leaf, Tensor)
    }
    if not found:
        raise CellError(Status.CASE_ERROR, "holds no tensor. Save plain tensors")
    return {name: tensor.detach().to_dense() for name, tensor in found.items()}


def program_in(path: Path) -> tuple[Callable[..., Any], tuple[Any, ...], torch.dtype | None]:
    """Returns a .pt2 file's program, its example inputs, and its float type if it has only one."""
    try:
        with path.open("rb") as file:
            exported = torch.export.load(file)
    except Exception as error:  # a damaged archive raises anything
        cause = f"{path.name} is not a whole file that torch.export.save wrote, for this PyTorch"
        raise CellError(Status.CASE_ERROR, f"{cause}. Export it again") from error
    if not exported.example_inputs:
        cause = f"{path.name} was saved without its example inputs. Save it with them"
        raise CellError(Status.CASE_ERROR, cause)
    module = exported.module(check_guards=False)
    # These assertions pin the graph to the types that it was traced in.
    assertion = torch.ops.aten._assert_tensor_metadata.default
    for node in module.graph.find_nodes(op="call_function", target=assertion):
        module.graph.erase_node(node)
    inputs = _inputs(exported, module.graph)
    tensors = [t for t in [*inputs, *module.parameters()] if isinstance(t, Tensor)]
    types = {tensor.dtype for tensor in tensors if tensor.is_floating_point()}

    def program(*values: Any) -> Any:
        return _WithOrigins(module).run(*values, enable_io_processing=False)

    return program, inputs, types.pop() if len(types) == 1 else None


def _inputs(exported: ExportedProgram, graph: fx.Graph) -> tuple[Any, ...]:
    inputs = tuple(tree_leaves(exported.example_inputs))
    for value, node in zip(inputs, graph.find_nodes(op="placeholder"), strict=True):
        sizes = enumerate(getattr(node.meta.get("val"), "shape", ()))
        if dims := [dim for dim, n in sizes if not isinstance(n, int) and value.shape[dim] > 1]:
            dynamic(value, *dims)
    return inputs


class _WithOrigins(fx.Interpreter):
    """Runs a graph, attributing each operation to the line and module that it was traced from."""

    def run_node(self, node: fx.Node) -> Any:
        frames = re.findall(r'File "([^"]+)", line (\d+)', node.meta.get("stack_trace") or "")
        lines = [(file, int(line)) for file, line in frames if "/torch/" not in file]
        modules = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
        with override_origin(lines, modules[-1] if modules else ""):
            return super().run_node(node)
