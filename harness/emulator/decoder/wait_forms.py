"""Turns each chip's waits into one: how many accesses may stay open in each queue."""

import re

from harness.emulator.decoder.instruction import WAITS, Context, Form, Instruction, Operation
from harness.emulator.decoder.syntax import Statement, Unknown, integer

_ANY_NUMBER = 255


def _counters(statement: Statement) -> dict[str, int]:
    operand = statement.exactly(1)[0]
    if statement.mnemonic != "s_waitcnt":
        # A wait for two counters has the first in its upper byte.
        names, value = statement.mnemonic.split("_")[2:], integer(operand)
        return dict(zip(names, divmod(value, 256) if len(names) == 2 else [value], strict=True))
    counters = {}
    for word in [operand, *statement.modifiers]:
        found = re.fullmatch(r"(vmcnt|expcnt|lgkmcnt)\(([0-9]+)\)", word)
        if not found or (word != operand and not statement.flag(word)):
            raise Unknown(f"the counter {word}")
        counters[found[1]] = int(found[2])
    return counters


def _wait(statement: Statement, operation: Operation, _: Context) -> Instruction:
    counters = _counters(statement)

    def still_open(*names: str) -> int:
        return min(counters.get(name, _ANY_NUMBER) % 256 for name in names)

    # Scalar loads finish in any order, so only a wait for all of them says which have.
    scalar = _ANY_NUMBER if still_open("lgkmcnt", "kmcnt") else 0
    packed = still_open("vmcnt", "loadcnt") | still_open("lgkmcnt", "dscnt") << 8 | scalar << 16
    return Instruction(operation, immediates=(packed, 0), options=WAITS)


FORMS: dict[str, Form] = {"wait": _wait}
