"""What PyTorch says about one output: all that the verdict needs to know."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Bound:
    """A case's own limit on |error|, which replaces the yardstick."""

    atol: float
    rtol: float
    reason: str

    def __str__(self) -> str:
        return f"atol={self.atol:g}, rtol={self.rtol:g}: {self.reason}"


@dataclass(frozen=True)
class Expected:
    name: str
    reference: Array  # float64, or the output's own type where that is not floating
    yardstick: Array  # PyTorch's own result, in the output's type
    # For each element, the size that PyTorch's error takes when its roundings fall otherwise.
    spread: Array | None = None
    exact: Array | None = None  # True where the program only moved data
    # Flat indices, each with one more value that is right there: duplicate writes, near ties.
    choice_indices: Array | None = None
    choice_values: Array | None = None
    before: Array | None = None  # what an updated input held at the start
    kind: str | None = None  # image or logits, for figures of their own
    fused: bool = True  # sound code may round where PyTorch does not, as inside a norm
    given_inf: bool = False  # the case itself supplies infinities, as a mask does
    given_nan: bool = False
    stand_in: bool = False  # there is no PyTorch program, so the yardstick is the rounded reference
