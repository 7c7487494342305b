"""Writes a part of a saved graph as a snippet, with the values that its operands have."""

import operator
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from harness.core.graph import Part
from harness.core.snippet import SNIPPET_FILE, Operand, Snippet, Step, literal
from harness.core.variant import ALL_VARIANTS, Variant
from harness.frontend.worker.dtypes import NARROW
from harness.frontend.worker.graph import ResultOf, Saved, correct_values

_SYMBOLS = {operator.add: "+", operator.sub: "-", operator.mul: "*", operator.floordiv: "//"}
_SAYS_NOTHING = ("device", "layout", "pin_memory")
_OPEN_END = 2**31  # of a slice


def write(job: dict[str, Any], directory: Path) -> None:
    saved, part = Saved.load(Path(job["graph"])), Part(**job["part"])
    writer = _Writer(saved, part, ALL_VARIANTS[job["variant"]])
    snippet = writer.snippet()
    (directory / SNIPPET_FILE).write_bytes(msgspec.json.encode(snippet))
    for operand in snippet.operands:
        tensor = writer.tensors[operand.name].detach()
        wide = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
        np.save(directory / f"{operand.name}.npy", wide.numpy())


class _Writer:
    def __init__(self, saved: Saved, part: Part, variant: Variant) -> None:
        self._saved, self._part, self._variant = saved, part, variant
        self._values = correct_values(saved, set(part.nodes))
        self._texts: dict[str, str] = {}  # by the name in the graph
        self._operands: dict[str, Operand] = {}
        self.tensors: dict[str, Tensor] = {}

    def snippet(self) -> Snippet:
        steps = []
        for name in self._part.nodes:
            if name in self._part.bypassed and (source := self._stand_in_for(name)):
                self._texts[name] = self._value(source)
            else:
                steps.append(self._step(name))
        updates = self._saved.updates if self._part.in_place else {}
        for argument, new in updates.items():
            if new in self._part.nodes:
                call = f"{self._value(argument)}.copy_({self._value(new)})"
                steps.append(Step(f"update_{argument}", "aten.copy_.default", call, is_update=True))
        # Returning a new value as well would give it a buffer of its own, and hide an aliasing.
        only_stored = {*updates.values()} - {*self._saved.returned}
        returned = [name for name in self._part.outputs if name not in only_stored]
        outputs = tuple(dict.fromkeys(map(self._value, returned)))
        return Snippet(tuple(self._operands.values()), tuple(steps), outputs).pruned()

    def _stand_in_for(self, name: str) -> str | None:
        """Returns one of its operands, and if it can, one that keeps the part connected."""
        read = (a.of for a in tree_leaves(self._saved.steps[name].args) if isinstance(a, ResultOf))
        tensors = [each for each in read if isinstance(self._values[each], Tensor)]
        inside = [each for each in tensors if each in self._part.nodes]
        return (
            next(iter(inside + tensors), None) if isinstance(self._values[name], Tensor) else None
        )

    def _step(self, name: str) -> Step:
        sizes: list[int] = []
        call = self._call(name, sizes)
        own = self._new_name(name)
        return Step(own, str(self._saved.steps[name].operation), call, tuple(sizes))

    def _new_name(self, name: str) -> str:
        self._texts[name] = f"$t{len(self._texts)}"
        return self._texts[name][1:]

    def _call(self, name: str, sizes: list[int] | None) -> str:
        step = self._saved.steps[name]
        schema = step.operation._schema
        labels = [argument.name for argument in schema.arguments]

        def text(label: str, value: Any) -> str:
            is_size = re.search(rf"SymInt\S* {label}\b", str(schema))
            is_optional = bool(re.search(rf"Tensor\? {label}\b", str(schema)))
            return self._argument(value, label, sizes if is_size else None, is_optional)

        words = [text(label, value) for label, value in zip(labels, step.args, strict=False)]
        words += [f"{k}={text(k, v)}" for k, v in step.kwargs.items() if k not in _SAYS_NOTHING]
        return f"{str(step.operation).removesuffix('.default')}({', '.join(words)})"

    def _argument(self, value: Any, label: str, sizes: list[int] | None, is_optional: bool) -> str:
        if isinstance(value, ResultOf):
            return self._value(value.of, label, is_optional=is_optional)
        if isinstance(value, list | tuple):
            return f"[{', '.join(self._argument(each, label, sizes, False) for each in value)}]"
        if sizes is not None and type(value) is int and 1 < value < _OPEN_END:
            sizes.append(value)
            return f"$n{len(sizes) - 1}"
        if isinstance(value, str | torch.device):
            return repr(str(value)).replace("$", "$$")
        return literal(value)

    def _value(self, name: str, label: str = "x", *, is_optional: bool = False) -> str:
        step, value = self._saved.steps.get(name), self._values[name]
        if name in self._operands and not is_optional:
            self._operands[name] = replace(self._operands[name], is_optional=False)
        if name in self._texts:
            return self._texts[name]
        if step and step.target is operator.getitem and step.args[0].of in self._texts:
            return f"{self._texts[step.args[0].of]}[{step.args[1]}]"
        if isinstance(value, Tensor):
            return self._operand(name, value, label, is_optional)
        # What is left is a number, such as a dynamic size.
        if step and step.target in _SYMBOLS:
            sides = (self._argument(side, label, None, False) for side in step.args)
            return f"({f' {_SYMBOLS[step.target]} '.join(sides)})"
        return self._call(name, None) if step and isinstance(step.target, str) else literal(value)

    def _operand(self, name: str, tensor: Tensor, label: str, is_optional: bool) -> str:
        own, variant = self._new_name(name), self._variant
        dtype = torch.float32 if variant.upcast and tensor.dtype in NARROW else tensor.dtype
        is_stored = variant.storage is None or str(dtype) == f"torch.{variant.storage.torch}"
        dynamic = self._saved.dynamic_dims.get(name, ())
        self.tensors[own] = tensor
        self._operands[name] = Operand(
            own,
            "x" if label in ("self", "input", "tensors") else label,
            tuple(tensor.shape),
            str(dtype),
            is_cast=dtype.is_floating_point and not is_stored and not variant.upcast,
            is_weight=name in self._saved.weights,
            is_optional=is_optional,
            dynamic=tuple(dim for dim in dynamic if tensor.shape[dim] > 1),
        )
        return self._texts[name]
