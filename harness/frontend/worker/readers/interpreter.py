"""Walks the functions of an MLIR module, and has a handler evaluate each operation in PyTorch.

A tensor is a `torch.Tensor`, and an `index` is an int. Any other builtin scalar is a tensor with no
dimensions. A handler that does not cover the form that it is given raises `Unreadable`.
"""

import contextlib
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from iree.compiler import ir
from torch import Tensor

from harness.frontend.worker.contexts import new_context
from harness.frontend.worker.readers.constants import Archives, Constants
from harness.frontend.worker.readers.errors import Unreadable, unreadable_at
from harness.frontend.worker.readers.types import dims_of
from harness.frontend.worker.user_code import override_origin

Handler = Callable[[ir.Operation, list[Any], "Frame"], list[Any]]

MAX_DEPTH = 100  # of calls and regions together
MAX_ELEMENTS = 2**30  # of one tensor


@dataclass(frozen=True)
class Jump:
    """The one value that the handler of a branch returns."""

    block: ir.Block
    arguments: Sequence[Any]


@dataclass
class _Step:
    """What is known about an operation before it runs."""

    op: ir.Operation
    name: str
    line: int | None
    operands: list[ir.Value]
    results: list[ir.Value]
    dims: list[tuple[int | None, ...] | None]
    last_uses: list[ir.Value] = field(default_factory=list)


class Interpreter:
    """A parsed module. `handlers` is keyed by an operation's name, or a dotted prefix of it."""

    def __init__(
        self, text: str, file: str, handlers: Mapping[str, Handler], archives: Archives = ()
    ) -> None:
        self.module = parse(text)
        self.file, self.handlers, self.constants = file, handlers, Constants(text, archives)
        self.outer = operations_in(self.module.body)
        named = (op for op in self.outer if "sym_name" in op.attributes)
        self.symbols = {op.attributes["sym_name"].value: op for op in named}
        self._steps: dict[ir.Block, list[_Step]] = {}
        for op in nested_in(self.module.operation):
            for index in range(len(op.attributes)):
                self.constants.prepare(op.attributes[op.attributes[index].name])

    @contextlib.contextmanager
    def loaded(self) -> Iterator["Frame"]:
        """Gives a frame to make calls from, in which the globals have their initial values."""
        frame = Frame(self, {})
        with self.module.context:
            for op in self.outer:
                if op.name == "util.initializer":
                    frame.run(op.regions[0], [])
            yield frame

    def call(self, name: str, arguments: Sequence[Any]) -> list[Any]:
        with self.loaded() as frame:
            return frame.call(name, arguments)

    def function(self, name: str) -> ir.Operation:
        found = self.symbols.get(name)
        if found is None or not len(found.regions) or not len(found.regions[0].blocks):
            raise Unreadable(f"the file does not define the function @{name}")
        return found

    def handler_for(self, name: str) -> Handler | None:
        while name and name not in self.handlers:
            name = name.rpartition(".")[0]
        return self.handlers.get(name)

    def steps_of(self, block: ir.Block) -> list[_Step]:
        if block not in self._steps:
            steps = self._steps[block] = [_step(op) for op in operations_in(block)]
            if len(block.region.blocks) == 1:  # otherwise another block may use its values
                _note_last_uses(steps)
        return self._steps[block]


