"""Reads the type of a value from MLIR's text."""

import re
from dataclasses import dataclass

from harness.core.number_types import BY_MLIR


@dataclass(frozen=True)
class Slot:
    """The type of an argument or a result. None means dynamic or unknown."""

    text: str
    dims: tuple[int | None, ...] | None = None
    element: str | None = None  # as MLIR spells it
    is_tensor: bool = True

    @property
    def dtype(self) -> str | None:
        return BY_MLIR[self.element].name if self.element in BY_MLIR else None

    @property
    def can_be_a_file(self) -> bool:
        return self.is_tensor and (self.element is None or self.element in BY_MLIR)

    def __str__(self) -> str:
        if self.dims is None or self.element is None:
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
    return Slot(text, is_tensor=text in ("!hal.buffer_view", "!torch.vtensor", "!torch.tensor"))
