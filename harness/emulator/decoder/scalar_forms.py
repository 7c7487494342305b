"""The operands of scalar arithmetic and of control instructions."""

import re

from harness.emulator.decoder.instruction import (
    BRANCHES,
    JUMPS,
    LEAVES,
    VECTOR_QUEUE,
    Context,
    Form,
    Instruction,
    Operation,
)
from harness.emulator.decoder.syntax import Statement, Unknown, integer


def _scalar(statement: Statement, operation: Operation, context: Context) -> Instruction:
    if statement.mnemonic.startswith("s_fmac_"):
        statement.operands += statement.operands[:1]
    texts = statement.exactly(len(operation.signature))
    operands = list(map(context.operands.scalar, texts, operation.signature))
    if operation.form == "scalar":
        operands[0] = context.operands.register(texts[0], operation.signature[0])
    return Instruction(operation, operands, options=JUMPS * (operation.form == "jump"))


def _barrier(statement: Statement, operation: Operation, _: Context) -> Instruction:
    if integer(statement.exactly(1)[0]) % 0x10000 != 0xFFFF:
        raise Unknown("a barrier other than the workgroup's")
    return Instruction(operation)


def _cache(statement: Statement, operation: Operation, _: Context) -> Instruction:
    if not all(word.startswith("scope:") for word in statement.operands):
        raise Unknown(f"the operand {statement.operands[0]}")
    return Instruction(operation, queues=VECTOR_QUEUE)


def _bare(statement: Statement, operation: Operation, _: Context) -> Instruction:
    statement.exactly(0)
    return Instruction(operation, options=LEAVES * (statement.mnemonic == "s_endpgm"))


def _immediate(statement: Statement, operation: Operation, _: Context) -> Instruction:
    """Decodes a signed 16-bit immediate. A branch's counts dwords from the next instruction."""
    value = integer(statement.exactly(1)[0])
    immediates = (value + 0x8000) % 0x10000 - 0x8000, 0
    options = BRANCHES * (operation.form == "branch") | LEAVES * (statement.mnemonic == "s_branch")
    return Instruction(operation, [], immediates, options=options)


def _message(statement: Statement, operation: Operation, _: Context) -> Instruction:
    if statement.exactly(1) != ["sendmsg(MSG_DEALLOC_VGPRS)"]:
        raise Unknown(f"the message {statement.operands[0]}")
    return Instruction(operation)


def _mode(statement: Statement, operation: Operation, context: Context) -> Instruction:
    register, value = statement.exactly(2)
    found = re.fullmatch(r"hwreg\(HW_REG_(?:WAVE_)?MODE, ([12]?[0-9]), ([12]?[0-9])\)", register)
    if not found:
        raise Unknown(f"the register {register}")
    return Instruction(operation, [context.operands.scalar(value)], (int(found[1]), int(found[2])))


FORMS: dict[str, Form] = {
    **dict.fromkeys(("scalar", "test", "jump"), _scalar),
    "barrier": _barrier,
    "cache": _cache,
    "bare": _bare,
    **dict.fromkeys(("immediate", "branch"), _immediate),
    "message": _message,
    "mode": _mode,
}
