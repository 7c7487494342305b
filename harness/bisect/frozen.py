"""Saves a bundle and its fault for `git bisect run`, and tests each build against them."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.bisect.fault import Fault, Seen, describe
from harness.bisect.probing import NoAnswer, Prober
from harness.core.cell import BuildTools, Case, Cell
from harness.core.errors import UsageError
from harness.core.stored_results import result_from_json
from harness.iree.flags import with_files_copied
from harness.pipeline.evaluator import Evaluator
from harness.runs.store import require_empty_directory, writing_to
from harness.system.cache import key_of
from harness.system.files import file_hash, read_text

FORMAT = 1
_RECORD, _BUNDLE = "fault.json", "bundle"


def fault_to_freeze(
    cells: Sequence[Cell], prober: Prober, old: str | None, new: str | None
) -> tuple[Cell, Fault, bool]:
    """Returns a cell, its fault, and whether the fault is in the `old` toolchain.

    Given `old` or `new`, the fault is a failure or drift that only one of the two shows.
    """
    if not (old or new):
        return *prober.first_failure(cells), False
    for cell in cells:
        ends = [replace(cell, toolchain=name or cell.toolchain) for name in (old, new)]
        before, after = prober.results(ends, lambda end: f"{end.name} with {end.toolchain}")
        if fault := Fault.between(before, after) or Fault.between(after, before):
            prober.confirm(fault, *ends)
            return cell, fault, fault.example is before
    raise NoAnswer("There is nothing to freeze: no cell differs between --old and --new.")


def freeze(cell: Cell, fault: Fault, evaluator: Evaluator, directory: Path) -> None:
    require_empty_directory(directory)
    source = evaluator.with_reference(cell, evaluator.bundle(cell)).directory
    settings = evaluator.settings
    limits = {"timeout": settings.timeout, "budget": settings.budget}
    with writing_to(directory):
        ignored = shutil.ignore_patterns("seal.json")
        shutil.copytree(source, directory / _BUNDLE, ignore=ignored)
        record = {
            "format": FORMAT,
            "flags": [with_files_copied(f, directory, absolute=True) for f in cell.flags],
            "runtime_flags": [
                with_files_copied(f, directory, absolute=True) for f in cell.runtime_flags
            ],
            "settings": {name: str(value) for name, value in limits.items() if value is not None},
            "devices": settings.devices,
            "example": fault.example.to_json(),
            "drifted_from": fault.drifted_from and fault.drifted_from.to_json(),
            "files": {file.name: file_hash(file) for file in (directory / _BUNDLE).iterdir()},
        }
        (directory / _RECORD).write_text(json.dumps(record, indent=1), "utf-8")


@dataclass(frozen=True, kw_only=True)
class FrozenCase(Case):
    """A bundle saved by --freeze. It is copied into the cache, where the runtime reads it."""

    bundle: Path
    key: str

    def build(self, cell: Cell, tools: BuildTools) -> Path:
        def copy(entry: Path) -> None:
            shutil.copytree(self.bundle, entry, dirs_exist_ok=True)

        return tools.cached(self.key, copy)


class Frozen:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        try:
            record = json.loads(read_text(directory / _RECORD, "frozen fault"))
            if record["format"] != FORMAT:
                raise UsageError(f"{directory} has format {record['format']}. Upgrade numerics.")
            before = record["drifted_from"] and result_from_json(record["drifted_from"])
            self.fault = Fault(result_from_json(record["example"]), before)
            self._flags = tuple(record["flags"]), tuple(record["runtime_flags"])
            self.settings: dict[str, Any] = {k: float(v) for k, v in record["settings"].items()}
            self.settings["devices"] = record["devices"]
            self._files = {file.name: file_hash(file) for file in (directory / _BUNDLE).iterdir()}
            if self._files != record["files"]:
                raise ValueError
        except (ValueError, KeyError, TypeError, OSError):
            raise UsageError(f"{directory} is damaged. Make it again with --freeze.") from None

    def try_on(self, build: str, evaluator: Evaluator) -> tuple[Seen, str]:
        """Tests a build for the fault. UNKNOWN if the build is broken, flaky or lacks a flag."""
        example = self.fault.example
        bundle, key = self._directory / _BUNDLE, key_of(self._files)
        case = FrozenCase(example.case, example.case_id, "", bundle=bundle, key=key)
        cell = Cell(case, example.variant, example.backend, *self._flags, toolchain=build)
        try:
            first, second = (evaluator.evaluate(cell).result for _ in range(2))
        except UsageError as error:
            return Seen.UNKNOWN, str(error)
        then, now = example.executed_on, first.executed_on
        if then and now and then != now:
            return Seen.UNKNOWN, f"its device is {now}, and that of the frozen fault is {then}"
        if self.fault.seen_in(first) != self.fault.seen_in(second):
            return Seen.UNKNOWN, f"flaky: {describe(first)}, and then {describe(second)}"
        return self.fault.seen_in(first), describe(first)
