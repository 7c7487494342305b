"""The operands and modifiers of vector arithmetic."""

import re

from harness.emulator.decoder import lane_maps
from harness.emulator.decoder.instruction import (
    BOUND_CTRL,
    DIV_2,
    FETCH_INACTIVE,
    LDS_QUEUE,
    LOADS_DATA,
    MUL_2,
    MUL_4,
    SIGNED_A,
    SIGNED_B,
    Context,
    Form,
    Instruction,
    Operation,
)
from harness.emulator.decoder.names import table_name
from harness.emulator.decoder.operands import CLAMP, NEG, PARTS, PERMUTED, PRESERVE, SEXT, Operand
from harness.emulator.decoder.syntax import Statement, Unknown

_ACCUMULATES = re.compile(r"v_(dual_|pk_)?(fmac|dot2c|dot2acc|dot4c)_")
# On gfx9, every other 16-bit instruction zeroes the upper half of its destination.
_KEEPS_OTHER_HALF = re.compile(
    r"v_(fma|mad|min3|max3|med3|div_fixup|bitop3)_[fiub]16|v_(add|sub)_i16|v_cvt_pk_(fp|bf)8_"
)
_UNUSED_BITS = {"UNUSED_PAD": 0, "UNUSED_SEXT": SEXT, "UNUSED_PRESERVE": PRESERVE}
_SCALES = {("mul", "2"): MUL_2, ("mul", "4"): MUL_4, ("div", "2"): DIV_2}


def _with_implicit_operands(statement: Statement, operation: Operation) -> list[str]:
    if _ACCUMULATES.match(statement.mnemonic):
        statement.operands += statement.operands[:1]
    elif statement.mnemonic == "v_dual_cndmask_b32":
        statement.operands.append("vcc_lo")
    elif statement.mnemonic.startswith("v_cmpx") and len(statement.operands) == 2:
        statement.operands.insert(0, "exec_lo")
    elif statement.mnemonic.startswith("v_cmpx"):
        raise Unknown(f"{statement.mnemonic} with two destinations")
    return statement.exactly(len(operation.signature))


def _destination(text: str, type: str, context: Context) -> Operand:
    operand = context.operands.register(text, type)
    if not operand.is_vector and type != "MASK":
        raise Unknown(f"the destination {text}")
    return operand


def _vector(statement: Statement, operation: Operation, context: Context) -> Instruction:
    first = 2 if operation.form == "flagged" else 1
    texts = _with_implicit_operands(statement, operation)
    typed = list(zip(texts, operation.signature, strict=True))
    operands = [_destination(text, type, context) for text, type in typed[:first]]
    operands += [context.operands.source(text, type) for text, type in typed[first:]]
    instruction = Instruction(operation, operands)
    if statement.mnemonic.endswith("_sdwa"):
        _select_parts(statement, operands, first)
    else:
        _select_halves(statement, operands, first, context)
    if statement.mnemonic.endswith("_dpp"):
        _permute(statement, instruction, first, context)
    if statement.mnemonic.startswith("v_bitop3_"):
        instruction.immediates = statement.number("bitop3"), 0
    if statement.mnemonic.startswith(("v_cvt_f32_fp8", "v_cvt_f32_bf8")):
        _select_byte(statement, operands)
    _modify_output(statement, instruction, context)
    return instruction


def _select_parts(statement: Statement, operands: list[Operand], first: int) -> None:
    for name, place in (("dst_sel", 0), ("src0_sel", first), ("src1_sel", first + 1)):
        if place < len(operands) and statement.modifiers.get(name) in PARTS:
            operands[place] = operands[place]._replace(part=statement.modifiers.pop(name))
    if statement.modifiers.get("dst_unused") in _UNUSED_BITS:
        operands[0] = operands[0].with_flags(_UNUSED_BITS[statement.modifiers.pop("dst_unused")])


def _select_byte(statement: Statement, operands: list[Operand]) -> None:
    if statement.modifiers.get("byte_sel") in ("1", "2", "3"):
        operands[1] = operands[1]._replace(part=f"BYTE_{statement.number('byte_sel')}")


def _select_halves(
    statement: Statement, operands: list[Operand], first: int, context: Context
) -> None:
    # op_sel lists the sources, and last the destination.
    last = statement.modifiers.get("op_sel", "").count(",")
    for place, is_high in enumerate(statement.bits("op_sel")):
        is_destination = place == last and operands[0].is_narrow
        index = 0 if is_destination else first + place
        if is_high and index < len(operands) and operands[index].is_narrow:
            operands[index] = operands[index].half(is_high)
        elif is_high and (index >= len(operands) or operands[index].part != "WORD_1"):
            raise Unknown("op_sel on an operand that has no halves")
    result = operands[0]
    if result.is_narrow and (context.family.is_rdna or _KEEPS_OTHER_HALF.match(statement.mnemonic)):
        operands[0] = result.half(result.part == "WORD_1").with_flags(PRESERVE)
    if statement.mnemonic.startswith("v_fmac_f16"):
        operands[3] = operands[3]._replace(part=operands[0].part)


