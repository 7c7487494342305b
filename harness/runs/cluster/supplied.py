"""An evaluator for a cell whose first steps happened on other machines."""

from collections.abc import Callable
from pathlib import Path

from harness.iree.compiler import Compilation
from harness.iree.runtime import Execution
from harness.pipeline.evaluator import Evaluator, bundle_key
from harness.values.bundle import Bundle
from harness.values.cell import Cell
from harness.values.errors import CellError


class Supplied(Evaluator):
    """Other cells, which a mismatch calls as witnesses, take every step here."""

    def __init__(
        self,
        base: Evaluator,
        cell: Cell,
        bundle: Bundle | CellError,
        compilation: Compilation | CellError | None = None,
        *,
        moved: Callable[[Cell], Cell] = lambda cell: cell,
    ) -> None:
        """`moved` makes a cell's flags name this machine's copies of their files."""
        super().__init__(base.cache, base.settings)
        self.prepare = lambda cell: base.prepare(moved(cell))
        self._cell, self._moved = cell, moved
        self._supplied_bundle, self._supplied_compilation = bundle, compilation

    def bundle(self, cell: Cell) -> Bundle:
        if bundle_key(cell) != bundle_key(self._cell):
            return super().bundle(cell)
        if isinstance(self._supplied_bundle, CellError):
            raise self._supplied_bundle
        return self._supplied_bundle

    def compile(self, cell: Cell, bundle: Bundle) -> Compilation:
        if cell != self._cell or self._supplied_compilation is None:
            return super().compile(cell, bundle)
        if isinstance(self._supplied_compilation, CellError):
            raise self._supplied_compilation
        return self._supplied_compilation

    def execute(self, cell: Cell, bundle: Bundle, module: Path) -> Execution:
        return super().execute(self._moved(cell), bundle, module)
