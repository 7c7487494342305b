"""Uses another backend's outputs as the reference for an MLIR case with no expected values."""

from collections.abc import Callable
from dataclasses import replace

from harness.backends.registry import parse_backend
from harness.core.bundle import Bundle
from harness.core.cell import BuildTools, Cell
from harness.core.errors import CellError
from harness.core.expected import Array
from harness.importers.bundles import with_reference
from harness.system.locks import Once


class OtherBackend:
    def __init__(self, tools: BuildTools, outputs: Callable[[Cell, Bundle], list[Array]]) -> None:
        self._tools, self._outputs = tools, outputs
        self._bundles = Once[Bundle]()

    def with_reference(self, cell: Cell, bundle: Bundle) -> Bundle:
        """Returns the bundle with a reference, or else with `why_no_reference` set."""
        needs_one = bundle.why_no_reference and not bundle.why_not_execute
        if not needs_one or not (other := cell.case.reference_cell(cell)):
            return bundle
        if not bundle.outputs:
            return replace(bundle, why_no_reference=f"@{bundle.entry} returns nothing to judge")
        if parse_backend(other.backend)[0] is parse_backend(cell.backend)[0]:
            why = f"{bundle.why_no_reference}, and {other.backend} cannot be its own reference"
            return replace(bundle, why_no_reference=f"{why}; --against names another backend")
        key = bundle.directory, other.backend, other.flags
        return self._bundles.get(key, lambda: self._computed_by(other, bundle))

    def _computed_by(self, other: Cell, bundle: Bundle) -> Bundle:
        try:
            outputs = self._outputs(other, bundle)
        except CellError as error:
            why = f"the reference, {other.backend}, gave {error.status}: {error.cause}"
            return replace(bundle, why_no_reference=why)
        whose = f"the outputs of {other.backend}, which may be the one at fault"
        return with_reference(bundle, outputs, whose, self._tools)