def _permute(statement: Statement, instruction: Instruction, first: int, context: Context) -> None:
    source = instruction.operands[first]
    if not source.is_vector or source.width != 1:
        raise Unknown("DPP on this operand")
    instruction.operands[first] = source.with_flags(PERMUTED)
    reads_zero = "dpp8" in statement.modifiers or statement.number("bound_ctrl")
    instruction.options |= BOUND_CTRL * bool(reads_zero)
    instruction.options |= FETCH_INACTIVE * bool(statement.number("fi"))
    instruction.lane_map = context.constants.place(lane_maps.dpp(statement))


def _modify_output(statement: Statement, instruction: Instruction, context: Context) -> None:
    result = instruction.operands[0]
    if result.type in ("F16", "F32"):
        instruction.operands[0] = result.with_flags(CLAMP * statement.flag("clamp"))
        for (name, factor), option in _SCALES.items():
            if statement.modifiers.get(name) == factor:
                del statement.modifiers[name]
                instruction.options |= option
    elif saturating := context.operations.get(f"{table_name(statement.mnemonic)}_clamp"):
        instruction.operation = saturating if statement.flag("clamp") else instruction.operation


def _packed(statement: Statement, operation: Operation, context: Context) -> Instruction:
    type = operation.signature[0]
    width = 1 if type.endswith("16") else 2

    def half(operand: Operand, is_high: int) -> Operand:
        if width == 1:
            return operand.half(is_high)
        is_zero = operand.register == context.operands.source("0").register
        if is_high and operand.is_constant and not is_zero:
            raise Unknown("the upper half of a constant")
        return operand._replace(register=operand.register + is_high, width=1)

    written, *read = _with_implicit_operands(statement, operation)
    result = context.operands.vector(written, width)._replace(type=type)
    result = result.with_flags(PRESERVE if width == 1 else 0)
    sources = [context.operands.source(text, type, width) for text in read]
    if type[0] == "F" and statement.flag("clamp"):
        result = result.with_flags(CLAMP)
    operands = []
    for is_high, choice, sign in ((0, "op_sel", "neg_lo"), (1, "op_sel_hi", "neg_hi")):
        negated = statement.bits(sign) if type[0] == "F" else [0] * 4
        chosen = zip(sources, statement.bits(choice, is_high), negated, strict=False)
        halves = [half(source, bit).with_flags(NEG * minus) for source, bit, minus in chosen]
        operands += [half(result, is_high), *halves, Operand()][:4]
    return Instruction(operation, operands)


def _mixed(statement: Statement, operation: Operation, context: Context) -> Instruction:
    written, *read = statement.exactly(4)
    result = _destination(written, operation.signature[0], context)
    if result.is_narrow:
        result = result.half("mixhi" in statement.mnemonic).with_flags(PRESERVE)
    operands = [result.with_flags(CLAMP * statement.flag("clamp"))]
    choices = zip(read, statement.bits("op_sel_hi"), statement.bits("op_sel"), strict=False)
    for text, is_half, is_high in choices:
        source = context.operands.source(text, "F16" if is_half else "F32")
        operands.append(source.half(is_high) if is_half else source)
    return Instruction(operation, operands)


def signs(statement: Statement) -> int:
    """Returns the signedness options, which integer products encode in neg_lo."""
    first, second, *others = statement.bits("neg_lo")
    if any(others):
        raise Unknown("neg_lo on an integer addend")
    return SIGNED_A * first | SIGNED_B * second


def _dot(statement: Statement, operation: Operation, context: Context) -> Instruction:
    written, *read = _with_implicit_operands(statement, operation)
    if statement.mnemonic.startswith(("v_dot2", "v_dual_dot2")) and "." in "".join(read[:2]):
        raise Unknown("an inline constant as a pair of halves")
    types = operation.signature
    sources = map(context.operands.source, read, types[1:])
    options = signs(statement) if operation.form == "signed_dot" else 0
    result = _destination(written, types[0], context)
    return Instruction(operation, [result, *sources], options=options)


def _swap(statement: Statement, operation: Operation, context: Context) -> Instruction:
    both = [_destination(text, operation.signature[0], context) for text in statement.exactly(2)]
    return Instruction(operation, [o.with_flags(PRESERVE * o.is_narrow) for o in both])


def _lanes(statement: Statement, operation: Operation, context: Context) -> Instruction:
    """Decodes a cross-lane instruction. Its signature marks operands vector (v) or scalar (s)."""
    vector, scalar = context.operands.vector, context.operands.scalar
    texts = zip(statement.exactly(len(operation.signature)), operation.signature, strict=True)
    operands = [vector(text) if kind == "v" else scalar(text) for text, kind in texts]
    instruction = Instruction(operation, operands)
    if statement.mnemonic.startswith("ds_"):
        instruction.queues = LDS_QUEUE | LOADS_DATA
    if operation.form == "permute":
        instruction.immediates = (statement.number("offset"), 0)
    elif operation.form == "swizzle":
        instruction.lane_map = context.constants.place(lane_maps.swizzle(statement))
    elif operation.form == "rows":
        fetches, bounds, *_ = statement.bits("op_sel")
        instruction.options = FETCH_INACTIVE * fetches | BOUND_CTRL * bounds
    return instruction


FORMS: dict[str, Form] = {
    **dict.fromkeys(("vector", "flagged"), _vector),
    "packed": _packed,
    "mixed": _mixed,
    **dict.fromkeys(("dot", "signed_dot"), _dot),
    "swap": _swap,
    **dict.fromkeys(("lanes", "permute", "swizzle", "rows"), _lanes),
}