@dataclass
class Frame:
    """The values that the operations of one region can see."""

    interpreter: Interpreter
    globals: dict[str, Any]  # those that were stored to, by name
    parent: "Frame | None" = None
    depth: int = 0
    values: dict[ir.Value, Any] = field(default_factory=dict)

    def value(self, value: ir.Value) -> Any:
        """Returns a value of this region or an enclosing one. It is dropped after its last use."""
        frame: Frame | None = self
        while frame:
            if value in frame.values:
                return frame.values[value]
            frame = frame.parent
        raise Unreadable("it uses a value that has not been computed")

    def constant(self, attribute: ir.Attribute) -> Any:
        return self.interpreter.constants.value(attribute)

    def call(self, name: str, arguments: Sequence[Any]) -> list[Any]:
        caller = Frame(self.interpreter, self.globals, None, self.depth)
        return caller.run(self.interpreter.function(name).regions[0], arguments)

    def run(self, region: ir.Region, arguments: Sequence[Any]) -> list[Any]:
        """Evaluates a region, and returns its terminator's operands.

        A terminator with a handler under its own name gives what that handler returns instead.
        """
        if self.depth >= MAX_DEPTH:
            raise Unreadable(f"calls and regions are nested more than {MAX_DEPTH} deep")
        inner = Frame(self.interpreter, self.globals, self, self.depth + 1)
        results: list[Any] = [Jump(region.blocks[0], arguments)]
        while results and isinstance(jump := results[0], Jump):
            inner.values.update(zip(jump.block.arguments, jump.arguments, strict=True))
            *body, last = self.interpreter.steps_of(jump.block)
            for step in body:
                inner.values.update(zip(step.results, inner._evaluate(step), strict=True))
                for value in step.last_uses:
                    del inner.values[value]
            results = inner._evaluate(last, is_terminator=True)
        return results

    def compute(
        self, block: ir.Block, given: Mapping[ir.Value, Any], wanted: Sequence[ir.Value]
    ) -> list[Any]:
        """Evaluates only those operations of a block that lead from `given` to `wanted`."""
        inner = Frame(self.interpreter, self.globals, self, self.depth + 1, dict(given))
        needed, steps = set(wanted), []
        for step in reversed(self.interpreter.steps_of(block)):
            if any(result in needed and result not in given for result in step.results):
                steps.append(step)
                needed.update(value for op in nested_in(step.op) for value in op.operands)
        for step in reversed(steps):
            inner.values.update(zip(step.results, inner._evaluate(step), strict=True))
            for value in set(step.last_uses).difference(wanted):
                inner.values.pop(value, None)
        return [inner.value(value) for value in wanted]

    def _evaluate(self, step: _Step, *, is_terminator: bool = False) -> list[Any]:
        op, interpreter = step.op, self.interpreter
        with unreadable_at(step.name, step.line):
            operands = [self.value(value) for value in step.operands]
            only_yields = is_terminator and not len(op.successors) and not len(op.regions)
            if only_yields and step.name not in interpreter.handlers:
                return operands
            if (handler := interpreter.handler_for(step.name)) is None:
                raise Unreadable("the harness has no reader for this operation")
            with override_origin([(interpreter.file, step.line or 1)], ""):
                results = handler(op, operands, self)
            if not is_terminator:
                _check(step, results)
            return results


def parse(text: str) -> ir.Module:
    try:
        return ir.Module.parse(text, new_context())
    except ir.MLIRError as error:
        reason = " ".join(str(error).split())[:200]
        raise Unreadable(f"the installed IREE does not parse it: {reason}") from None


def operations_in(block: ir.Block) -> list[ir.Operation]:
    return [view.operation for view in block.operations]


def nested_in(op: ir.Operation) -> Iterator[ir.Operation]:
    """Yields the operation, and all those inside it."""
    yield op
    for region in op.regions:
        for block in region.blocks:
            for inner in operations_in(block):
                yield from nested_in(inner)


def name_of(op: ir.Operation) -> str:
    """Returns the operation's name. A `torch.operator` has the one it stands for: `onnx.Add`."""
    return str(op.attributes["name"].value if op.name == "torch.operator" else op.name)


def line_of(op: ir.Operation) -> int | None:
    found = re.search(r'":([1-9]\d*):\d+', str(op.location))
    return int(found[1]) if found else None


def _step(op: ir.Operation) -> _Step:
    results = list(op.results)
    dims = [dims_of(result.type) for result in results]
    if name_of(op).startswith("onnx."):  # the importer writes an unknown shape as a scalar's
        dims = [own or None for own in dims]
    if any(math.prod(size or 1 for size in own or ()) > MAX_ELEMENTS for own in dims):
        reason = f"its result is over the limit of {MAX_ELEMENTS:,} elements"
        raise Unreadable(reason, name_of(op), line_of(op))
    return _Step(op, name_of(op), line_of(op), list(op.operands), results, dims)


def _note_last_uses(steps: list[_Step]) -> None:
    """Lets a run drop what is no longer needed: a model's activations do not all fit in memory."""
    last: dict[ir.Value, _Step] = {}
    for step in steps:
        used = (value for op in nested_in(step.op) for value in op.operands)
        last |= {value: step for value in used if value in last}
        last |= dict.fromkeys(step.results, step)
    for value, step in last.items():
        step.last_uses.append(value)


def _check(step: _Step, results: list[Any]) -> None:
    """Refuses results that contradict the file's types, since then the operation was misread."""
    if len(results) != len(step.results):
        raise Unreadable(f"it has {len(step.results)} results, but reading it gave {len(results)}")
    for value, dims, declared in zip(results, step.dims, step.results, strict=True):
        if dims is not None and isinstance(value, Tensor):
            sizes = zip(dims, value.shape, strict=False)
            if len(dims) != value.dim() or any(n is not None and n != own for n, own in sizes):
                shape = list(value.shape)
                raise Unreadable(f"it is declared {declared.type}, but reading it gave {shape}")
