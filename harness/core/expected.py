"""The expected values of one output, which are the verdict's only input from PyTorch."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Bound:
    """A tolerance on |error| that a case sets explicitly. It replaces the yardstick."""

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
    # Per element, the size of PyTorch's error when its roundings go differently.
    spread: Array | None = None
    exact: Array | None = None  # True where the program only moved data
    # Flat indices and an alternative correct value for each: duplicate writes, near ties.
    choice_indices: Array | None = None
    choice_values: Array | None = None
    # For each choice that stems from a sort or a top-k: its place, and the score that takes it.
    choice_ranks: Array | None = None
    after_tie: Array | None = None  # True where a near tie allows values that may not be listed
    before: Array | None = None  # the initial value of an input that is updated in place
    given: Array | None = None  # what the user expects, which is checked against the reference
    kind: str | None = None  # image or logits, which get extra metrics
    fused: bool = True  # correct code may round where PyTorch does not, e.g. inside a norm
    given_inf: bool = False  # the case supplies infinities itself, e.g. in a mask
    given_nan: bool = False
    trials: int = 0  # behind the spread. With none, the error of cancelling terms is estimated.
    allowance: str | None = None  # what lets correct code be furthest from PyTorch's result
    stand_in: bool = False  # there is no PyTorch program, so the yardstick is the rounded reference
