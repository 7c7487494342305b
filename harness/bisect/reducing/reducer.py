"""Takes a failing cell through the stages of reduction: operations, sizes, inputs and flags."""

import contextlib
import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from harness.bisect.fault import Fault, Seen
from harness.bisect.flags import fewest_flags
from harness.bisect.nodes import fewest_nodes, is_in_the_update
from harness.bisect.parts import Graph
from harness.bisect.probing import NoAnswer, Prober
from harness.bisect.reducing import mlir_drafts, python_drafts
from harness.bisect.reducing.sizes import edges_of, shrink_sizes
from harness.bisect.reducing.trials import Draft, Trials, loosened
from harness.bisect.search import smallest_set
from harness.core.cell import Cell
from harness.core.errors import CellError
from harness.core.graph import Node, Part
from harness.core.result import Result
from harness.reporting.text import counted


@dataclass(frozen=True)
class Reduced:
    draft: Draft
    cell: Cell  # with the fewest flags. Its case is a temporary copy of the draft.
    result: Result
    found: list[str]  # sentences on what the fault needs
    is_complete: bool  # false if time ran out first


@contextlib.contextmanager
def reducing(
    cell: Cell, fault: Fault, prober: Prober, is_over: Callable[[], bool] = lambda: False
) -> Iterator["Reducer"]:
    """Gives a reducer that has the fewest operations already. Raises NoAnswer."""
    with tempfile.TemporaryDirectory(dir=prober.evaluator.cache.scratch) as scratch:
        yield Reducer(cell, fault, prober, Trials(cell, fault, prober, Path(scratch), is_over))


