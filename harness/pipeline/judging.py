"""Judges a cell's outputs. For a quantised program that may take a look at its codes."""

import contextlib
import hashlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness.core import codes
from harness.core.bundle import Bundle
from harness.core.cell import BuildTools, Cell
from harness.core.errors import CellError
from harness.core.expected import Array
from harness.core.reading import copy_of
from harness.core.status import Status
from harness.importers.reading import read_again
from harness.system.cache import key_of
from harness.system.faults import MachineFault
from harness.verdict.judge import Verdict, judge
from harness.verdict.sides import Given, NotObserved, Outputs, settled


def judge_bundle(bundle: Bundle, outputs: Outputs) -> Verdict:
    verdict = judge(((o, bundle.expected(i)) for i, o in enumerate(outputs)), bundle.bound)
    is_empty = not bundle.has_yardstick and not any(output.size for output in outputs)
    if verdict.status is Status.PASS and is_empty:
        empty = "every output is empty, as expected, so no number was checked"
        return Verdict(Status.INCONCLUSIVE, signature="no elements", messages=(empty,))
    return verdict


def hash_of(outputs: Outputs) -> str:
    return key_of([hashlib.sha256(output.tobytes()).hexdigest() for output in outputs])[:16]


class Judge:
    def __init__(self, tools: BuildTools, outputs: Callable[[Cell, Bundle], list[Array]]) -> None:
        self._tools, self._outputs = tools, outputs

    def verdict(
        self, cell: Cell, bundle: Bundle, outputs: Outputs, *, are_its_own: bool = True
    ) -> tuple[Verdict, Bundle]:
        """Also returns a bundle by whose expectations alone a mismatch is one.

        Outputs that are not the cell's own have no codes to look at.
        """
        any_side = judge_bundle(bundle, outputs)
        if not bundle.facts.open_sides or (bundle.bound and any_side.status is Status.PASS):
            return any_side, bundle
        tried = [bundle]

        def given(sides: str) -> Given:
            tried.append(self.with_sides(cell, bundle, sides))
            return Given(partial(judge_bundle, tried[-1]), tried[-1].facts)

        def observed() -> tuple[Given, Outputs]:
            if not are_its_own:
                raise NotObserved("they are not PyTorch's")
            every, count = self.run_observed(cell, bundle), len(outputs)
            return given(self._stored(every[count:], cell.case.has_graph)), every[:count]

        verdict = settled(outputs, any_side, partial(given, codes.AS_IN_PYTORCH), observed)
        needs_sides = verdict.status is Status.MISMATCH and any_side.status is not Status.MISMATCH
        return verdict, self._expecting(bundle, tried[-1]) if needs_sides else bundle

    def with_sides(self, cell: Cell, bundle: Bundle, sides: str) -> Bundle:
        """Returns a bundle, perhaps with no program, whose reference takes these `codes`."""
        with _or_not_observed("the reference cannot be computed again"):
            own = cell.case.rebuild(cell, self._tools, sides)
            other = Bundle.open(own or read_again(bundle, cell.case.name, sides, self._tools))
        if own and other.facts.drawn != bundle.facts.drawn:
            raise NotObserved("the case gives other values each time that it is called; seed them")
        return other

    def _expecting(self, bundle: Bundle, other: Bundle) -> Bundle:
        def write(directory: Path) -> None:
            expected = [other.expected(index) for index in range(len(other.outputs))]
            kept = {name: getattr(bundle, name) for name in ("reference", "held", "weights")}
            copy_of(bundle, directory, expected, other.facts, **kept)

        key = key_of("expecting", bundle.directory.name, other.directory.name)
        return Bundle.open(self._tools.cached(key, write))

    def run_observed(self, cell: Cell, bundle: Bundle) -> list[Array]:
        """Runs the program so that it returns its codes too, after its outputs."""
        with _or_not_observed("the program does not run when it returns its codes too"):
            job = {"kind": "observe", "bundle": str(bundle.directory)}
            return self._outputs(cell, Bundle.open(self._tools.run_job(job)))

    def _stored(self, seen: list[Array], is_exported: bool) -> str:
        key = key_of("codes", hash_of(seen), [array.dtype.name for array in seen], is_exported)
        return str(self._tools.cached(key, partial(codes.write, seen, is_exported=is_exported)))


@contextlib.contextmanager
def _or_not_observed(what: str) -> Iterator[None]:
    try:
        yield
    except MachineFault:
        raise
    except CellError as error:
        raise NotObserved(f"{what} ({error.cause})") from None
