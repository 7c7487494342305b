"""Changes to a parsed module."""

import contextlib
from collections.abc import Sequence

from iree.compiler import ir, passmanager

from harness.frontend.worker.readers.interpreter import operations_in


def run_pass(module: ir.Module, name: str) -> None:
    manager = passmanager.PassManager.parse(f"builtin.module({name})", module.context)
    with contextlib.suppress(ir.MLIRError):  # the module is then only larger or coarser
        manager.run(module.operation)


def return_from(function: ir.Operation, results: Sequence[ir.Value]) -> None:
    """Makes a function of one block return `results`, and gives it the type that it then has."""
    block, attributes = function.regions[0].blocks[0], function.attributes
    end = operations_in(block)[-1]
    with function.context, ir.Location.unknown():
        ir.Operation.create(end.name, operands=list(results), ip=ir.InsertionPoint(end))
        end.erase()
        arguments, returned = ([v.type for v in values] for values in (block.arguments, results))
        attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(arguments, returned))
    for name in ("res_attrs", "tied_operands", "iree.reflection"):  # they describe the old results
        if name in attributes:
            del attributes[name]
