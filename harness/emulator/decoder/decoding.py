"""Decodes one line of disassembly into interpreter instructions."""

from harness.emulator.decoder import (
    matrix_forms,
    memory_forms,
    scalar_forms,
    vector_forms,
    wait_forms,
)
from harness.emulator.decoder.costs import weight_of
from harness.emulator.decoder.instruction import Context, Instruction
from harness.emulator.decoder.names import table_name
from harness.emulator.decoder.operands import SPARE_REGISTER
from harness.emulator.decoder.syntax import Unknown, parse

_FORMS = scalar_forms.FORMS | vector_forms.FORMS | memory_forms.FORMS
_FORMS |= matrix_forms.FORMS | wait_forms.FORMS


def decode(text: str, context: Context) -> list[Instruction]:
    """Decodes one line. Raises Unknown for any unrecognised mnemonic, operand or modifier."""
    first, is_dual, second = text.partition(" :: ")
    if is_dual:
        return _dual_issue(_single(first, context), _single(second, context), context)
    operation = context.operations.get(text.partition(" ")[0])
    return [] if operation and operation.form == "hint" else [_single(text, context)]


def _single(text: str, context: Context) -> Instruction:
    mnemonic = text.partition(" ")[0]
    name = table_name(mnemonic)
    if name.startswith("buffer_load_") and "lds" in text.split():
        name = name.replace("_load_", "_load_lds_")
    # Where a family gives a mnemonic other operands, its table entry ends in the family's name.
    own = context.operations.get(f"{name}_{context.family.name.lower()}")
    operation = own or context.operations.get(name)
    if not operation or operation.form not in _FORMS:
        raise Unknown(f"the instruction {mnemonic}")
    statement = parse(text)
    instruction = _FORMS[operation.form](statement, operation, context)
    for name, value in statement.modifiers.items():
        raise Unknown(f"the modifier {name}{':' * bool(value)}{value} of {mnemonic}")
    instruction.weight = weight_of(instruction, mnemonic, context.lanes)
    return instruction


def _dual_issue(first: Instruction, second: Instruction, context: Context) -> list[Instruction]:
    """Orders a dual-issue (VOPD) pair so that both halves read before either writes."""
    if not first.operands:
        raise Unknown("this dual instruction")
    result = first.operands[0]
    if not any(o.is_vector and o.register == result.register for o in second.operands[1:]):
        return [first, second]
    spare = first.operands[0] = result._replace(register=SPARE_REGISTER)
    move = [operand._replace(type="B32") for operand in (result, spare)]
    return [first, second, Instruction(context.operations["v_mov_b32"], move)]
