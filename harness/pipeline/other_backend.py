"""The reference for a given case that has no expected values: what another backend computes."""

import threading
from collections.abc import Callable
from dataclasses import replace

from harness.backends.registry import parse_backend
from harness.given.bundles import GivenBuilder
from harness.values.bundle import Bundle
from harness.values.cell import Cell
from harness.values.errors import CellError
from harness.values.expected import Array

DEFAULT = "llvm-cpu"


class OtherBackend:
    def __init__(self, given: GivenBuilder, outputs: Callable[[Cell, Bundle], list[Array]]) -> None:
        self._given, self._outputs = given, outputs
        self._locks: dict[object, threading.Lock] = {}
        self._known: dict[object, Bundle] = {}

    def with_reference(self, cell: Cell, bundle: Bundle) -> Bundle:
        """Where none can be had, the bundle says why."""
        given = cell.case.given
        if given is None or bundle.why_no_reference is None or bundle.why_not_execute:
            return bundle
        if not bundle.outputs:
            return replace(bundle, why_no_reference=f"@{bundle.entry} returns nothing to judge")
        name = given.against or DEFAULT
        if parse_backend(name)[0] is parse_backend(cell.backend)[0]:
            why = f"{bundle.why_no_reference}, and {name} cannot be its own reference"
            return replace(bundle, why_no_reference=f"{why}; --against names another backend")
        # It stays put while flags and releases are bisected, but for how the program is read.
        flags = tuple(flag for flag in cell.flags if flag.startswith("--iree-input-"))
        key = (bundle.directory, name, flags)
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._known:
                other = Cell(cell.case, cell.variant, name, flags, (), given.toolchain, cell.seed)
                self._known[key] = self._computed_by(other, bundle)
        return self._known[key]

    def _computed_by(self, other: Cell, bundle: Bundle) -> Bundle:
        try:
            outputs = self._outputs(other, bundle)
        except CellError as error:
            why = f"the reference, {other.backend}, gave {error.status}: {error.cause}"
            return replace(bundle, why_no_reference=why)
        whose = f"the outputs of {other.backend}, which may be the one at fault"
        return self._given.with_reference(bundle, outputs, whose)