class Reducer:
    def __init__(self, cell: Cell, fault: Fault, prober: Prober, trials: Trials) -> None:
        self._cell, self._prober, self._trials = cell, prober, trials
        self._tools = prober.evaluator.builder
        self._nodes: list[Node] = []
        self._part: Part | None = None  # of the best draft
        # A part's drafts get closer to the original. Once one fails, later ones are not tried.
        self._drafts_needed: int | None = None
        prober.say("-- operations")
        try:
            self._remove_operations(fault)
        except NoAnswer:
            if not self._keep_first(self._uncut(), "the whole file"):
                raise
        trials.hold_to_the_best()

    def so_far(self) -> Reduced:
        best = self._trials.best
        return Reduced(best, self._trials.cell_of(best), self._trials.result_of(best), [], False)

    def finish(self) -> Reduced:
        trials, say = self._trials, self._prober.say
        say("-- sizes")
        self._simplify_inputs(early=True)
        shrink_sizes(trials, self._tools)
        say("-- inputs")
        trials.hold_to_the_best()
        self._simplify_inputs(early=False)
        found = list(edges_of(trials, self._tools))
        cell, fault = trials.cell_of(trials.best), loosened(trials.result_of(trials.best))
        if trials.may_go_on():
            cell = self._with_fewest_options(cell, fault)
            found += [f"It needs {' and '.join(cell.flags)}."] * bool(cell.flags)
        elif self._prober.present(fault, [replace(cell, flags=())], lambda _: "no flags")[0]:
            cell = replace(cell, flags=())
        result = self._prober.results([cell])[0]
        return Reduced(trials.best, cell, result, found, not trials.was_cut_short)

    def _remove_operations(self, fault: Fault) -> None:
        graph = Graph(self._cell, self._prober)
        self._nodes = graph.nodes
        reason = (
            "Written out as a file of its own, the program does not fail in that way. The fault "
            "may need several steps, or more of its own values than a file can hold."
        )
        try:
            if not is_in_the_update(self._cell, fault, self._prober):
                self._keep_part(graph.part(fewest_nodes(self._cell, fault, self._prober)))
        except NoAnswer as error:
            reason = str(error)
        if self._part is None:
            self._search_as_files(graph)
        if self._part is None:
            raise NoAnswer(reason)
        while any(map(self._keep_part, self._smaller_than(self._part))):
            pass

    def _search_as_files(self, graph: Graph) -> None:
        """Searches with files, which unlike other parts update in place and have a variant."""

        @cache
        def fails(part: Part) -> bool:
            return self._keep_part(replace(part, in_place=True))

        def each_fails(subsets: list[list[Node]]) -> list[bool]:
            return [fails(graph.part(nodes)) for nodes in subsets]

        layers = _ever_further_from_the_outputs(graph.nodes)
        if nodes := next((nodes for nodes in layers if fails(graph.part(nodes))), None):
            smallest_set(nodes, each_fails)

    def _smaller_than(self, part: Part) -> Iterator[Part]:
        """Yields it with one output fewer, and then with one operation bypassed."""
        read = {name for node in self._nodes if node.name in part.nodes for name in node.reads}
        for name in part.outputs:
            if name in read or part.in_place:
                yield replace(part, outputs=tuple(other for other in part.outputs if other != name))
        for name in part.nodes if len(self._trials.best.operations) > 1 else ():
            if name not in part.bypassed:
                yield replace(part, bypassed=(*part.bypassed, name))

    def _keep_part(self, part: Part) -> bool:
        """Returns whether the part fails as a file. If so it is kept, unless one is smaller."""
        trials, kind = self._trials, python_drafts if self._cell.case.has_graph else mlir_drafts
        drafts: Iterable[Draft] = kind.drafts_of(self._cell, part, self._tools)
        tried = itertools.islice(drafts, self._drafts_needed if trials.may_go_on() else 0)
        with contextlib.suppress(CellError):  # the part cannot be written
            for count, draft in enumerate(tried, 1):
                if trials.fails(draft, f"a file of {counted(len(draft.operations), 'operation')}"):
                    if self._part is None or len(part.nodes) <= len(self._part.nodes):
                        self._part, self._drafts_needed = part, count
                        trials.keep(draft)
                    return True
        return False

    def _keep_first(self, drafts: Iterable[Draft], label: str) -> bool:
        return any(self._trials.keep_if_failing(draft, label) for draft in drafts)

    def _uncut(self) -> Iterable[Draft]:
        if self._cell.case.has_graph:
            return ()
        with contextlib.suppress(CellError):
            bundle = self._prober.evaluator.bundle(self._cell)
            return mlir_drafts.uncut(self._cell, bundle, [node.op for node in self._nodes])
        return ()

    def _simplify_inputs(self, *, early: bool) -> None:
        tried: set[str] = set()
        while edit := next(
            (each for each in self._trials.best.plainer(early=early) if each[0] not in tried), None
        ):
            tried.add(edit[0])
            self._trials.keep_if_failing(edit[1], edit[0])

    def _with_fewest_options(self, cell: Cell, fault: Fault) -> Cell:
        if cell.flags or cell.runtime_flags or cell.case.export_options:
            self._prober.say("-- flags")
        cell = replace(cell, flags=fewest_flags(cell, fault, self._prober), flag_trial=None)

        def if_failing(other: Cell, label: str) -> Cell:
            result = self._prober.results([other], lambda _: f"without {label}")[0]
            return other if fault.seen_in(result) is Seen.PRESENT else cell

        for flag in cell.runtime_flags:
            rest = tuple(other for other in cell.runtime_flags if other != flag)
            cell = if_failing(replace(cell, runtime_flags=rest), flag)
        for option in cell.case.export_options:
            rest = tuple(other for other in cell.case.export_options if other != option)
            cell = if_failing(replace(cell, case=replace(cell.case, export_options=rest)), option)
        return cell


def _ever_further_from_the_outputs(nodes: list[Node]) -> Iterator[list[Node]]:
    """Yields the nodes within 1, 3, 7 ... steps of an output, and last all of them."""
    near = {node.name for node in nodes if node.is_output}
    for steps in (2**n for n in range(len(nodes).bit_length())):
        for _ in range(steps):
            near |= {name for node in nodes if node.name in near for name in node.reads}
        yield [node for node in nodes if node.name in near]
    yield nodes
