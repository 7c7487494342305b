"""Builds and judges cells from subgraphs of a case's exported graph, or of its file."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from harness.bisect.probing import NoAnswer, Prober
from harness.core.cell import Cell
from harness.core.errors import CellError
from harness.core.expected import Expected
from harness.core.graph import Node, Part, groups_of, nodes_in, observing
from harness.core.status import Status
from harness.frontend.cases import PartCase
from harness.importers.file_parts import FilePart, graph_of
from harness.runs.scheduling import in_parallel
from harness.system.faults import MachineFault
from harness.system.files import relative_to_cwd
from harness.verdict.judge import Verdict, judge


class Graph:
    def __init__(self, cell: Cell, prober: Prober) -> None:
        self._cell, self._prober = cell, prober
        try:
            self.nodes = nodes_in(graph_of(cell, prober.evaluator.builder))
        except CellError as error:
            raise NoAnswer(f"The graph cannot be taken apart: {error.cause}.") from None
        if not self.nodes:
            raise NoAnswer("The program has no operations.")

    def _cell_of(self, part: Part) -> Cell:
        case = self._cell.case
        own = PartCase(**vars(case), part=part) if case.has_graph else FilePart.of(case, part)
        return replace(self._cell, case=own)

    def part(self, nodes: Sequence[Node]) -> Part:
        """Returns the part with `nodes` that outputs every result used outside them."""
        inside = set(_names(nodes))
        taken = {name for node in self.nodes if node.name not in inside for name in node.reads}
        outputs = [node for node in nodes if node.is_output or node.name in taken]
        return Part(_names(nodes), _names(outputs))

    def subgraph(self, nodes: Sequence[Node], widened: Iterable[Node] = ()) -> Cell:
        return self._cell_of(replace(self.part(nodes), widened=_names(widened)))

    def each_alone(self) -> dict[str, Verdict]:
        """Judges each node on correct inputs, omitting those that cannot be executed alone."""
        groups = list(groups_of(self.nodes))
        verdicts: dict[str, Verdict] = {}
        while groups:
            parts = [Part(_names(group), _names(group), isolated=True) for group in groups]
            judged = self._verdicts(parts, "alone, on correct inputs")
            verdicts |= judged
            failed = [group for group in groups if group[0].name not in judged and len(group) > 1]
            groups = [half for g in failed for half in (g[: len(g) // 2], g[len(g) // 2 :])]
        return verdicts

    def each_in_graph(self) -> dict[str, Verdict]:
        """Judges each node with upstream errors included. Observing the nodes changes fusion."""
        return self._verdicts(
            [observing(self.nodes, g) for g in groups_of(self.nodes)], "within the graph"
        )

    def expectations(self, nodes: Sequence[Node]) -> dict[str, list[Expected]]:
        """Returns PyTorch's expected results for `nodes`, with upstream errors included."""
        found: dict[str, list[Expected]] = {}
        for group in groups_of(nodes):
            bundle = self._prober.evaluator.bundle(self._cell_of(observing(self.nodes, group)))
            if bundle.why_no_reference:
                raise CellError(Status.UNSUPPORTED, bundle.why_no_reference)
            expected = map(bundle.expected, range(len(bundle.outputs)))
            found |= {node.name: [next(expected) for _ in range(node.results)] for node in group}
        return found

    def _verdicts(self, parts: list[Part], how: str) -> dict[str, Verdict]:
        evaluator, results = self._prober.evaluator, {n.name: n.results for n in self.nodes}

        def judge_each(cell: Cell) -> dict[str, Verdict]:
            assert isinstance(cell.case, PartCase | FilePart)
            try:
                bundle = evaluator.bundle(cell)
                if bundle.why_no_reference:
                    return {}
                outputs = enumerate(evaluator.outputs(cell, bundle))
            except MachineFault as error:
                raise NoAnswer(f"The search stops, since {error.cause}.") from None
            except CellError:
                return {}
            pairs = ((actual, bundle.expected(index)) for index, actual in outputs)
            names = cell.case.part.outputs
            return {name: judge([next(pairs) for _ in range(results[name])]) for name in names}

        found: dict[str, Verdict] = {}
        cells = [self._cell_of(part) for part in parts]
        for _, verdicts in in_parallel(cells, judge_each, evaluator, self._prober.jobs):
            found |= verdicts
            self._prober.say(f"{len(found)} of {len(self.nodes)} operations judged {how}")
        return found


def _names(nodes: Iterable[Node]) -> tuple[str, ...]:
    return tuple(node.name for node in nodes)


def main_node(nodes: Sequence[Node]) -> Node:
    """Picks the node to blame among several: the largest, preferring compute to data movement."""
    return max(reversed(nodes), key=lambda node: (not node.only_moves, node.size))


def node_text(node: Node) -> str:
    module = f" in {node.module}" if node.module else ""
    return f"{node.name} ({node.op}){module} at {relative_to_cwd(node.source)}"


def node_data(node: Node) -> dict[str, Any]:
    source = relative_to_cwd(node.source)
    return {"node": node.name, "op": node.op, "module": node.module, "source": source}
