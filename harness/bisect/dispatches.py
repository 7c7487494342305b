"""Finds the first dispatch of the unmodified program that is wrong or fails to compile."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

from harness.bisect.fault import SAME_FAULT_FACTOR, Fault
from harness.bisect.flow_ir import FROM_FLOW, DispatchInspector, dtype_of
from harness.bisect.matching import Match, best_match, fused_with
from harness.bisect.parts import Graph, main_node, node_data, node_text
from harness.bisect.probing import Answer, Command, NoAnswer, Prober, require_graph
from harness.core.bundle import TensorType
from harness.core.cell import Cell
from harness.core.errors import CellError
from harness.core.expected import Array, Expected
from harness.core.graph import Node
from harness.core.status import Status
from harness.iree.compiler import HAL_EXECUTABLE_MODE
from harness.iree.dispatches import FlowModule
from harness.reporting.text import counted
from harness.system import host
from harness.verdict.checks import times


def bisect_dispatches(
    cells: Sequence[Cell], prober: Prober, make_directory: Callable[[], Path]
) -> Answer:
    cell, fault = prober.first_failure(cells)
    if HAL_EXECUTABLE_MODE in prober.evaluator.bundle(cell).flags:
        require_graph([cell], "more than one dispatch")
    if fault.needs_execution and fault.example.status is not Status.MISMATCH:
        raise NoAnswer(f"With {fault} no dispatch can be judged. Try `numerics bisect nodes`.")
    try:
        search = _Search(cell, fault, prober, make_directory)
        return search.first_wrong() if fault.needs_execution else search.failing_to_compile()
    except CellError as error:
        raise NoAnswer(f"The dispatches cannot be inspected: {error.cause}.") from None


class _Search:
    def __init__(
        self, cell: Cell, fault: Fault, prober: Prober, make_directory: Callable[[], Path]
    ) -> None:
        self._cell, self._fault, self._prober = cell, fault, prober
        self._make_directory = make_directory
        # A file that does not compile is left as it is, since the compiler names its line.
        self._inspector = DispatchInspector(cell, prober.evaluator, numbered=fault.needs_execution)
        self._expected: dict[str, list[Expected]] = {}

    @cached_property
    def _graph(self) -> Graph:
        return Graph(self._cell, self._prober)

    def _nodes(self, indices: Iterable[int]) -> list[Node]:
        return [self._graph.nodes[index] for index in sorted(indices)]

    def _candidates(self, nodes: list[Node]) -> list[tuple[Node, Expected]]:
        return [(node, expected) for node in nodes for expected in self._expected[node.name]]

    def _command(self, file: Path, mode: str) -> Command:
        prepared = self._prober.evaluator.prepare(self._cell)
        output = ["-o", str(file.with_suffix(".vmfb"))]
        words = ["iree-compile", str(file), mode, *prepared.compiler_flags, *output]
        return Command("To compile it", host.quote(words))

    def first_wrong(self) -> Answer:
        flow = self._inspector.flow()
        judged = self._judged(flow)
        suspects = self._suspects(judged)
        if not suspects:
            raise NoAnswer(
                f"None of the {len(judged)} of {len(flow.dispatches)} dispatches that could be "
                "judged is wrong. Try `numerics bisect nodes`."
            )
        # An earlier dispatch with a much smaller error is a different fault.
        worst = max(_size(judged[n]) for n in suspects)
        position = next(n for n in suspects if SAME_FAULT_FACTOR * _size(judged[n]) >= worst)
        dispatch, match = flow.dispatches[position], judged[position]
        node = main_node(self._nodes(dispatch.nodes))

        cut = self._inspector.cut_out(flow, dispatch)
        directory = self._make_directory()
        (directory / "dispatch.mlir").write_text(cut.mlir, "utf-8")
        expected = [("expected", [match.correct])]
        for stem, arrays in [("input", cut.inputs), ("output", cut.outputs), *expected]:
            for index, array in enumerate(arrays):
                _save(directory / f"{stem}_{index}", array)
        alone = (best_match(output, self._candidates([match.node])) for output in cut.outputs)
        reproduces = any(m and m.verdict.status is Status.MISMATCH for m in alone)
        earlier = [d.name for d in flow.dispatches[:position] if d.nodes & dispatch.nodes]
        details: list[str | Command] = [
            f"Cut out with its real inputs in {directory}, where it is "
            f"{'wrong too' if reproduces else 'NOT wrong: the fault needs the other dispatches'}.",
            self._command(directory / "dispatch.mlir", FROM_FLOW),
        ]
        if unjudged := len(flow.dispatches) - len(judged):
            details.append(f"Not judged: {unjudged} whose results match no PyTorch tensor.")
        if earlier:
            details.append(f"Its inputs, from {', '.join(earlier)}, are unjudged and may be wrong.")
        ratio = match.verdict.figures.error_ratio
        how = (
            f"error {times(ratio)} PyTorch's"
            if ratio and math.isfinite(_size(match))
            else match.verdict.messages[0]
        )
        return Answer(
            f"Dispatch {position + 1} of {len(flow.dispatches)} in {self._cell.name}, "
            f"{dispatch.name}, is the first that is wrong ({how}). It computes {node_text(node)}.",
            details,
            {
                "culprit": {"dispatch": dispatch.name, **node_data(node)},
                "directory": str(directory),
            },
        )

    def _judged(self, flow: FlowModule) -> dict[int, Match]:
        """Judges the last dispatch of each operation, which holds its result. Keyed by position."""
        nodes = self._graph.nodes
        last = {index: n for n, dispatch in enumerate(flow.dispatches) for index in dispatch.nodes}
        finishing = {n: flow.dispatches[n] for n in sorted(set(last.values()))}
        wanted = [
            (n, v) for n, dispatch in finishing.items() for v in dispatch.results if dtype_of(v)
        ]
        if not wanted:
            return {}
        self._prober.say(f"observing {counted(len(flow.dispatches), 'dispatch')}")
        observed = self._inspector.observe(flow, [value for _, value in wanted])
        self._expected = self._graph.expectations(nodes)
        taken = {node.name for node in self._nodes(last)}
        judged: dict[int, Match] = {}
        for (n, _), actual in zip(wanted, observed, strict=True):
            roots = self._nodes(index for index in finishing[n].nodes if last[index] == n)
            fused = fused_with(roots, nodes, taken)
            match = best_match(actual, self._candidates(fused))
            if match and (n not in judged or match.verdict.status is Status.MISMATCH):
                judged[n] = match
        return judged

    def _suspects(self, judged: dict[int, Match]) -> list[int]:
        """Returns the wrong dispatches, without partial results such as a matmul before bias."""
        nodes = self._graph.nodes
        passing = {m.node.name for m in judged.values() if m.verdict.status is Status.PASS}
        suspects = []
        for position, match in judged.items():
            following = {node.name for node in fused_with([match.node], nodes, set())}
            if match.verdict.status is Status.MISMATCH and not following & passing:
                suspects.append(position)
        alone = self._graph.each_alone() if len(suspects) > 1 else {}
        wrong = [n for n in nodes if n.name in alone and alone[n.name].status is Status.MISMATCH]
        tainted = {node.name for node in fused_with(wrong, nodes, set())}
        return [n for n in suspects if judged[n].node.name in tainted] or suspects

    def failing_to_compile(self) -> Answer:
        executables = self._inspector.executables()
        self._prober.say(f"compiling {counted(len(executables), 'dispatch')} one by one")
        with ThreadPoolExecutor(self._prober.jobs) as pool:
            failures = list(pool.map(self._inspector.failure_of, executables))
        groups: dict[str, list[str]] = {}
        for executable, failure in zip(executables, failures, strict=True):
            if failure:
                groups.setdefault(failure.signature or failure.cause, []).append(executable.name)
        names = groups.get(self._fault.example.signature or "", [])
        culprit = next((e for e in executables if e.name in names), None)

        directory, whole = self._make_directory(), self._inspector.program
        mlir, flags = (culprit.mlir, [HAL_EXECUTABLE_MODE]) if culprit else (whole, [])
        failing = self._inspector.failing_pass(mlir, *flags)
        details: list[str | Command] = [
            f"{counted(len(own), 'dispatch')} with: {key}" for key, own in groups.items()
        ]
        if failing:
            (directory / "before_failing_pass.mlir").write_text(failing[1], "utf-8")
            details.append(
                f"The IR from just before that pass: {directory}/before_failing_pass.mlir"
            )
        in_pass = f" in the pass {failing[0]}" if failing else ""
        data = {"pass": failing and failing[0], "groups": groups, "directory": str(directory)}
        if culprit is None:
            when = "though no dispatch does alone" if executables else "before it has dispatches"
            headline = f"{self._cell.name} fails to compile{in_pass}, {when}: {self._fault}."
            nowhere = {"dispatch": None, "source": self._fault.example.source}
            return Answer(headline, details, {"culprit": nowhere, **data}, found=bool(failing))

        (directory / "dispatch.mlir").write_text(culprit.mlir, "utf-8")
        details.append(self._command(directory / "dispatch.mlir", HAL_EXECUTABLE_MODE))
        entry = re.search(r"hal\.executable\.export public @([\w$.]+)", culprit.mlir)
        name, nodes = entry[1] if entry else culprit.name, self._nodes(culprit.nodes)
        origin = node_data(main_node(nodes)) if nodes else {"source": self._fault.example.source}
        computes = f" It computes {node_text(main_node(nodes))}." if nodes else ""
        return Answer(
            f"Of {counted(len(executables), 'dispatch')} in {self._cell.name}, {name} is the "
            f"first that fails to compile{in_pass}: {self._fault.example.cause}.{computes}",
            details,
            {"culprit": {"dispatch": name, **origin}, **data},
        )


def _size(match: Match) -> float:
    ratio = match.verdict.figures.error_ratio
    return math.inf if match.verdict.pattern.not_finite or ratio is None else ratio


def _save(stem: Path, array: Array) -> None:
    tensor = TensorType.of(array)
    name = f"{stem.name}.{tensor}" if tensor.suffix == ".bin" else stem.name
    tensor.save(stem.with_name(name + tensor.suffix), array)
