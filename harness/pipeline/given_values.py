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
from harness.importers.reading import with_own_reference
from harness.system.locks import Once
from harness.verdict.judge import judge

_HOW_THEY_STAND = {
    Status.PASS: "agree with",
    Status.MISMATCH: "differ from",
    Status.INCONCLUSIVE: "cannot be judged by",
}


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
        """`status` is that of the outputs, by the bundle's reference."""
        if bundle.given:
            given = (bundle.expected(index).given for index in range(len(outputs)))
            values = [array for array in given if array is not None]
            return self._compare(bundle, outputs, status, values, bundle.given)
        if bundle.bound and not bundle.has_yardstick and status is Status.MISMATCH:
            return self._second_opinion(cell, bundle, outputs)
        other = cell.case.reference_cell(cell)
        if not (bundle.read_from and other and cell.case.names_backend):
            return None
        theirs = self._from_backend(cell, other, bundle)
        if theirs.why_no_reference:
            return Checked(theirs.why_no_reference)
        values = [theirs.expected(index).yardstick for index in range(len(outputs))]
        return self._compare(bundle, outputs, status, values, f"the outputs of {other.backend}")

    def _compare(
        self,
        bundle: Bundle,
        outputs: Sequence[Array],
        status: Status,
        values: list[Array],
        whose: str,
    ) -> Checked:
        theirs = _status_of(values, bundle)
        # A backend that is wrong does not fail the cell. Values that the user stands by do.
        is_disputed = status is Status.PASS and theirs is not Status.PASS and bool(bundle.given)
        if not is_disputed and status is not Status.INCONCLUSIVE:
            return Checked(f"{whose} {_HOW_THEY_STAND[theirs]} it")
        rest = outputs[len(values) :]
        judge_by = with_reference(bundle, [*values, *rest], whose, self._tools)
        if not (is_disputed and theirs is Status.MISMATCH):
            left_out = ", and updated arguments are not judged" * bool(rest)
            return Checked(f"the file's own reference cannot judge them{left_out}", judge_by)
        if bundle.read_from == LOWERED_FILE:
            blame = f"either IREE's front end or {whose} are wrong"
        else:
            blame = f"{whose} are wrong, and the output is what the file computes"
        return Checked(f"they differ from {bundle.reference}", judge_by, blame)

    def _second_opinion(
        self, cell: Cell, bundle: Bundle, outputs: Sequence[Array]
    ) -> Checked | None:
        """A suite's values and tolerance decide its cases. Where one fails, says who is right."""
        if (file := cell.case.mlir_file) is None:
            return None
        read = Bundle.open(with_own_reference(bundle, file.name, cell.toolchain, self._tools))
        if not read.read_from:
            return None
        values = [bundle.expected(index).yardstick for index in range(len(outputs))]
        theirs, own = (_HOW_THEY_STAND[_status_of(each, read)] for each in (values, outputs))
        return Checked(f"those values {theirs}, and the outputs {own}, {read.reference}")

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


def _status_of(values: Sequence[Array], bundle: Bundle) -> Status:
    return judge((array, bundle.expected(index)) for index, array in enumerate(values)).status
