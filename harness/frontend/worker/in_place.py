"""Rewrites a function that returns its updates into the convention that iree-turbine exports.

An updated input becomes a `!torch.tensor` that is overwritten, and an updated buffer becomes a
mutable global. A second function returns those globals, so that they can be judged.
"""

from collections.abc import Collection

from iree.compiler import ir
from iree.compiler.dialects import func

from harness.core.export_options import RETURNED
from harness.frontend.worker import module_globals
from harness.frontend.worker.program import Program, Slot

READER = "state"


def overwritten(program: Program) -> list[Slot]:
    """Returns the slots that are updated in place. One whose shape changes must be returned."""
    is_returned = program.export_options.get("updates") == RETURNED
    return [slot for slot in program.updated if not (is_returned or slot.resized)]


def in_globals(program: Program) -> dict[str, Slot]:
    """Returns those of them that become globals, by name. A global has a fixed size."""
    slots = [s for s in overwritten(program) if not (s.is_input or s.dynamic) and s.stored.numel()]
    return {f"state_{index}": slot for index, slot in enumerate(slots)}


def rewrite(
    module: ir.Block, main: ir.Operation, program: Program, archived: Collection[str]
) -> None:
    block = main.regions[0].blocks[0]
    end = list(block.operations)[-1]
    names = {slot: name for name, slot in in_globals(program).items()}
    arguments = dict(zip(program.arguments, block.arguments, strict=True))
    places = {slot: n for n, slot in enumerate(program.updated, program.returned_count)}
    for slot in overwritten(program):
        argument, name = arguments[slot], names.get(slot)
        readers = [(use.owner, use.operand_number) for use in argument.uses]
        with ir.InsertionPoint.at_block_begin(block):
            if name:
                in_archive = name in archived
                module_globals.declare(
                    module, name, slot.stored, in_archive=in_archive, mutable=True
                )
                old = module_globals.load(name, slot.stored)
            else:
                old = ir.Operation.create(
                    "torch.copy.to_vtensor", [argument.type], [argument]
                ).result
                argument.set_type(ir.Type.parse(str(argument.type).replace("vtensor", "tensor", 1)))
        for reader, position in readers:
            reader.operands[position] = old
            if reader.operation.name == "torch.aten.clone":  # which kept the exported graph pure
                reader.result.replace_all_uses_with(old)
                reader.operation.erase()
        with ir.InsertionPoint(end):
            new = end.operands[places[slot]]
            if name:
                module_globals.store(name, slot.stored, new)
            else:
                ir.Operation.create("torch.overwrite.tensor.contents", [], [new, argument])

    gone = {places[slot] for slot in overwritten(program)}
    results = [value for place, value in enumerate(end.operands) if place not in gone]
    func.ReturnOp(results, ip=ir.InsertionPoint(end))
    end.operation.erase()
    for position in sorted(map(program.arguments.index, names), reverse=True):
        block.erase_argument(position)
    kind = ir.FunctionType.get([a.type for a in block.arguments], [r.type for r in results])
    main.attributes["function_type"] = ir.TypeAttr.get(kind)
    if names:
        types = [module_globals.value_type(slot.stored) for slot in names]
        reader = func.FuncOp(READER, ([], types), ip=ir.InsertionPoint(module))
        with ir.InsertionPoint(reader.add_entry_block()):
            func.ReturnOp([module_globals.load(name, slot.stored) for slot, name in names.items()])
