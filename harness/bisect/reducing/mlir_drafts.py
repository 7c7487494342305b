"""Drafts of an MLIR file, made from a part of a file. Sizes are changed in the text."""

import io
import json
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

import numpy as np

from harness.bisect.reducing.trials import STEM
from harness.core.bundle import Bundle, TensorType
from harness.core.cell import BuildTools, Case, Cell
from harness.core.expected import Array
from harness.core.graph import Part
from harness.core.mlir_text import STRING, without_locations
from harness.core.reading import PART_FILE, PART_VALUES_FILE
from harness.importers.cases import MlirCase
from harness.importers.file_parts import FilePart
from harness.importers.parameters import spell_archive

_FILE = f"{STEM}.mlir"
_SHAPE = r"(?<=tensor<)(?:(?:\d+|\?)x)+|(?<=tensor<\[)[\d?, ]+"
# In turn: what is left alone, a type's sizes, a constant that is named after its value, a number.
_TOKEN = re.compile(
    rf"{STRING}|({_SHAPE})|%(?:int|c)(\d+)(?![^\W_])|(?<![\w.%#^$@-])(\d+)(?![\w.])"
)
_LARGEST_AXIS = 4  # a number up to this is more likely an axis than a size
_LARGEST_WINDOW = 8


def drafts_of(cell: Cell, part: Part, tools: BuildTools) -> Iterator["MlirDraft"]:
    """Yields the part with its weights as arguments, then as it is, then on its own inputs."""
    for lifted in (True, False):
        case = FilePart.of(cell.case, replace(part, lifted=lifted))
        whole, cut = case.cut(cell, tools)
        operations = json.loads((cut / PART_VALUES_FILE).read_text("utf-8"))["operations"]
        draft = MlirDraft((cut / PART_FILE).read_text("utf-8"), operations, whole, cell.toolchain)
        yield draft
    yield replace(draft, inputs=_inputs_of(case.unread(cell, tools)))


def uncut(cell: Cell, bundle: Bundle, operations: list[str]) -> Iterator["MlirDraft"]:
    """Yields the whole file, for a fault that needs its other functions or several calls."""
    text = without_locations(bundle.program.read_text("utf-8"))
    calls = ",".join(call.function for call in bundle.sequence if not call.reads_state)
    operations = operations or re.findall(r'^\s*%.*? = "?(\w+\.[\w.]+)', text, re.MULTILINE)
    draft = MlirDraft(text, operations, bundle, cell.toolchain, calls)
    yield draft
    yield replace(draft, inputs=_inputs_of(bundle))


def _inputs_of(bundle: Bundle) -> list[Array]:
    return [bundle.input(index) for index in range(len(bundle.inputs))]


@dataclass(frozen=True)
class MlirDraft:
    original: str
    operations: list[str]
    whole: Bundle  # it has the parameter archives
    toolchain: str | None
    function: str = ""
    inputs: Sequence[Array] = ()  # at their original sizes; with none, they are generated
    sizes: Mapping[int, int] = field(default_factory=dict)  # the new size for each original one
    in_numbers: frozenset[int] = frozenset()  # those that change outside of types too

    @property
    def _text(self) -> str:
        def changed(token: re.Match[str]) -> str:
            shape, named, number = token.groups()
            if shape:
                return re.sub(r"\d+", lambda n: str(self.sizes.get(int(n[0]), n[0])), shape)
            if (old := int(named or number or 0)) not in self.in_numbers:
                return token[0]
            return f"%size{sorted(self.in_numbers).index(old)}" if named else str(self.sizes[old])

        return _TOKEN.sub(changed, self.original)

    @property
    def _arrays(self) -> dict[str, Array]:
        cropped = (a[tuple(slice(self.sizes.get(n, n)) for n in a.shape)] for a in self.inputs)
        arrays = enumerate(map(np.asarray, cropped))
        return {f"input_{n}{TensorType.of(array).suffix}": array for n, array in arrays}

    @property
    def _archives(self) -> Sequence[tuple[str, str]]:
        return self.whole.parameters if "parameter.named" in self.original else ()

    def files(self) -> dict[str, bytes]:
        files = {_FILE: self._text.encode()}
        for name, array in self._arrays.items():
            np.save(saved := io.BytesIO(), array)
            files[name] = saved.getvalue() if name.endswith(".npy") else array.tobytes()
        return files | {n: (self.whole.directory / n).read_bytes() for _, n in self._archives}

    def case_in(self, directory: Path) -> Case:
        inputs = (TensorType.of(a).as_argument(str(directory / n)) for n, a in self._arrays.items())
        return MlirCase(
            *(STEM, _FILE, str(directory / _FILE), self.function),
            inputs=tuple(inputs),
            parameters=tuple(spell_archive(s, str(directory / n)) for s, n in self._archives),
            toolchain=self.toolchain,
        )

    def plainer(self, *, early: bool) -> Iterator[tuple[str, "MlirDraft"]]:
        if self.inputs and not early:
            yield "generated inputs", replace(self, inputs=())

    @property
    def _original_sizes(self) -> list[int]:
        shapes = " ".join(re.findall(_SHAPE, self.original))
        return sorted({int(size) for size in re.findall(r"\d+", shapes)} - {0, 1})

    def ties(self, _tools: BuildTools) -> Sequence[Hashable]:
        # Without a reference of its own, nothing tells whether a changed file is still valid.
        return self._original_sizes if self.whole.read_from else []

    def size_of(self, tie: Hashable) -> int:
        return self.sizes.get(cast(int, tie), cast(int, tie))

    def resized(self, tie: Hashable, size: int) -> Sequence["MlirDraft"]:
        """Changes it alone, or with its multiples as in a reshape, or as under a window."""
        old, own = cast(int, tie), self.size_of(tie)
        larger = {n: self.size_of(n) for n in self._original_sizes if n > old}
        ways = [
            {},
            {n: now // own * size for n, now in larger.items() if now % own == 0},
            {n: now - own + size for n, now in larger.items() if 0 < now - own < _LARGEST_WINDOW},
        ]
        drafts: dict[str, MlirDraft] = {}
        for changes in ({old: size, **way} for way in ways):
            in_types = replace(self, sizes={**self.sizes, **changes})
            everywhere = replace(in_types, in_numbers=self.in_numbers | changes.keys())
            for draft in (everywhere, in_types)[:: 1 if old > _LARGEST_AXIS else -1]:
                drafts.setdefault(draft._text, draft)
        return list(drafts.values())

    def name_of(self, tie: Hashable) -> str:
        return f"the size that was {tie}"
