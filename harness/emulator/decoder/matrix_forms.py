"""The operands and modifiers of matrix instructions."""

from harness.emulator.chips import Family
from harness.emulator.decoder.instruction import Context, Form, Instruction, Operation
from harness.emulator.decoder.syntax import Statement, Unknown
from harness.emulator.decoder.vector_forms import signs


def _matrix(statement: Statement, operation: Operation, context: Context) -> Instruction:
    type, size, *widths = operation.signature
    is_rdna4 = context.family is Family.RDNA4
    if is_rdna4 and context.lanes == 64:
        raise Unknown(f"{statement.mnemonic} in a wave of 64")
    d, a, b, c = statement.exactly(4)
    vector = context.operands.vector
    width = int(size) ** 2 // context.lanes // (2 if is_rdna4 and type == "F16" else 1)
    # As with masks, LLVM prints WMMA's accumulators for 32 lanes.
    printed = width * context.lanes // 32 if operation.form == "wmma" else width
    result = vector(d, printed)._replace(type=type, width=width)
    instruction = Instruction(operation, [result, *map(vector, (a, b), map(int, widths))])
    if operation.form == "smfmac":
        index_set = statement.number("abid")
        instruction.immediates = (0 if statement.number("cbsz") % 4 else index_set % 4, 0)
        instruction.operands.append(vector(c))
        return instruction
    if statement.mnemonic.endswith("_f8f6f4"):
        instruction.immediates = statement.number("cbsz"), statement.number("blgp")
        if not {*instruction.immediates} <= {0, 1}:
            raise Unknown("matrices of 6 or 4 bits")
    addend = context.operands.source(c, type, printed)
    if not addend.is_vector and not addend.is_constant:
        raise Unknown(f"the operand {c}")
    if type == "F16" and not is_rdna4 and statement.modifiers.get("op_sel") in (None, "[0,0,1]"):
        is_high = statement.bits("op_sel")[2]
        instruction.operands[0] = result.half(is_high)
        addend = addend.half(is_high and addend.is_vector)
    if type == "I32" and operation.form == "wmma":
        instruction.options = signs(statement)
    instruction.operands.append(addend._replace(width=width))
    return instruction


FORMS: dict[str, Form] = dict.fromkeys(("mfma", "smfmac", "wmma"), _matrix)
