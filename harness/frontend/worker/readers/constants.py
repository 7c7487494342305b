"""Turns attributes into tensors: dense elements, resources, and parameters in archives."""

import math
import re
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from iree.compiler import ir
from torch import Tensor

from harness.core.mlir_text import STRING, unquoted
from harness.frontend.worker.readers.errors import Unreadable
from harness.frontend.worker.readers.types import dims_of, dtype_of

Archives = Sequence[tuple[str, str]]  # each one's scope and path

_PARAMETER = re.compile(rf"#\w+\.parameter\.named<(?:({STRING})::)?({STRING})(,.*)?> : (.+)")
_NAMED = re.compile(r"dense_resource<|#\w+\.parameter\.named<")
# It starts at a separator, or the search would begin again at each of a weight's digits.
_RESOURCE = re.compile(rf'[{{,]\s*+({STRING}|[\w$.-]++)\s*:\s*"0x')
_ALIGNMENT_DIGITS = 8  # a resource starts with its alignment


class Constants:
    """A module's tensors. Those made before the program runs become its weights."""

    def __init__(self, text: str, archives: Archives) -> None:
        self._text, self._archives = text, archives
        self._made: dict[ir.Attribute, Tensor] = {}

    def prepare(self, attribute: ir.Attribute) -> None:
        """Makes the attribute's tensor now, if it holds one. A failure waits for its use."""
        is_named = type(attribute) is ir.Attribute and _NAMED.match(str(attribute))
        if is_named or isinstance(attribute, ir.DenseElementsAttr | ir.DenseResourceElementsAttr):
            try:
                self._tensor(attribute)
            except Unreadable:
                return

    def value(self, attribute: ir.Attribute) -> Any:
        """Returns an int for an `index`, and otherwise a tensor, which must not be written to."""
        if isinstance(attribute, ir.BoolAttr):
            return torch.tensor(attribute.value)
        if isinstance(attribute, ir.IntegerAttr | ir.FloatAttr):
            if str(attribute.type) == "index":
                return attribute.value
            return torch.tensor(attribute.value, dtype=dtype_of(attribute.type))
        tensor = self._tensor(attribute)
        is_splat = isinstance(attribute, ir.DenseElementsAttr) and attribute.is_splat
        return tensor.expand(attribute.type.shape) if is_splat else tensor

    def _tensor(self, attribute: ir.Attribute) -> Tensor:
        if attribute not in self._made:
            self._made[attribute] = self._make(attribute)
        return self._made[attribute]

    def _make(self, attribute: ir.Attribute) -> Tensor:
        if isinstance(attribute, ir.DenseElementsAttr):
            return _dense(attribute)
        if resource := re.fullmatch(r"dense_resource<(.*?)> : (.+)", str(attribute)):
            name = resource[1]
            if (start := self._resources.get(name)) is None:
                raise Unreadable(f"the file does not hold the resource {name}")
            digits = self._text[start + _ALIGNMENT_DIGITS : self._text.index('"', start)]
            return _from_bytes(bytearray.fromhex(digits), resource[2])
        if (named := _PARAMETER.match(str(attribute))) and not named[3]:
            return self.parameter(unquoted(named[1] or '""'), unquoted(named[2]), named[4])
        raise Unreadable(f"the attribute {str(attribute)[:60]} is not a known kind of constant")

    def parameter(self, scope: str, name: str, mlir_type: ir.Type | str) -> Tensor:
        if (entry := self._parameters.get((scope, name))) is None:
            raise Unreadable(f"no archive holds the parameter '{name}'")
        if entry.is_splat:
            pattern = entry.splat_pattern
            return _from_bytes(bytearray(pattern) * (entry.length // len(pattern)), mlir_type)
        return _from_bytes(bytearray(entry.file_view), mlir_type)

    @cached_property
    def _resources(self) -> dict[str, int]:
        """Where each resource's digits start in the text. The bindings cannot read a resource."""
        start = self._text.find("{-#")
        found = _RESOURCE.finditer(self._text, start) if start >= 0 else ()
        return {each[1]: each.end() for each in found}

    @cached_property
    def _parameters(self) -> dict[tuple[str, str], Any]:
        from iree.runtime import ParameterIndex

        entries: dict[tuple[str, str], Any] = {}
        self._indices = [ParameterIndex() for _ in self._archives]  # they own their entries
        for index, (scope, path) in zip(self._indices, self._archives, strict=True):
            index.load(path)
            entries = {(scope, name): entry for name, entry in index.items()} | entries
        return entries


def _dense(attribute: ir.DenseElementsAttr) -> Tensor:
    """Returns the elements, or only one of a splat's."""
    dtype, shape = dtype_of(attribute.type.element_type), attribute.type.shape
    if attribute.is_splat and not dtype.is_complex:
        return torch.tensor(attribute.get_splat_value().value, dtype=dtype)
    if not math.prod(shape):
        return torch.empty(shape, dtype=dtype)
    try:
        return torch.from_numpy(np.array(memoryview(attribute))).view(dtype)
    except (TypeError, ValueError, BufferError):  # a type that Python's buffers lack
        pass
    if dtype.is_complex:
        raise Unreadable("complex constants are not read")
    if not dtype.is_floating_point:
        return torch.tensor([attribute[n] for n in range(len(attribute))], dtype=dtype).view(shape)
    printed = str(attribute).removeprefix("dense<").partition(">")[0]
    if printed.startswith('"0x'):
        return _from_bytes(bytearray.fromhex(printed[3:-1]), attribute.type)
    words = re.findall(r"[^][, ]+", printed)
    return torch.stack([_number(word, dtype) for word in words]).view(shape)


def _number(word: str, dtype: torch.dtype) -> Tensor:
    """Infinity and NaN are printed as their bits."""
    if not word.startswith("0x"):
        return torch.tensor(float(word), dtype=dtype)
    bits = bytearray(int(word, 16).to_bytes(dtype.itemsize, sys.byteorder))
    return torch.frombuffer(bits, dtype=dtype)[0]


def _from_bytes(data: bytearray, mlir_type: ir.Type | str) -> Tensor:
    dtype, shape = dtype_of(mlir_type), [size or 0 for size in dims_of(mlir_type) or ()]
    if len(data) != math.prod(shape) * dtype.itemsize:
        raise Unreadable(f"{len(data)} bytes are not a {mlir_type}")
    flat = torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)
    return flat.reshape(shape)
