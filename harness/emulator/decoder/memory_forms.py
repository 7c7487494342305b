"""The operands and modifiers of loads, stores and atomics, put in the order of program.h."""

from harness.emulator.chips import Family
from harness.emulator.decoder.instruction import (
    LDS_QUEUE,
    LOADS_DATA,
    LOADS_RETURNED,
    OVERTAKES,
    SCALAR_QUEUE,
    VECTOR_QUEUE,
    Context,
    Form,
    Instruction,
    Operation,
)
from harness.emulator.decoder.operands import PRESERVE, Operand
from harness.emulator.decoder.syntax import Statement, Unknown, integer

_OFF = Operand()
_ADDRESS_OPERANDS = {"buffer": 3, "global": 2, "scratch": 2, "flat": 1, "ds": 1}
# Ignored, because the emulator has no caches.
_CACHE_POLICIES = ("glc", "slc", "dlc", "sc0", "sc1", "nt")


def _drop_cache_policy(statement: Statement) -> None:
    statement.flag(*_CACHE_POLICIES)
    statement.modifiers.pop("th", None)
    statement.modifiers.pop("scope", None)


def _queues(space: str, context: Context, *, has_result: bool) -> int:
    """RDNA counts stores apart from loads, and no register ever waits for one."""
    is_counted = space != "ds" and (has_result or not context.family.is_rdna)
    overtakes = is_counted and context.family is Family.RDNA4
    return VECTOR_QUEUE * is_counted | OVERTAKES * overtakes | LDS_QUEUE * (space in ("ds", "flat"))


def _address(texts: list[str], space: str, statement: Statement, context: Context) -> list[Operand]:
    """Returns the per-lane address, base and scalar offset operands."""
    vector, scalar = context.operands.vector, context.operands.scalar
    if space == "buffer":
        own = vector(texts[0]) if statement.flag("offen") else _OFF
        return [own, scalar(texts[1], width=4), scalar(texts[2])]
    if space == "scratch":
        own = _OFF if texts[0] == "off" else vector(texts[0])
        return [own, _OFF if texts[1] == "off" else scalar(texts[1]), _OFF]
    if space == "global" and texts[1] != "off":
        return [vector(texts[0]), scalar(texts[1], "U64"), _OFF]
    return [vector(texts[0], 1 if space == "ds" else 2), _OFF, _OFF]


def _access(statement: Statement, operation: Operation, context: Context) -> Instruction:
    space, width = operation.signature
    returns = operation.form == "atomic" and (
        statement.flag("glc", "sc0")
        or "_rtn_" in statement.mnemonic
        or statement.modifiers.get("th", "").endswith("_RETURN")
    )
    _drop_cache_policy(statement)
    # A buffer's atomic returns into its data; the others name a register first.
    names_result = returns and space != "buffer"
    texts = list(statement.exactly(1 + _ADDRESS_OPERANDS[space] + names_result))
    result = context.operands.vector(texts.pop(0)) if names_result else _OFF
    is_first = operation.form == "load" or space == "buffer"
    data = context.operands.vector(texts.pop(0 if is_first else 1), int(width))
    if returns and not names_result:
        result = data._replace(width=1)
    if "_d16" in statement.mnemonic:
        # With error correction, as gfx942 always has, a load zeroes the other half.
        keeps = operation.form == "load" and context.family.is_rdna
        data = data.half("_d16_hi" in statement.mnemonic).with_flags(PRESERVE * keeps)
    elif data.part != "DWORD":
        raise Unknown(f"half a register in {statement.mnemonic}")
    operands = [data, *_address(texts, space, statement, context), result]
    loads = LOADS_DATA * (operation.form == "load") | LOADS_RETURNED * returns
    queues = loads | _queues(space, context, has_result=bool(loads))
    return Instruction(operation, operands, (statement.number("offset"), 0), queues=queues)


def _load_into_lds(statement: Statement, operation: Operation, context: Context) -> Instruction:
    (space,) = operation.signature
    statement.flag("lds")
    _drop_cache_policy(statement)
    address = _address(statement.exactly(_ADDRESS_OPERANDS[space]), space, statement, context)
    offsets = statement.number("offset"), 0
    return Instruction(operation, [_OFF, *address], offsets, queues=VECTOR_QUEUE)


def _pair(statement: Statement, operation: Operation, context: Context) -> Instruction:
    vector, width = context.operands.vector, int(operation.signature[0])
    if operation.form == "load_pair":
        data, address = statement.exactly(2)
        operands = [vector(data, 2 * width), vector(address)]
    else:
        address, first, second = statement.exactly(3)
        operands = [vector(first, width), vector(address), _OFF, _OFF, _OFF, vector(second, width)]
    offsets = statement.number("offset0"), statement.number("offset1")
    queues = LDS_QUEUE | LOADS_DATA * (operation.form == "load_pair")
    return Instruction(operation, operands, offsets, queues=queues)


def _scalar_load(statement: Statement, operation: Operation, context: Context) -> Instruction:
    data, base, offset = statement.exactly(3)
    _drop_cache_policy(statement)
    is_number = offset.lstrip("-")[:1].isdigit()
    operands = [
        context.operands.register(data, width=int(operation.signature[0])),
        _OFF,
        context.operands.scalar(base, "U64"),
        context.operands.scalar("0" if is_number else offset),
    ]
    if operands[0].is_vector:
        raise Unknown(f"the destination {data}")
    immediate = integer(offset) if is_number else statement.number("offset")
    return Instruction(
        operation, operands, (immediate, 0), queues=SCALAR_QUEUE | LOADS_DATA | OVERTAKES
    )


FORMS: dict[str, Form] = {
    **dict.fromkeys(("load", "store", "atomic"), _access),
    **dict.fromkeys(("load_pair", "store_pair"), _pair),
    "load_lds": _load_into_lds,
    "scalar_load": _scalar_load,
}
