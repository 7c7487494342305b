"""A decoded instruction, and the context needed to decode one."""

import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from harness.emulator.chips import Family
from harness.emulator.decoder.operands import Constants, Operand, Operands
from harness.emulator.decoder.syntax import Statement

BOUND_CTRL, FETCH_INACTIVE, SIGNED_A, SIGNED_B, MUL_2, MUL_4, DIV_2 = (1 << n for n in range(7))
BRANCHES, JUMPS, LEAVES, WAITS = (1 << n for n in range(7, 11))
VECTOR_QUEUE, LDS_QUEUE, SCALAR_QUEUE, LOADS_DATA, LOADS_RETURNED, OVERTAKES = (
    1 << n for n in range(6)
)
_OPERAND_BYTES = 64


@dataclass(frozen=True)
class Operation:
    """An entry of the interpreter's tables."""

    number: int
    form: str
    signature: tuple[str, ...]


@dataclass(frozen=True)
class Context:
    operations: Mapping[str, Operation]
    constants: Constants
    operands: Operands
    lanes: int
    family: Family


@dataclass
class Instruction:
    operation: Operation
    operands: list[Operand] = field(default_factory=list)
    immediates: tuple[int, int] = (0, 0)
    lane_map: int = 0
    options: int = 0
    queues: int = 0
    weight: int = 1

    def packed_tail(self) -> bytes:
        """Packs the fields after the immediates, which do not depend on the address."""
        is_plain_allowed = not self.lane_map and not self.options & (MUL_2 | MUL_4 | DIV_2)
        operands = b"".join(o.packed(is_plain_allowed=is_plain_allowed) for o in self.operands)
        padded = operands.ljust(_OPERAND_BYTES, b"\0")
        return (
            struct.pack("<IIIB3x", self.lane_map, self.options, self.weight, self.queues) + padded
        )


Form = Callable[[Statement, Operation, Context], Instruction]
