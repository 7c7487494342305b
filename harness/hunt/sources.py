"""The programs of a hunt. The seed and a program's number decide it, its cell and its flags."""

import json
import math
import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.backends.registry import parse_backend
from harness.core import extras
from harness.core.cell import Case, Cell
from harness.core.errors import CellError, UsageError
from harness.core.snippet import SAMPLES_FILE
from harness.frontend.builder import Builder
from harness.frontend.cases import PythonCase
from harness.frontend.sweep import parse_assignments
from harness.hunt.graphs import graph_source
from harness.hunt.tensors import LARGE, MAGNITUDES, SMALL, TILES
from harness.iree.spellings import flag_name, respell
from harness.pipeline.evaluator import Evaluator
from harness.runs import planning, selection, store
from harness.runs.presets import all_presets, candidate_fix_flags, preset_flags
from harness.runs.request import Request

GRAPHS, OPINFO, CATALOGUE = SOURCES = ("graphs", "opinfo", "catalogue")
# This many programs in a row share their flags, since each new set is tried out first.
_BLOCK = 24
_FIRST_BARE, _LEAST_BARE, _BARE_HALVES_AFTER = 0.8, 0.2, 250  # shares of graphs; programs
_HEAD = '''"""Written by `numerics hunt`."""

import torch
import torch.nn.functional as F

import harness


'''
_SAMPLING_SECONDS = 600
_OPERATORS_AT_ONCE, _SAMPLES_AT_ONCE = 80, 68  # some operators have no sample that can be a case
_MOST_WORK = 2**21  # the product of a changed case's sizes


def chosen_sources(named: Sequence[str], request: Request) -> list[str]:
    """Selectors alone choose the catalogue's part. OpInfo is left out if its extra is missing."""
    selects, missing = (
        request.selectors or request.suites or request.sets,
        extras.why_missing("hunt"),
    )
    if OPINFO in named and missing:
        raise UsageError(f"--source {OPINFO} needs the extra `hunt`: {missing}.")
    if selects and named and CATALOGUE not in named:
        raise UsageError(f"selectors and --set are for --source {CATALOGUE}. Add it, or drop them.")
    default = [CATALOGUE] if selects else [s for s in SOURCES if s != OPINFO or not missing]
    return [source for source in SOURCES if source in (named or default)]


def _rng(*seeds: object) -> random.Random:
    return random.Random(repr(seeds))


def generated(seed: int, number: int) -> str:
    """Bare programs come mostly first. A fault of one operation needs no search there, and once
    it is found, it explains the larger programs that have it.
    """
    rng = _rng(seed, GRAPHS, number)
    share = max(_FIRST_BARE * 0.5 ** (number / _BARE_HALVES_AFTER), _LEAST_BARE)
    return graph_source("graph", rng, is_bare=rng.random() < share)


