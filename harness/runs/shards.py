"""Splits a run's cells into shards for separate machines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.core.cell import Cell, canonical
from harness.core.errors import UsageError
from harness.iree.flags import named_files
from harness.pipeline.evaluator import Evaluator
from harness.runs.software import software
from harness.runs.store import cell_key
from harness.runs.stored_record import MAX_SHARDS
from harness.system.cache import key_of
from harness.system.files import file_hash


@dataclass(frozen=True)
class Shard:
    index: int  # from 1
    count: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        numbers = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]) <= MAX_SHARDS:
            raise UsageError(
                f"--shard {text} is not I/N, with I from 1 to N and N up to {MAX_SHARDS}. "
                "The parts of three are 1/3, 2/3 and 3/3."
            )
        return cls(int(numbers[1]), int(numbers[2]))

    def positions(self, cells: Sequence[Cell]) -> list[int]:
        """Returns this shard's cell indices, round-robin by case.

        A case's cells stay together, since they share bundles and diagnose each other.
        """
        cases = [(cell.case.id, canonical(cell.case.params)) for cell in cells]
        own = set(sorted(set(cases))[self.index - 1 :: self.count])
        return [position for position, case in enumerate(cases) if case in own]

    def describe(self, cells: Sequence[Cell], evaluator: Evaluator) -> dict[str, Any]:
        """Returns the `shard` entry of run.json. `whole` must be equal in all shards of a run."""
        toolchain, settings = evaluator.prepare(cells[0]).toolchain, evaluator.settings
        flags = {flag for cell in cells for flag in (*cell.flags, *cell.runtime_flags)}
        named = [Path(name) for flag in flags for name in named_files(flag)]
        within = [file for path in named if path.is_dir() for file in path.iterdir()]
        cases = dict.fromkeys(cell.case for cell in cells)
        whole = {
            "cells": key_of([(*cell_key(cell), cell.runtime_flags) for cell in cells]),
            "case files": _contents([Path(file) for file in {cell.case.file for cell in cells}]),
            "tensor files": key_of([case.fingerprint() for case in cases]),
            "files that flags name": _contents([*named, *within]),
            "IREE": key_of(toolchain.version, toolchain.commit),
            "harness or libraries": key_of(software()),
            "--budget or --compile-only": key_of(str(settings.budget), settings.compile_only),
            "--launcher-emulates": key_of(settings.launcher_emulates),
        }
        return {**vars(self), "whole": whole, "positions": self.positions(cells)}


def _contents(paths: Sequence[Path]) -> str:
    return key_of(sorted(file_hash(path) for path in paths if path.is_file()))
