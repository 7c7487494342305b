"""Cases that are PyTorch programs. The PyTorch worker builds their bundles."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.core.cell import BuildTools, Case, Cell, as_literal
from harness.core.errors import CellError
from harness.core.graph import Part
from harness.system.files import content_hash, relative_to_cwd


@dataclass(frozen=True)
class PythonCase(Case):
    """A function marked with @harness.case, a saved program, or a pickled one."""

    has_graph = True

    def build(self, cell: Cell, tools: BuildTools) -> Path:
        return tools.run_job(job_for("bundle", cell))

    def rebuild(self, cell: Cell, tools: BuildTools, codes: str) -> Path:
        return tools.run_job(job_for("reference", cell) | {"codes": codes})

    def fingerprint(self) -> str | None:
        return content_hash(Path(self.file)) if Path(self.file).is_file() else None

    def arguments(self, cell: Cell) -> list[str]:
        file = relative_to_cwd(self.file)
        words = [f"{file}::{self.function}" if "::" in self.id else self.id]
        words = words if self.function else [file]
        for name in self.overridden:
            words += ["--set", f"{name}={as_literal(self.params[name])}"]
        return [*words, *self.options, "--backend", cell.backend, "--variant", cell.variant]

    def source_of(self, error: CellError) -> str | None:
        return error.source and relative_to_cwd(Path(self.file).parent / error.source)


@dataclass(frozen=True, kw_only=True)
class PartCase(PythonCase):
    """A subset of the nodes of a case's exported graph, which bisection compiles on its own."""

    part: Part

    def build(self, cell: Cell, tools: BuildTools) -> Path:
        return tools.run_job(self._job("part", cell, tools))

    def rebuild(self, cell: Cell, tools: BuildTools, codes: str) -> Path:
        return tools.run_job(self._job("reference", cell, tools) | {"codes": codes})

    def _job(self, kind: str, cell: Cell, tools: BuildTools) -> dict[str, Any]:
        graph = tools.run_job(job_for("graph", cell))
        job = {"kind": kind, "graph": str(graph), "part": vars(self.part)}
        return job | {"export_options": self.export_options}

    def bundle_key(self, cell: Cell) -> tuple[object, ...]:
        return *super().bundle_key(cell), self.part


def job_for(kind: str, cell: Cell) -> dict[str, Any]:
    """Returns a job for the PyTorch worker. `kind` is a key of `_JOBS` in worker/jobs.py."""
    case = cell.case
    program: dict[str, Any] = {
        "file": case.file,
        "function": case.function,
        "params": dict(case.params),
    }
    program |= {"backward": case.backward, "export_options": case.export_options}
    return {"kind": kind, **program, "variant": cell.variant, "seed": cell.seed}
