"""Reads the attributes of StableHLO's operations. IREE has no Python classes for them."""

import re

from iree.compiler import ir

from harness.frontend.worker.readers.interpreter import operations_in


def integers(op: ir.Operation, name: str) -> list[int]:
    """Returns an array or a tensor of integers or flags, which is empty if it is left out."""
    if name not in op.attributes:
        return []
    attribute = op.attributes[name]
    return [int(attribute[index]) for index in range(len(attribute))]


def dot_dimensions(op: ir.Operation, side: str, kind: str) -> list[int]:
    text = str(op.attributes["dot_dimension_numbers"])
    found = re.search(rf"{side}_{kind}_dimensions = \[(.*?)\]", text)
    return [int(n) for n in re.findall(r"\d+", found[1])] if found else []


def convolution_layouts(op: ir.Operation) -> list[list[int]]:
    """Returns the permutations to PyTorch's layouts, for the input, the kernel and the output."""
    layouts = re.findall(r"\[(.*?)\]", str(op.attributes["dimension_numbers"]))
    orders = []
    for layout, letters in zip(layouts, ("bf", "oi", "bf"), strict=True):
        own = layout.split(", ")
        orders.append([own.index(str(label)) for label in (*letters, *range(len(own) - 2))])
    return orders


def combiner(op: ir.Operation) -> str | None:
    """Returns the one operation that its region applies to two arguments, such as `add`.

    A region that only returns its second argument gives `second`.
    """
    block = op.regions[len(op.regions) - 1].blocks[0]
    *body, last = operations_in(block)
    arguments, returned = list(block.arguments), list(last.operands)
    if len(arguments) == 2 and not body:
        return "second" if returned == arguments[1:] else None
    if len(arguments) != 2 or len(body) != 1 or returned != list(body[0].results):
        return None
    is_plain = set(body[0].operands) == set(arguments)
    return str(body[0].name).removeprefix("stablehlo.") if is_plain else None
