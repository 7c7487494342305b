"""Values for a file's outputs that come from elsewhere: `--expected`, or another backend.

They are the reference only where the file has none of its own. Otherwise they are checked against
that reference, like the outputs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from harness.backends.registry import parse_backend
from harness.core.bundle import Bundle
from harness.core.cell import BuildTools, Cell
from harness.core.errors import CellError
from harness.core.expected import Array
from harness.core.reading import LOWERED_FILE
from harness.core.status import Status
from harness.importers.bundles import with_reference
from harness.system.locks import Once
from harness.verdict.judge import judge


@dataclass(frozen=True)
class Checked:
    """What came of checking given values against a file's own reference."""

    remark: str
    judge_by: Bundle | None = None  # the values, if it is they that decide the cell
    blame: str | None = None  # the cause, if the cell then is a mismatch


class GivenValues:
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
        if not (bundle.may_use_backend or cell.case.names_backend):
            return bundle
        return self._from_backend(cell, other, bundle)

    def check(
        self, cell: Cell, bundle: Bundle, outputs: Sequence[Array], status: Status
    ) -> Checked | None:
        """`status` is that of the outputs, by the bundle's own reference."""
        expected = [bundle.expected(index) for index in range(len(outputs)) if bundle.given]
        values, whose = [e.given for e in expected if e.given is not None], bundle.given
        if (
            bundle.read_from
            and cell.case.names_backend
            and (other := cell.case.reference_cell(cell))
        ):
            theirs = self._from_backend(cell, other, bundle)
            if theirs.why_no_reference:
                return Checked(theirs.why_no_reference)
            values = [theirs.expected(index).yardstick for index in range(len(outputs))]
            whose = f"the outputs of {other.backend}"
        if not values or not whose:
            return None

        verdict = judge((array, bundle.expected(index)) for index, array in enumerate(values))
        is_wrong = verdict.status is Status.MISMATCH
        remark = f"{whose} agree with it"
        if verdict.status is not Status.PASS:
            remark = f"{whose} {'differ from' if is_wrong else 'cannot be checked by'} it"
        # A backend that is wrong does not fail the cell. Values that the user stands by do.
        is_disputed = is_wrong and status is Status.PASS and bool(bundle.given)
        if not is_disputed and status is not Status.INCONCLUSIVE:
            return Checked(remark)
        every = [*values, *outputs[len(values) :]]
        judge_by = with_reference(bundle, every, whose, self._tools)
        if not is_disputed:
            return Checked("the file's own reference cannot judge these outputs", judge_by)
        if bundle.read_from == LOWERED_FILE:
            remark = "they differ from the linalg that IREE lowers the file to"
            blame = f"either IREE's front end or {whose} are wrong"
        else:
            remark = "they differ from the file itself, evaluated in float64"
            blame = f"{whose} are wrong, and the output is what the file computes"
        return Checked(remark, judge_by, blame)

    def _from_backend(self, cell: Cell, other: Cell, bundle: Bundle) -> Bundle:
        if parse_backend(other.backend)[0] is parse_backend(cell.backend)[0]:
            why = f"{other.backend} cannot be its own reference; --against names another backend"
            why = f"{bundle.why_no_reference}, and {why}" if bundle.why_no_reference else why
            return replace(bundle, why_no_reference=why)
        key = bundle.directory, other.backend, other.flags, cell.case.names_backend
        return self._bundles.get(key, lambda: self._computed_by(other, bundle))

    def _computed_by(self, other: Cell, bundle: Bundle) -> Bundle:
        try:
            outputs = self._outputs(other, bundle)
        except CellError as error:
            why = f"the reference, {other.backend}, gave {error.status}: {error.cause}"
            return replace(bundle, why_no_reference=why)
        whose = f"the outputs of {other.backend}, which may be the one at fault"
        since = f", since {bundle.why_no_reference}" * bool(bundle.why_no_reference)
        peer = None if other.case.names_backend else other.backend
        return with_reference(bundle, outputs, whose + since, self._tools, peer)
