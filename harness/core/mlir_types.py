"""Reads the type of a value from MLIR's text."""

import re
from dataclasses import dataclass

from harness.core.number_types import BY_MLIR

DYNAMIC_SIZE = 8  # taken for a dynamic size that nothing states
# Numbers that are not named as elements are: the element, and the builtin type when compiled.
_SCALARS = {
    "index": ("i64", "index"),
    "!torch.int": ("i64", "i64"),
    "!torch.float": ("f64", "f64"),
    "!torch.bool": ("i1", "i1"),
}


@dataclass(frozen=True)
class Slot:
    """The type of an argument or a result. None means dynamic or unknown."""

    text: str
    dims: tuple[int | None, ...] | None = None
    element: str | None = None  # as MLIR spells it
    scalar: str | None = None  # the builtin type of a number
    is_tensor: bool = True

    @property
    def is_mutable(self) -> bool:
        return self.text.startswith("!torch.tensor")

    @property
    def dtype(self) -> str | None:
        return BY_MLIR[self.element].name if self.element in BY_MLIR else None

    @property
    def can_be_a_file(self) -> bool:
        return self.element in BY_MLIR or (self.is_tensor and self.element is None)

    def __str__(self) -> str:
        if self.dims is None or self.element is None or self.scalar:
            return self.text
        return "x".join([*("?" if n is None else str(n) for n in self.dims), self.element])


def parse_type(text: str) -> Slot:
    def dims(sizes: str) -> tuple[int | None, ...] | None:
        if "*" in sizes:
            return None
        return tuple(None if n == "?" else int(n) for n in re.findall(r"\d+|\?", sizes))

    builtin = re.fullmatch(r"tensor<((?:(?:\d+|[?*])x)*)([^,]+)(?:,.*)?>", text)
    if found := builtin or re.fullmatch(r"!torch\.v?tensor<(\*|\[[\d?, ]*\]), ?([^,]+)>", text):
        return Slot(text, dims(found[1]), None if found[2] == "unk" else found[2])
    # The runtime has no numbers of a narrow floating type.
    if text in _SCALARS or (text in BY_MLIR and not BY_MLIR[text].is_narrow):
        return Slot(text, (), *_SCALARS.get(text, (text, text)), is_tensor=False)
    return Slot(text, is_tensor=text in ("!hal.buffer_view", "!torch.vtensor", "!torch.tensor"))
