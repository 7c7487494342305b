"""Finds the operation of the exported graph, or of a file, that is wrong on correct inputs."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePath

from harness.bisect.fault import SAME_FAULT_FACTOR, Fault, Seen, describe
from harness.bisect.parts import Graph, main_node, node_data, node_text
from harness.bisect.probing import Answer, NoAnswer, Prober
from harness.bisect.search import boundary, smallest_run, smallest_set
from harness.core.cell import Cell
from harness.core.export_options import IN_PLACE, RETURNED
from harness.core.graph import Node
from harness.core.status import Status
from harness.frontend.cases import PartCase
from harness.importers.cases import MlirCase
from harness.importers.file_parts import FilePart, read_back
from harness.reporting.text import counted
from harness.verdict.checks import times
from harness.verdict.judge import Verdict

# A correct operation is marked "amplifies" if it multiplies the relative error by more than this.
_AMPLIFIES = 3.0
_MAX_ROWS = 30
_COLUMNS = "node", "module", "alone", "in graph", "relative", "role"
_Table = Sequence[dict[str, str]]


def bisect_nodes(cells: Sequence[Cell], prober: Prober, *, upcast: bool = False) -> Answer:
    cell, fault = prober.first_failure(cells)
    if upcast and not cell.case.has_graph:
        cell, fault = prober.first_failure([read_back(cell, prober.evaluator.bundle(cell))])
    search = _Search(cell, fault, prober)
    if upcast:
        return search.fewest_to_upcast()
    is_mismatch = fault.example.status is Status.MISMATCH
    return search.wrong_operation() if is_mismatch else search.subgraph()


def fewest_nodes(cell: Cell, fault: Fault, prober: Prober) -> list[Node]:
    """Returns the fewest operations that have the fault on correct inputs. Raises NoAnswer."""
    return _Search(cell, fault, prober).fewest()


def is_in_the_update(cell: Cell, fault: Fault, prober: Prober) -> bool:
    """Whether the case updates a tensor in place, and lacks the fault when it returns it."""
    if not cell.case.has_graph or prober.evaluator.bundle(cell).updates != IN_PLACE:
        return False
    returned = replace(cell, case=cell.case.with_export_option("updates", RETURNED))
    return not prober.present(fault, [returned], lambda own: own.label)[0]


def _label(cell: Cell) -> str:
    assert isinstance(cell.case, PartCase | FilePart)
    part = cell.case.part
    if part.widened:
        return f"{counted(len(part.widened), 'operation')} in f32"
    if len(part.nodes) == 1:
        return f"1 operation, {part.nodes[0]}"
    return f"{counted(len(part.nodes), 'operation')}, {part.nodes[0]} to {part.nodes[-1]}"


class _Search:
    def __init__(self, cell: Cell, fault: Fault, prober: Prober) -> None:
        self._cell, self._fault, self._prober = cell, fault, prober
        self._graph = Graph(cell, prober)
        self._nodes = self._graph.nodes
        self._not_finite: set[str] = set()  # the nodes that give NaN or infinity alone

    def _present(self, fault: Fault, subgraphs: list[list[Node]]) -> list[bool]:
        return self._prober.present(fault, [self._graph.subgraph(s) for s in subgraphs], _label)

    def _check_whole_graph(self) -> None:
        whole = self._prober.results([self._graph.subgraph(self._nodes)], _label)[0]
        seen = self._fault.in_another_program().seen_in(whole)
        if seen is Seen.UNKNOWN:
            raise NoAnswer(
                f"The operations cannot be judged. Together they give {describe(whole)}."
            )
        if seen is not Seen.PRESENT:
            case = self._cell.case
            if is_in_the_update(self._cell, self._fault, self._prober):
                raise NoAnswer(
                    "No operation is to blame. The fault is in how IREE updates a tensor in "
                    "place: it is gone with --updates returned."
                )
            own = "its own exported graph" if case.has_graph else "what its operations compute"
            other, suspect = "the eager program", "the export"
            if isinstance(case, MlirCase):
                other, suspect = "the given values", "those values"
            raise NoAnswer(
                f"No operation is to blame. Judged against {own}, and not against {other}, the "
                f"cell gives {describe(whole)}: suspect {suspect}."
            )

    def wrong_operation(self) -> Answer:
        alone = self._graph.each_alone()
        within = self._graph.each_in_graph()
        self._not_finite = {name for name, v in alone.items() if v.pattern.not_finite}
        table = _error_growth_table(self._nodes, alone, within)
        wrong = [node for node in self._nodes if _is_wrong(alone.get(node.name))]
        culprit = self._find_culprit(wrong, alone) if wrong else None
        if culprit is None:
            hidden = not any(map(_is_wrong, within.values()))
            why = (
                "The fault vanishes when every result is observed, so it lies in their fusion."
                if hidden and len(within) == len(self._nodes)
                else "No operation explains the fault alone."
            )
            return self.subgraph(why, table)

        own = self._graph.subgraph([culprit])
        result = self._prober.results([own], _label)[0]
        if result.status is not Status.MISMATCH:
            return self.subgraph("No operation explains the fault alone.", table)
        self._prober.confirm(Fault(result), own)
        others = [node for node in wrong if node is not culprit]
        details = _also_wrong(others)
        if unjudged := len(self._nodes) - len(alone):
            details.append(f"{counted(unjudged, 'operation')} could not be executed alone.")
        return Answer(
            f"Of {counted(len(self._nodes), 'operation')} in {self._cell.name}, "
            f"{node_text(culprit)} is wrong even on correct inputs: {describe(result)}.",
            details,
            {
                "culprit": node_data(culprit),
                "also_wrong": list(map(node_data, others)),
                "growth": table,
            },
            _shortened(table, culprit, self._not_finite),
        )

    def _find_culprit(self, wrong: list[Node], alone: dict[str, Verdict]) -> Node | None:
        """Returns the wrong operation that causes this fault, skipping unrelated earlier ones."""

        def from_each(positions: list[int]) -> list[bool | None]:
            tails = [self._nodes[self._nodes.index(wrong[n]) :] for n in positions]
            return [not present for present in self._present(self._fault, tails)]

        if from_each([0]) == [True]:
            return None
        last = wrong[boundary(0, len(wrong), from_each, self._prober.jobs)[0]]
        # If every layer has the same fault, report the first layer.
        size = _relative_error(alone[last.name]) / SAME_FAULT_FACTOR
        return next(n for n in wrong if n.op == last.op and _relative_error(alone[n.name]) >= size)

    def fewest(self) -> list[Node]:
        if len(self._nodes) == 1:
            return self._nodes
        if self._fault.example.status is Status.MISMATCH:
            alone = self._graph.each_alone()
            wrong = [node for node in self._nodes if _is_wrong(alone.get(node.name))]
            culprit = self._find_culprit(wrong, alone) if wrong[1:] else next(iter(wrong), None)
            if culprit and self._present(self._fault.in_another_program(), [[culprit]])[0]:
                return [culprit]
        return self._smallest_subgraph()

    def _smallest_subgraph(self) -> list[Node]:
        present = partial(self._present, self._fault.in_another_program())
        nodes = self._near_the_diagnostic()
        if not (nodes and present([nodes])[0]):
            self._check_whole_graph()
            nodes = self._nodes
        return smallest_run(nodes, present, self._prober.jobs)

    def _near_the_diagnostic(self) -> list[Node]:
        """Returns the operations on the line that the compiler names, and what they read."""
        line = PurePath(self._fault.example.source or "").name
        named = [node for node in self._nodes if PurePath(node.source).name == line]
        read = {name for node in named for name in node.reads}
        return [node for node in self._nodes if node in named or node.name in read]

    def subgraph(self, why: str = "", table: _Table = ()) -> Answer:
        fault, nodes = self._fault.in_another_program(), self._smallest_subgraph()
        cell = self._graph.subgraph(nodes)
        result = self._prober.results([cell], _label)[0]
        self._prober.confirm(fault, cell)

        culprit = main_node(nodes)
        total = f"Of {counted(len(self._nodes), 'operation')} in {self._cell.name}"
        if len(nodes) > 1:
            what = f"it takes {len(nodes)} together, around {node_text(culprit)}, to give"
        else:
            why, what = "", f"{node_text(culprit)} alone gives"
        return Answer(
            f"{why} {total}, {what} {describe(result)}.".strip(),
            [f"In the smallest subgraph: {node_text(node)}" for node in nodes] * (len(nodes) > 1),
            {"culprit": node_data(culprit), "subgraph": list(map(node_data, nodes))},
            _shortened(table, culprit, self._not_finite),
        )

    def fewest_to_upcast(self) -> Answer:
        def passes(subsets: list[list[Node]]) -> list[bool]:
            cells = [self._graph.subgraph(self._nodes, subset) for subset in subsets]
            return [result.status is Status.PASS for result in self._prober.results(cells, _label)]

        self._check_whole_graph()
        alone = self._graph.each_alone() if self._fault.example.status is Status.MISMATCH else {}
        wrong = [node for node in self._nodes if _is_wrong(alone.get(node.name))]
        enough = next((own for own in (wrong, self._nodes) if own and passes([own])[0]), None)
        if enough is None:
            raise NoAnswer(f"{self._cell.name} does not pass even with every operation in f32.")
        needed = smallest_set(enough, passes)
        passes([needed])
        self._prober.confirm(self._fault, self._graph.subgraph(self._nodes, needed))
        return Answer(
            f"{self._cell.name} passes with {len(needed)} of its "
            f"{counted(len(self._nodes), 'operation')} in f32.",
            [f"In f32: {node_text(node)}" for node in needed],
            {"culprit": node_data(needed[0]), "upcast": list(map(node_data, needed))},
        )


def _also_wrong(nodes: list[Node]) -> list[str]:
    """Returns one line per op type, so that a fault repeated in every layer hides no other."""
    kinds: dict[str, list[Node]] = {}
    for node in nodes:
        kinds.setdefault(node.op, []).append(node)
    return [
        f"Also wrong on correct inputs: {node_text(first)}"
        + f", and {len(rest)} more of that kind" * bool(rest)
        for first, *rest in kinds.values()
    ]


def _is_wrong(verdict: Verdict | None) -> bool:
    return verdict is not None and verdict.status is Status.MISMATCH


def _relative_error(verdict: Verdict) -> float:
    return float("inf") if verdict.pattern.not_finite else verdict.relative_error


def _error_growth_table(
    nodes: list[Node], alone: dict[str, Verdict], within: dict[str, Verdict]
) -> _Table:
    def ratio(verdict: Verdict | None) -> str:
        if verdict is None or verdict.pattern.not_finite:
            return "-" if verdict is None else "NaN"
        figures = verdict.figures
        if figures.error_ratio is None:
            return "inexact" if figures.rms_error else "exact"
        return times(figures.error_ratio)

    rows = []
    for node in nodes:
        isolated, here = alone.get(node.name), within.get(node.name)
        before = max((_relative_error(within[n]) for n in node.reads if n in within), default=0.0)
        grows = here is not None and _relative_error(here) > _AMPLIFIES * before > 0
        role = "makes error" if _is_wrong(isolated) else "amplifies" if grows else ""
        relative = "-" if here is None else f"{_relative_error(here):.1e}"
        rows.append((node.name, node.module, ratio(isolated), ratio(here), relative, role))
    return [dict(zip(_COLUMNS, row, strict=True)) for row in rows]


def _shortened(table: _Table, culprit: Node, not_finite: set[str]) -> _Table:
    """Trims a long table to the first flagged row of each kind, its neighbours and a sample."""
    if len(table) <= _MAX_ROWS:
        return table
    first: dict[object, int] = {}
    for n, row in enumerate(table):
        kind = row["role"], re.sub(r"_\d+$", "", row["node"]), row["node"] in not_finite
        if row["role"] or row["node"] == culprit.name:
            first.setdefault(n if row["node"] == culprit.name else kind, n)
    kept = {n + step for n in first.values() for step in (-1, 0, 1)}
    kept.update(range(0, len(table), len(table) // 10), [len(table) - 1])
    return [row for n, row in enumerate(table) if n in kept]
