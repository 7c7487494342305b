"""Drafts of a case file, made from a part of a case's exported graph."""

import json
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import msgspec
import numpy as np

from harness.bisect.reducing import values
from harness.bisect.reducing.trials import STEM
from harness.core.cell import BuildTools, Case, Cell
from harness.core.expected import Array
from harness.core.graph import Part
from harness.core.snippet import SNIPPET_FILE, TIES_FILE, Operand, Place, Snippet, case_source
from harness.core.variant import ALL_VARIANTS
from harness.frontend.cases import PythonCase
from harness.importers.file_parts import graph_of

MAX_WRITTEN_BYTES = 16 * 2**20  # of values that a case file spells out
_FILE = f"{STEM}.py"
_HEAD = '''"""Written by `numerics reduce`."""

{imports}import torch

import harness

aten = torch.ops.aten
'''
_Tie = tuple[Place, ...]


def drafts_of(cell: Cell, part: Part, tools: BuildTools) -> Iterator["PythonDraft"]:
    """Yields the part on random inputs like its own, and then on its own."""
    job = {"kind": "snippet", "graph": str(graph_of(cell, tools)), "part": vars(part)}
    directory = tools.run_job(job | {"variant": cell.variant})
    snippet = msgspec.json.decode((directory / SNIPPET_FILE).read_bytes(), type=Snippet)
    arrays = {o.name: np.load(directory / f"{o.name}.npy") for o in snippet.operands}
    is_as_is = ALL_VARIANTS[cell.variant].storage is None
    imitated = {name: values.imitation_of(array) for name, array in arrays.items()}
    actual = {name: values.draws_for(array)[-1] for name, array in arrays.items()}
    for draws in (imitated, actual):
        written = sum(arrays[name].nbytes for name in draws if draws[name] == values.ACTUAL)
        if written <= MAX_WRITTEN_BYTES:
            yield PythonDraft(snippet, draws, arrays, is_as_is)


@dataclass(frozen=True)
class PythonDraft:
    snippet: Snippet
    draws: Mapping[str, str]  # by operand
    arrays: Mapping[str, Array]  # the operands' values in the original, at their original sizes
    is_as_is: bool  # no variant casts the inputs

    @property
    def operations(self) -> list[str]:
        return self.snippet.operations

    @property
    def _function(self) -> str:
        return "_".join([STEM, *(op.split(".")[1].strip("_") for op in self.operations[-2:])])

    def _array(self, operand: Operand) -> Array:
        return np.asarray(self.arrays[operand.name][tuple(map(slice, operand.shape))])

    def files(self) -> dict[str, bytes]:
        names, inputs = self.snippet.variables, {}
        constants: list[str] = []
        for operand in self.snippet.operands:
            variable, array = names[operand.name], self._array(operand)
            dtype = operand.dtype if self.is_as_is or array.dtype.kind != "f" else None
            text, constant = values.source_of(
                self.draws[operand.name], array, dtype, f"{variable.upper()}_BYTES"
            )
            dims = ", ".join(map(str, operand.dynamic))
            inputs[variable] = f"harness.dynamic({text}, {dims})" if dims else text
            constants += filter(None, [constant])
        weights = [names[operand.name] for operand in self.snippet.operands if operand.is_weight]
        case = case_source(self._function, inputs, self.snippet.body(), weights)
        head = _HEAD.format(imports="import base64\n\n" * bool(constants))
        return {_FILE: "\n\n".join([head, case, *constants]).encode()}

    def case_in(self, directory: Path) -> Case:
        return PythonCase(self._function, _FILE, str(directory / _FILE), self._function)

    def plainer(self, *, early: bool) -> Iterator[tuple[str, "PythonDraft"]]:
        names, operands = self.snippet.variables, self.snippet.operands
        if early:
            for label, snippet in self._with_plainer_operands():
                yield label, replace(self, snippet=snippet)
        elif len(operands) > 1:
            yield "ones as all inputs", replace(self, draws=dict.fromkeys(self.draws, values.ONES))
        for operand in operands:
            own, draws = self.draws[operand.name], values.draws_for(self.arrays[operand.name])
            if own == values.ACTUAL or not early:
                for draw in draws[: draws.index(own)]:
                    shown = draw.replace("$shape", "...").replace("$count", "...").split("$")[0]
                    label = f"{names[operand.name]} from {shown}{draw.partition('$dtype')[2]}"
                    changed = replace(self, draws={**self.draws, operand.name: draw})
                    yield label.removesuffix("$reshaped"), changed

    def _with_plainer_operands(self) -> Iterator[tuple[str, Snippet]]:
        snippet, names = self.snippet, self.snippet.variables
        if sum(bool(operand.dynamic) for operand in snippet.operands) > 1:  # they may be tied
            static = tuple(replace(operand, dynamic=()) for operand in snippet.operands)
            yield "static sizes", replace(snippet, operands=static)
        for operand in snippet.operands:
            if operand.is_optional:
                yield f"without {names[operand.name]}", snippet.without(operand)
            for label, plainer in (
                ("without its cast", replace(operand, is_cast=False)),
                ("as an input", replace(operand, is_weight=False)),
                ("with static sizes", replace(operand, dynamic=())),
            ):
                if plainer != operand:
                    yield f"{names[operand.name]} {label}", snippet.with_operand(plainer)

    def ties(self, tools: BuildTools) -> Sequence[Hashable]:
        found = tools.run_job({"kind": "ties", "snippet": msgspec.to_builtins(self.snippet)})
        return [
            tuple(sorted(map(tuple, tie))) for tie in json.loads((found / TIES_FILE).read_text())
        ]

    def size_of(self, tie: Hashable) -> int:
        return self.snippet.unit_of(cast(_Tie, tie))

    def resized(self, tie: Hashable, size: int) -> Sequence["PythonDraft"]:
        return [replace(self, snippet=self.snippet.scaled(cast(_Tie, tie), size))]

    def name_of(self, tie: Hashable) -> str:
        names, places = self.snippet.variables, cast(_Tie, tie)
        axes = [(o, axis) for o in self.snippet.operands for own, axis in places if own == o.name]
        if axes:
            return f"axis {axes[0][1]} of {names[axes[0][0].name]}"
        step = next(step for step in self.snippet.steps if step.name == places[0][0])
        return f"a size that {step.op.split('.')[1]} is given"
