"""A fault in how a kernel orders its accesses, which need not show in one execution's numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.core.expected import Array

RACE, MISSING_WAIT = "race", "missing-wait"


@dataclass(frozen=True)
class Hazard:
    kind: str  # the result's `cause_kind`
    dispatch: str
    place: str
    first: str  # an instruction, with its address
    second: str
    is_between_stores: bool = False
    # For each output, the elements that some trial changed. None if one ended the program.
    changed: Sequence[Array] | None = None

    @property
    def cause(self) -> str:
        if self.kind == MISSING_WAIT:
            return (
                f"missing wait in {self.dispatch}: {self.second} uses {self.place}, "
                f"though {self.first} may not have finished with it"
            )
        verb = "writes another value there" if self.is_between_stores else "reads it"
        return (
            f"race in {self.dispatch}: {self.first} writes {self.place}, and in another wave "
            f"{self.second} {verb}; nothing orders them, and the order changes an output"
        )

    @property
    def signature(self) -> str:
        if self.kind == MISSING_WAIT:
            return "missing wait"
        return f"race of a write with {'another' if self.is_between_stores else 'a read'}"
