"""Compiles and runs the individual dispatches of a cell's program."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.core.bundle import Bundle, TensorType
from harness.core.cell import Cell
from harness.core.errors import CellError
from harness.core.expected import Array
from harness.core.graph import NUMBERED_FILE
from harness.core.mlir_text import with_resources
from harness.core.number_types import BY_MLIR
from harness.core.status import Status
from harness.importers.file_parts import graph_of
from harness.iree import compiler
from harness.iree.dispatches import (
    Dispatch,
    FlowModule,
    Value,
    failing_pass,
    node_indices_in,
    tensor_operands,
)
from harness.pipeline.evaluator import Evaluator

FROM_FLOW = "--compile-from=flow"
_SHOW_PASSES = ("--mlir-print-ir-before-all", "--mlir-print-ir-after-failure")
_SHOW_BRIEFLY = ("--mlir-elide-resource-strings-if-larger=64", "--mlir-disable-threading")


@dataclass(frozen=True)
class CutOut:
    mlir: str
    inputs: list[Array]
    outputs: list[Array]


@dataclass(frozen=True)
class Executable:
    """A dispatch's IR as the code generator receives it."""

    name: str
    mlir: str
    nodes: frozenset[int]


class DispatchInspector:
    def __init__(self, cell: Cell, evaluator: Evaluator, *, numbered: bool = False) -> None:
        """With `numbered`, even a file's operations have their nodes' numbers as locations."""
        self._cell, self._evaluator = cell, evaluator
        self._prepared = evaluator.prepare(cell)
        self._bundle = evaluator.bundle(cell).for_first_call()
        file = self._bundle.program
        if cell.case.has_graph or numbered:
            file = graph_of(cell, evaluator.builder) / NUMBERED_FILE
        self.program = file.read_text("utf-8")

    def flow(self) -> FlowModule:
        compiled = self._compile(self.program, "--compile-to=flow", "--mlir-print-debuginfo")
        if compiled.failure:
            raise compiled.failure
        try:
            return FlowModule(compiled.module.read_text("utf-8"), self._bundle.entry)
        except (ValueError, KeyError) as error:
            raise CellError(Status.UNSUPPORTED, f"cannot read this release's IR: {error}") from None

    def observe(self, flow: FlowModule, values: Sequence[Value]) -> list[Array]:
        """Runs the program and returns the contents of `values`."""
        return self._run(flow.observing(values, self._bundle.entry), self._bundle, values)

    def cut_out(self, flow: FlowModule, dispatch: Dispatch) -> CutOut:
        """Extracts a dispatch as a standalone module and runs it on its real inputs."""
        tensors, scalars = tensor_operands(dispatch), dispatch.scalars
        seen = self.observe(flow, [*tensors, *scalars])
        inputs = seen[: len(tensors)]
        numbers = {v.name: int(a[0]) for v, a in zip(scalars, seen[len(tensors) :], strict=True)}
        mlir = flow.standalone(dispatch, numbers, self._bundle.entry)
        types = tuple(map(TensorType.of, inputs))
        with self._scratch() as directory:
            own = replace(self._bundle, directory=directory, inputs=types, input_stems=())
            for index, array in enumerate(inputs):
                types[index].save(own.input_path(index), array)
            return CutOut(mlir, inputs, self._run(mlir, own, dispatch.results))

    def executables(self) -> list[Executable]:
        """Returns the program's executables, or none if the compiler fails before forming them."""
        with self._scratch() as directory:
            dump = f"--iree-hal-dump-executable-sources-to={directory / 'sources'}"
            flags = dump, "--compile-to=executable-sources", "--mlir-print-debuginfo"
            self._compile_uncached(self.program, directory, *flags)
            files = directory.glob("sources/*")
            texts = {p.stem.removeprefix("module_"): p.read_text("utf-8") for p in files}
            if any("dense_resource<" in text for text in texts.values()):
                whole = (directory / "output").read_text("utf-8")  # a dump lacks their data
                texts = {name: with_resources(text, whole) for name, text in texts.items()}
        in_order = sorted(texts, key=lambda name: (len(name), name))
        return [Executable(name, texts[name], node_indices_in(texts[name])) for name in in_order]

    def failure_of(self, executable: Executable) -> CellError | None:
        return self._compile(executable.mlir, compiler.HAL_EXECUTABLE_MODE).failure

    def failing_pass(self, mlir: str, *flags: str) -> tuple[str, str] | None:
        """Returns the name of the pass that fails and the IR just before it."""
        with self._scratch() as directory:
            log = self._compile_uncached(mlir, directory, *flags, *_SHOW_PASSES, *_SHOW_BRIEFLY)
        return failing_pass(log)

    def _compile(self, mlir: str, *flags: str) -> compiler.Compilation:
        evaluator, every = self._evaluator, [*self._prepared.compiler_flags, *flags]
        toolchain = self._prepared.toolchain
        return compiler.compile_text(mlir, every, toolchain, evaluator.cache, evaluator.settings)

    def _run(self, mlir: str, bundle: Bundle, values: Sequence[Value]) -> list[Array]:
        compiled = self._compile(mlir, FROM_FLOW)
        if compiled.failure:
            raise compiled.failure
        outputs = tuple(TensorType((), dtype_of(value) or "int64") for value in values)
        executed = self._evaluator.steps.execute(
            self._cell, replace(bundle, outputs=outputs), compiled.module
        )
        if executed.failure:
            raise executed.failure
        return executed.outputs

    def _compile_uncached(self, mlir: str, directory: Path, *flags: str) -> str:
        """Runs the compiler without the cache and returns its log."""
        (directory / "program.mlir").write_text(mlir, "utf-8")
        arguments = [str(directory / "program.mlir"), *self._prepared.compiler_flags, *flags]
        arguments += ["-o", str(directory / "output")]
        return self._prepared.toolchain.compile(arguments, self._evaluator.settings.timeout).output

    @contextlib.contextmanager
    def _scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self._evaluator.cache.scratch) as directory:
            yield Path(directory)


def dtype_of(value: Value) -> str | None:
    """Returns the value's dtype name, or None if the value cannot be written to a file."""
    is_plain = value.is_tensor and "#" not in value.type.partition("{")[0]
    return BY_MLIR[value.element_type].name if is_plain and value.element_type in BY_MLIR else None
