"""What an instruction costs the emulator, in vector instructions of 32 lanes."""

import re

from harness.emulator.decoder.instruction import Instruction

_SCALAR_FORMS = ("scalar", "test", "jump", "bare", "barrier", "immediate", "branch", "mode")
_PRODUCTS_PER_UNIT = 64
_ACCESS = 4


def weight_of(instruction: Instruction, mnemonic: str, lanes: int) -> int:
    form = instruction.operation.form
    if form == "wait":
        return 0
    if form in _SCALAR_FORMS:
        return 1
    if shape := re.search(r"_([0-9]+)x([0-9]+)x([0-9]+)", mnemonic):
        return int(shape[1]) * int(shape[2]) * int(shape[3]) // _PRODUCTS_PER_UNIT
    is_access = form.startswith(("load", "store", "atomic"))
    return lanes // 32 * (_ACCESS if is_access else 2 if form == "packed" else 1)
