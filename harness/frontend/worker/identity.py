"""Hashes what a case produces, which names its bundle in the cache however it read its data."""

import hashlib
import itertools
import sys
from typing import Any

import torch
from torch import Tensor, fx
from torch._ops import OpOverload
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from harness.frontend.worker import export, operations
from harness.frontend.worker.lockstep import RANDOM, Lockstep, YardstickMode
from harness.frontend.worker.program import Program
from harness.frontend.worker.reference import evaluations
from harness.frontend.worker.user_code import current_line, current_module


class Digest:
    def __init__(self, root: str = "") -> None:
        """`root` is left out of paths, so that a cluster's machines agree."""
        self._hash, self._root = hashlib.sha256(), root

    def __str__(self) -> str:
        return self._hash.hexdigest()[:32]

    def add(self, *values: object) -> None:
        self._hash.update(ascii(values).encode())

    def add_path(self, path: str) -> None:
        self.add(path.replace(self._root, "").replace(sys.prefix, ""))

    def add_tensor(self, tensor: Tensor) -> None:
        self.add(tensor.shape, tensor.dtype, tensor.is_meta)
        if tensor.numel() and not tensor.is_meta:
            dense = tensor.detach().to_dense().resolve_conj().resolve_neg().contiguous()
            self._hash.update(dense.as_strided([dense.numel()], [1]).view(torch.uint8).numpy().data)


def add_eager(program: Program, digest: Digest) -> Digest:
    """Runs the program once, with no reference, and adds its operations, tensors and declarations.

    Also marks the weights that the program uses and the tensors that it updates. The outputs get a
    digest of their own, which is returned, since their last bits differ between processors.
    """
    trace, result = _Trace(program, digest), Digest()
    for evaluation, outputs in evaluations(program, trace):
        digest.add(len(evaluation.returned), [*map(trace.describe, outputs)])
        for output in outputs:
            result.add_tensor(output)
    add_tensors(program, digest)
    case = program.case
    digest.add(case.bound, case.output_kind, case.reference, program.element_count)
    return result


def add_tensors(program: Program, digest: Digest) -> Digest:
    for slot in (s for stage in program.stages for s in [*stage.arguments, *stage.constants]):
        digest.add(slot.name, slot.is_input, slot.updated, slot.later is None)
        for tensor in [slot.stored, *(slot.later or ())]:
            digest.add_tensor(tensor)
    return digest


def add_exported(program: Program, exported: ExportedProgram, digest: Digest) -> None:
    """Adds all that the MLIR is made from, but for the weights, which `add_eager` has added."""
    graphs = (m.graph for m in exported.graph_module.modules() if isinstance(m, fx.GraphModule))
    for node in (node for graph in graphs for node in graph.nodes):
        types = tree_map_only(Tensor, lambda t: (t.shape, t.dtype), node.meta.get("val"))
        digest.add(node.format_node(), types, export.module_of(node))
        digest.add_path(node.meta.get("stack_trace") or "")
        digest.add_path(export.lines_of(node, program.case)[-1][0])
    digest.add(str(exported.graph_signature))
    for constant in exported.constants.values():
        if isinstance(constant, Tensor):
            digest.add_tensor(constant)


class _Trace(Lockstep):
    """Evaluates the yardstick with no lanes, and hashes each operation with its arguments.

    This shows a change that is too small to alter the rounded result, but alters the reference.
    """

    def __init__(self, program: Program, digest: Digest) -> None:
        super().__init__(0, {})
        self._program, self._digest, self._yardstick = program, digest, YardstickMode()
        self._numbers, self._count = WeakIdKeyDictionary(), itertools.count()
        self._updated = WeakIdKeyDictionary()

    def was_written(self, tensor: Tensor) -> bool:
        return tensor.untyped_storage() in self._updated

    def __torch_dispatch__(
        self, func: OpOverload, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        is_operator = isinstance(func, OpOverload)
        if not is_operator or (torch.is_inference_mode_enabled() and func._can_decompose()):
            return super().__torch_dispatch__(func, types, args, kwargs)  # refuses or decomposes
        func = operations.with_true_schema(func, args)
        arguments = operations.named_arguments(func, args, kwargs or {})
        if arguments.get("generator") is not None:
            raise RANDOM
        described = tree_map_only(Tensor, self.describe, arguments)
        # A profiler's handle would print its address.
        described = tree_map_only(torch.ScriptObject, lambda _: None, described)
        module = current_module(self._program.module_paths)
        self._digest.add(str(func), described, current_line(), module)

        result = self._yardstick.__torch_dispatch__(func, types, args, kwargs)
        if operations.name_of(func) in operations.UNINITIALISED:
            result.zero_()
        if not operations.is_view(func):
            written = [arguments.get(name) for name in operations.written_arguments(func)]
            self._updated.update((storage, True) for storage in _storages(written))
        for storage in _storages(result):
            self._digest.add(self._numbers.setdefault(storage, next(self._count)))
        return result

    def describe(self, tensor: Tensor) -> tuple[object, ...]:
        """Says where a tensor came from. One that is no input, weight or result is hashed."""
        storage = tensor.untyped_storage()
        if storage not in self._numbers:
            self._numbers[storage] = next(self._count)
            if tensor in self._program.slot_numbers:
                self._digest.add(self._program.slot_numbers[tensor])
            elif not tensor.is_meta:
                # A copy, since a storage that numpy has seen can no longer be resized.
                self._digest.add_tensor(torch.empty(0, dtype=torch.uint8).set_(storage).clone())
        view = tensor.shape, tensor.stride(), tensor.storage_offset()
        return self._numbers[storage], tensor.dtype, *view


def _storages(tree: Any) -> list[torch.UntypedStorage]:
    return [leaf.untyped_storage() for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]
