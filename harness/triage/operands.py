"""Works out the operands of a quoted operation that are no tensors: its numbers and its lists."""

import re

from harness.core.mlir_types import Slot
from harness.iree.operations import VALUE, Operation

# torch-mlir names a constant after its value, and numbers those that repeat.
_NAMED = {
    "!torch.int": r"%int(-?\d{1,19})",
    "!torch.float": r"%float(-?\d+\.\d+e-?\d+)",
    "!torch.bool": r"%(true|false)",
}
_CONSTANT = r"""(?:torch\.constant\.\w+|arith\.constant) (?:"\w*"|[\w.+-]+)(?: : \w+)?"""
_TAKE_A_SHAPE = ("view", "reshape", "_unsafe_view", "expand", "broadcast_to")
_REDUCTIONS = ("sum", "mean", "amax", "amin", "var", "var_mean", "logsumexp")


class Unwritable(Exception):
    """The log does not show enough of an operation to make a program of it."""


class Values:
    """Collects the lines of MLIR that define operands."""

    def __init__(self, operation: Operation, before: str) -> None:
        self._operation, self._before = operation, before
        self.lines: dict[str, str] = {}
        self.assumptions: list[str] = []

    def define(self, name: str, slot: Slot, index: int | None = None) -> None:
        if name not in self.lines:
            self.lines[name] = f"{name} = {self._definition(name, slot.text, index)}"

    def _stated(self, name: str, form: str) -> re.Match[str] | None:
        found = re.finditer(rf"{re.escape(name)} = ({form})", self._before)
        return next(reversed(list(found)), None)

    def _definition(self, name: str, kind: str, index: int | None) -> str:
        if kind == "!torch.none":
            return "torch.constant.none"
        if stated := self._stated(name, _CONSTANT):
            return stated[1]
        if kind in _NAMED and (named := re.fullmatch(rf"{_NAMED[kind]}(_\d+)?", name)):
            return f"torch.constant.{kind.removeprefix('!torch.')} {named[1]}"
        if kind == "!torch.list<int>" and index is not None:
            items = self._items(name, index)
            types = ", ".join(["!torch.int"] * len(items))
            return f"torch.prim.ListConstruct {', '.join(items)} : ({types}) -> {kind}"
        if re.fullmatch(r"b?f\d+", kind):
            self.assumptions.append(f"{name} is 1.0")
            return f"arith.constant 1.0 : {kind}"
        raise Unwritable(f"the log does not give the value of {name}")

    def _items(self, name: str, index: int) -> list[str]:
        if stated := self._stated(name, rf"torch\.prim\.ListConstruct((?:,? {VALUE})*+) +:"):
            items = re.findall(VALUE, stated[2])
        elif found := _from_shapes(self._operation, index):
            meaning, numbers = found
            self.assumptions.append(f"its {meaning} is {numbers}")
            items = [f"%int{number}" for number in numbers]
        else:
            raise Unwritable(f"the log does not give the value of {name}")
        for item in items:
            self.define(item, Slot("!torch.int"))
        return items


def _from_shapes(operation: Operation, index: int) -> tuple[str, list[int]] | None:
    """Returns what the list at `index` means, and values that give the result its shape."""
    slots = [*operation.operands[:1], *operation.results[:1]]
    shapes = [[n for n in slot.dims or () if n is not None] for slot in slots]
    if [len(shape) for shape in shapes] != [len(slot.dims or "?") for slot in slots[:2]]:
        return None
    source, result = shapes[0], shapes[-1]
    name = operation.name.removeprefix("torch.aten.").partition(".")[0]
    if re.fullmatch(r"convolution|conv[123]d", name) and len(operation.operands) > 1:
        return _of_a_conv(source, operation.operands[1].dims or (), result).get(index)
    if index != 1:
        return None
    if name in _TAKE_A_SHAPE:
        return "shape", result
    if name.endswith(("layer_norm", "rms_norm")):
        return "normalised shape", source[-1:]
    if name == "permute" and sorted(source) == sorted(set(result)):
        return "permutation", [source.index(size) for size in result]
    if name in _REDUCTIONS and len(source) == len(result):
        return "list of axes", [axis for axis, size in enumerate(source) if size != result[axis]]
    return None


def _of_a_conv(
    image: list[int], weight: tuple[int | None, ...], result: list[int]
) -> dict[int, tuple[str, list[int]]]:
    strides, pads = [], []
    for size, kernel, out in zip(image[2:], weight[2:], result[2:], strict=False):
        k = kernel or 1
        options = [(s, p) for s in (1, 2, 3, 4, k) for p in (k // 2, 0, 1)]
        if not (fit := [(s, p) for s, p in options if (size + 2 * p - k) // s + 1 == out]):
            return {}
        strides.append(fit[0][0])
        pads.append(fit[0][1])
    ones, zeros = [1] * len(pads), [0] * len(pads)
    return {
        3: ("stride", strides),
        4: ("padding", pads),
        5: ("dilation", ones),
        7: ("output padding", zeros),
    }