class Sources:
    def __init__(
        self, names: Sequence[str], seed: int, request: Request, directory: Path, builder: Builder
    ) -> None:
        # Generated graphs take twice the share of each other source.
        self._turns = [*names, *[GRAPHS] * (GRAPHS in names)]
        self._seed, self._request, self._directory = seed, request, directory
        self._samples: dict[int, list[tuple[str, str]]] = {}
        self._families = _families(request, builder) if CATALOGUE in names else []

    def cell(self, number: int, templates: Sequence[Cell], evaluator: Evaluator) -> Cell:
        """Returns one of the program's cells. Most faults show in several, so more programs find
        more than more cells do. A backend with two chips gets no more than one with none.
        """
        by_backend: dict[str, list[Cell]] = {}
        for cell in planning.cells_of(self.cases(number, evaluator.builder), templates):
            by_backend.setdefault(parse_backend(cell.backend)[0].name, []).append(cell)
        rng = _rng(self._seed, "cell", number)
        cell = rng.choice(rng.choice(list(by_backend.values())))
        return self.with_flags(cell, number // _BLOCK, evaluator)

    def cases(self, number: int, builder: Builder) -> list[Case]:
        """Returns the program, once for each choice of export options."""
        round_, place = divmod(number, len(self._turns))
        source = _rng(self._seed, "sources", round_).sample(self._turns, len(self._turns))[place]
        if source == CATALOGUE:
            rng = _rng(self._seed, source, number)
            case = _changed(rng.choice(rng.choice(self._families)), rng, builder)
        elif source == OPINFO:
            case = self._written(number, *self._sample(round_, builder))
        else:
            case = self._written(number, "graph", generated(self._seed, number))
        return selection.with_export_options([case], self._request)

    def _written(self, number: int, function: str, source: str) -> Case:
        file = self._directory / f"{number}_{function}.py"
        with store.writing_to(self._directory):
            self._directory.mkdir(parents=True, exist_ok=True)
            file.write_text(_HEAD + source, "utf-8")
        identity = f"{function}_{number}", selection.id_in_file(file, function)
        return PythonCase(*identity, str(file.resolve()), function)

    def forget(self, number: int) -> None:
        """Removes a program's file. Its number gives it again."""
        for file in self._directory.glob(f"{number}_*.py"):
            file.unlink()

    def _sample(self, position: int, builder: Builder) -> tuple[str, str]:
        """Goes through the operators in a random order, with new samples on each pass."""
        chunk, place = divmod(position, _SAMPLES_AT_ONCE)
        samples = self._samples_of(chunk, builder)
        return samples[place % len(samples)]

    def _samples_of(self, chunk: int, builder: Builder) -> list[tuple[str, str]]:
        if chunk not in self._samples:
            span = {"start": chunk * _OPERATORS_AT_ONCE, "count": _OPERATORS_AT_ONCE}
            job = {"kind": "samples", "seed": self._seed, **span}
            try:
                listing = builder.run_job(job, _SAMPLING_SECONDS) / SAMPLES_FILE
            except CellError as error:
                raise UsageError(
                    f"PyTorch's operator tests do not load: {error.cause}. Leave them out, with "
                    f"--source {GRAPHS} --source {CATALOGUE}."
                ) from None
            self._samples[chunk] = json.loads(listing.read_text("utf-8"))
        return self._samples[chunk]

    def with_flags(self, template: Cell, block: int, evaluator: Evaluator) -> Cell:
        """Adds a block's flags, if the compiler takes them. Every other block has none."""
        if block % 2 == 0:
            return template
        rng, prepared = _rng(self._seed, "flags", block), evaluator.prepare(template)
        where = prepared.backend.name, prepared.target.name
        level = [f"--iree-opt-level=O{rng.randint(1, 3)}"]
        preset = preset_flags(rng.choice(list(all_presets({}))), {}, *where)
        switches = rng.sample(candidate_fix_flags(*where), 2)
        drawn = rng.choice([level, level, switches, [*switches, *level], preset])
        given = set(map(flag_name, template.flags))
        flags = {
            flag_name(flag): flag
            for flag in drawn
            if flag_name(flag) not in given and respell(flag, prepared.toolchain.compiler_flags)
        }
        cell = replace(template, flags=(*template.flags, *flags.values()))
        try:
            evaluator.prepare(cell)
        except UsageError:
            return template
        return cell


def _families(request: Request, builder: Builder) -> list[list[Case]]:
    """Returns the selected cases by function, so that a common kind of layer is not favoured."""
    selects = request.selectors or request.suites
    cases, files = selection.select(
        request if selects else replace(request, suites=("full",)), builder.declared_in
    )
    if fixed := next((case for case in (*files, *cases) if not case.has_graph), None):
        raise UsageError(f"{fixed.name} is MLIR, with no sizes to change. Select PyTorch cases.")
    families: dict[tuple[str, str], list[Case]] = {}
    for case in selection.swept(cases, parse_assignments(request.sets), builder.declared_in):
        families.setdefault((case.file, case.function), []).append(case)
    return list(families.values())


def _changed(case: Case, rng: random.Random, builder: Builder) -> Case:
    """Returns the case with other sizes, switches and magnitudes. What --set gave stays."""
    declared = builder.declared_in(Path(case.file))[case.function].defaults if case.function else {}
    params = {k: v for k, v in {**declared, **case.params}.items() if k not in case.overridden}
    changes: dict[str, Any] = {}
    for name, value in params.items():
        if type(value) is int and value > max(SMALL) and rng.random() < 0.7:
            changes[name] = rng.choice([n for n in (*SMALL, *TILES, *LARGE) if n <= 4 * value])
        elif type(value) is bool and rng.random() < 0.2:
            changes[name] = not value
        elif name == "std":
            changes[name] = rng.choice(MAGNITUDES) * 1.0
    sizes = {name: value for name, value in (params | changes).items() if type(value) is int}
    while math.prod(max(size, 1) for size in sizes.values()) > _MOST_WORK:
        largest = max(sizes, key=sizes.__getitem__)
        sizes[largest] = changes[largest] = sizes[largest] // 2
    return case.with_params(changes)
