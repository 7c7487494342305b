"""Looks inside one cell's compiled program, a dispatch at a time."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.given.signature import DTYPES
from harness.iree import compiler
from harness.iree.dispatches import (
    Dispatch,
    FlowModule,
    Value,
    failing_pass,
    nodes_named,
    tensor_operands,
)
from harness.pipeline.evaluator import Evaluator
from harness.system import processes
from harness.system.cache import key_of
from harness.values.bundle import Bundle, TensorType
from harness.values.cell import Cell
from harness.values.errors import CellError
from harness.values.expected import Array
from harness.values.graph import NUMBERED_FILE
from harness.values.status import Status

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
    """A dispatch's code as the code generator receives it."""

    name: str
    mlir: str
    nodes: frozenset[int]


class Dissection:
    def __init__(self, cell: Cell, evaluator: Evaluator) -> None:
        self._cell, self._evaluator = cell, evaluator
        self._prepared = evaluator.prepare(cell)
        self._bundle = evaluator.bundle(cell)
        file = self._bundle.program
        if not cell.case.is_mlir:
            graph = evaluator.builder.graph_directory(cell.case, cell.variant, cell.seed)
            file = graph / NUMBERED_FILE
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
        """What those values hold when the program runs."""
        return self._run(flow.observing(values, self._bundle.entry), self._bundle, values)

    def cut_out(self, flow: FlowModule, dispatch: Dispatch) -> CutOut:
        """The dispatch as a module of its own, with its real inputs and what it makes of them."""
        tensors, scalars = tensor_operands(dispatch), dispatch.scalars
        seen = self.observe(flow, [*tensors, *scalars])
        inputs = seen[: len(tensors)]
        numbers = {v.name: int(a[0]) for v, a in zip(scalars, seen[len(tensors) :], strict=True)}
        mlir = flow.standalone(dispatch, numbers, self._bundle.entry)
        types = tuple(TensorType(array.shape, array.dtype.name) for array in inputs)
        with tempfile.TemporaryDirectory(dir=self._evaluator.cache.scratch) as directory:
            own = replace(self._bundle, directory=Path(directory), inputs=types)
            for index, array in enumerate(inputs):
                types[index].save(own.input_path(index), array)
            return CutOut(mlir, inputs, self._run(mlir, own, dispatch.results))

    def executables(self) -> list[Executable]:
        """Empty if the compiler fails before it has formed them."""
        with self._scratch() as directory:
            dump = f"--iree-hal-dump-executable-sources-to={directory / 'sources'}"
            self._plainly(
                self.program,
                directory,
                dump,
                "--compile-to=executable-sources",
                "--mlir-print-debuginfo",
            )
            texts = {
                p.stem.removeprefix("module_"): p.read_text("utf-8")
                for p in directory.glob("sources/*")
            }
        in_order = sorted(texts, key=lambda name: (len(name), name))
        return [Executable(name, texts[name], nodes_named(texts[name])) for name in in_order]

    def failure_of(self, executable: Executable) -> CellError | None:
        return self._compile(executable.mlir, compiler.LONE_EXECUTABLE).failure

    def failing_pass(self, mlir: str, *flags: str) -> tuple[str, str] | None:
        """Its name, and the IR from just before it."""
        with self._scratch() as directory:
            return failing_pass(
                self._plainly(mlir, directory, *flags, *_SHOW_PASSES, *_SHOW_BRIEFLY)
            )

    def _compile(self, mlir: str, *flags: str) -> compiler.Compilation:
        evaluator, key = self._evaluator, key_of(mlir)

        def write(directory: Path) -> None:
            (directory / "program.mlir").write_text(mlir, "utf-8")

        program = evaluator.cache.entry("bundles", key, write) / "program.mlir"
        every = [*self._prepared.compiler_flags, *flags]
        return compiler.compile_program(
            program, key, every, self._prepared.toolchain, evaluator.cache, evaluator.settings
        )

    def _run(self, mlir: str, bundle: Bundle, values: Sequence[Value]) -> list[Array]:
        compiled = self._compile(mlir, FROM_FLOW)
        if compiled.failure:
            raise compiled.failure
        outputs = tuple(TensorType((), dtype_of(value) or "int64") for value in values)
        executed = self._evaluator.execute(
            self._cell, replace(bundle, outputs=outputs), compiled.module
        )
        if executed.failure:
            raise executed.failure
        return executed.outputs

    def _plainly(self, mlir: str, directory: Path, *flags: str) -> str:
        """The compiler's log, without the cache."""
        (directory / "program.mlir").write_text(mlir, "utf-8")
        command = [str(self._prepared.toolchain.compiler), str(directory / "program.mlir")]
        command += [*self._prepared.compiler_flags, *flags, "-o", str(directory / "output")]
        return processes.run(command, timeout=self._evaluator.settings.timeout).output

    @contextlib.contextmanager
    def _scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self._evaluator.cache.scratch) as directory:
            yield Path(directory)


def dtype_of(value: Value) -> str | None:
    """None for a value that cannot be written to a file."""
    return (
        DTYPES.get(value.element_type)
        if value.is_tensor and "#" not in value.type.partition("{")[0]
        else None
    )
