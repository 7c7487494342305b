"""A small PyTorch program as text that can be edited without torch, and written as a case file.

In each template, `$t3` stands for an operand or a step, and `$n0` for one of a step's sizes.
"""

import collections
import keyword
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from string import Template
from typing import Self

SNIPPET_FILE, TIES_FILE, SAMPLES_FILE = "snippet.json", "ties.json", "samples.json"
_NAME = re.compile(r"\$(t\d+)")
_TAKEN = ("torch", "harness", "aten", "program", "base64", "bytearray")
# An operand's axis, or one of a step's sizes: the name of either, and an index.
Place = tuple[str, int]


@dataclass(frozen=True)
class Operand:
    name: str
    label: str  # what the first operation that reads it calls it
    shape: tuple[int, ...]
    dtype: str  # as in torch.float16, and as the program sees it
    is_cast: bool = False  # the variant stores another type, so the program converts it
    is_weight: bool = False
    is_optional: bool = False
    dynamic: tuple[int, ...] = ()


@dataclass(frozen=True)
class Step:
    name: str
    op: str
    call: str
    sizes: tuple[int, ...] = ()
    is_update: bool = False


@dataclass(frozen=True)
class Snippet:
    operands: tuple[Operand, ...]
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]

    @property
    def operations(self) -> list[str]:
        casts = ["aten.to.dtype" for operand in self.operands if operand.is_cast]
        return [*casts, *(step.op for step in self.steps)]

    @property
    def sizes(self) -> dict[Place, int]:
        owners = [(o.name, o.shape) for o in self.operands], [(s.name, s.sizes) for s in self.steps]
        return {(name, i): n for each in owners for name, own in each for i, n in enumerate(own)}

    def resized(self, sizes: Mapping[Place, int]) -> Self:
        def changed(name: str, own: Sequence[int]) -> tuple[int, ...]:
            return tuple(sizes.get((name, index), size) for index, size in enumerate(own))

        return replace(
            self,
            operands=tuple(replace(o, shape=changed(o.name, o.shape)) for o in self.operands),
            steps=tuple(replace(s, sizes=changed(s.name, s.sizes)) for s in self.steps),
        )

    def scaled(self, tie: Sequence[Place], unit: int) -> Self:
        """Returns it with sizes that keep their proportions, and have `unit` as their divisor."""
        sizes, old = self.sizes, self.unit_of(tie)
        return self.resized({place: sizes[place] // old * unit for place in tie})

    def unit_of(self, tie: Sequence[Place]) -> int:
        return math.gcd(*map(self.sizes.__getitem__, tie))

    def with_operand(self, new: Operand) -> Self:
        return replace(
            self, operands=tuple(new if o.name == new.name else o for o in self.operands)
        )

    def without(self, optional: Operand) -> Self:
        def edited(step: Step) -> Step:
            return replace(step, call=re.sub(rf"\${optional.name}\b", "None", step.call))

        return replace(self, steps=tuple(map(edited, self.steps))).pruned()

    def pruned(self) -> Self:
        """Returns it without what neither an output nor an update needs."""
        needed = set(_NAME.findall(" ".join(self.outputs)))
        steps: list[Step] = []
        for step in reversed(self.steps):
            if step.is_update or step.name in needed:
                needed.update(_NAME.findall(step.call))
                steps.insert(0, step)
        operands = tuple(operand for operand in self.operands if operand.name in needed)
        return replace(self, operands=operands, steps=tuple(steps))

    @property
    def variables(self) -> dict[str, str]:
        """The name in the source of each operand and step."""
        labels = {operand.name: operand.label for operand in self.operands}
        labels |= {step.name: "y" for step in self.steps if not step.is_update}
        counts, seen = collections.Counter(labels.values()), collections.Counter[str]()
        for name, label in labels.items():
            seen[label] += 1
            if counts[label] > 1 or keyword.iskeyword(label) or label in _TAKEN:
                labels[name] = f"{label}{'_' * label[-1].isdigit()}{seen[label]}"
        return labels

    def body(self) -> list[str]:
        """Returns the program's statements."""
        names = self.variables
        names |= {o.name: f"{names[o.name]}.to({o.dtype})" for o in self.operands if o.is_cast}
        lines: list[str] = []
        for step in self.steps:
            sizes = {f"n{index}": size for index, size in enumerate(step.sizes)}
            call = Template(step.call).substitute(names | sizes)
            if step is self.steps[-1] and self.outputs == (f"${step.name}",):
                return [*lines, f"return {call}"]
            lines.append(call if step.is_update else f"{names[step.name]} = {call}")
        returned = Template(", ".join(self.outputs)).substitute(names)
        return [*lines, *[f"return {returned}"] * bool(returned)]


def case_source(
    name: str, inputs: Mapping[str, str], body: Iterable[str], weights: Iterable[str] = ()
) -> str:
    """Returns a case function. `inputs` has the expression for each, and for each of `weights`."""
    given = [variable for variable in inputs if variable not in weights]
    lines = ["@harness.case", f"def {name}():"]
    lines += [f"    {variable} = {expression}" for variable, expression in inputs.items()]
    lines += [*[""] * bool(inputs), f"    def program({', '.join(given)}):"]
    lines += [f"        {statement}" for statement in body]
    listed = ", ".join(given) + "," * (len(given) == 1)
    return "\n".join([*lines, "", f"    return program, ({listed})", ""])


def literal(values: object) -> str:
    """Returns source for a number, or for nested lists of them."""
    return re.sub(r"\b(inf|nan)\b", r"torch.\1", repr(values))
