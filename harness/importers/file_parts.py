"""Cases made from another case's MLIR file: a part of it, or all of it exported anew."""

import json
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path

import numpy as np

from harness.core.bundle import Bundle, Facts, TensorType
from harness.core.cell import BuildTools, Case, Cell
from harness.core.expected import Array
from harness.core.graph import Node, Part, groups_of, nodes_in, observing
from harness.core.mlir_types import parse_type
from harness.core.reading import PART_FILE, PART_VALUES_FILE, copy_parameters
from harness.frontend.cases import PythonCase, job_for
from harness.importers import fitting
from harness.importers.reading import with_own_reference
from harness.system.cache import key_of


def read_back(cell: Cell, bundle: Bundle) -> Cell:
    """Returns the cell with its file read into PyTorch and exported, so that it has variants."""
    case = cell.case
    exported = PythonCase(case.name, case.id, str(bundle.program), _name(case))
    return replace(cell, case=exported, variant="as-is")


def graph_of(cell: Cell, tools: BuildTools) -> Path:
    """Returns the directory with the nodes of the cell's program, and its numbered MLIR."""
    if cell.case.has_graph:
        return tools.run_job(job_for("graph", cell))
    whole = cell.case.build(cell, tools)
    return tools.run_job({"kind": "nodes", "bundle": str(whole), "name": _name(cell.case)})


def _name(case: Case) -> str:
    return str(case.mlir_file or case.file)


@dataclass(frozen=True, kw_only=True)
class FilePart(Case):
    """Some of a file's operations, as a file of their own. It is judged by its own reference."""

    whole: Case
    part: Part

    @classmethod
    def of(cls, whole: Case, part: Part) -> "FilePart":
        shared = {field.name: getattr(whole, field.name) for field in fields(Case)}
        return cls(**shared, whole=whole, part=part)

    def bundle_key(self, cell: Cell) -> tuple[object, ...]:
        return *self.whole.bundle_key(cell), self.part

    def cut(self, cell: Cell, tools: BuildTools) -> tuple[Bundle, Path]:
        """Returns the whole file's bundle, and the directory with the part's MLIR."""
        source = self.whole.build(replace(cell, case=self.whole), tools)
        cut = tools.run_job({"kind": "cut", "bundle": str(source), "part": vars(self.part)})
        return Bundle.open(source).for_first_call(), cut

    def build(self, cell: Cell, tools: BuildTools) -> Path:
        return with_own_reference(self.unread(cell, tools), PART_FILE, cell.toolchain, tools)

    def unread(self, cell: Cell, tools: BuildTools) -> Bundle:
        """Returns its bundle with no reference. The inputs are what it gets in the whole file."""
        whole, cut = self.cut(cell, tools)
        values = json.loads((cut / PART_VALUES_FILE).read_text("utf-8"))
        nodes = nodes_in(graph_of(replace(cell, case=self.whole), tools))
        known = self._results(cell, tools, nodes, {name for name, _ in values["origins"]})

        def argument(name: str | None, index: int, mlir_type: str) -> tuple[Array, TensorType]:
            if name is None:
                return whole.input(index), whole.inputs[index]
            # Where the file has no reference, any values will do to see whether it compiles.
            slots = [parse_type(mlir_type)]
            array = known[name][index] if name in known else fitting.generated(slots, 0)[0]
            return np.asarray(array), TensorType.of(array)

        typed = zip(values["origins"], values["arguments"], strict=True)
        arguments = [argument(name, index, text) for (name, index), text in typed]
        results = [fitting.type_of(parse_type(text)) for text in values["results"]]
        write = partial(_write, whole, cut / PART_FILE, arguments, results)
        return Bundle.open(tools.cached(key_of(cut.name, sorted(known)), write))

    def _results(
        self, cell: Cell, tools: BuildTools, nodes: list[Node], wanted: set[str | None]
    ) -> dict[str, list[Array]]:
        """Returns what the reference gives for the wanted nodes, within the whole file."""
        found: dict[str, list[Array]] = {}
        for group in groups_of(nodes):
            if any(node.name in wanted for node in group):
                case = replace(self, part=observing(nodes, group))
                bundle = Bundle.open(case.build(cell, tools))
                arrays = (bundle.expected(n).yardstick for n in range(len(bundle.outputs)))
                for node in group if bundle.read_from else ():
                    found[node.name] = [next(arrays) for _ in range(node.results)]
        return found


def _write(
    whole: Bundle,
    program: Path,
    arguments: list[tuple[Array, TensorType]],
    results: list[TensorType],
    directory: Path,
) -> None:
    copy_parameters(whole, directory)
    Bundle.write(
        directory,
        program.read_text("utf-8"),
        [array for array, _ in arguments],
        [],
        Facts(),
        None,
        input_types=[tensor for _, tensor in arguments],
        output_types=results,
        entry=whole.entry,
        module=whole.module,
        parameters=whole.parameters,
        has_yardstick=False,
        output_names=[f"output {index}" for index in range(len(results))],
        why_no_reference="the part was not read",
    )
