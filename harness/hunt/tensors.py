"""A program under construction, as source text, with the shape of each of its tensors."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

from harness.core.snippet import case_source

SMALL = (1, 1, 2, 3, 4, 5, 7, 8)
TILES = (8, 15, 16, 16, 17, 31, 32, 32, 33, 63, 64, 64, 65)
LARGE = (96, 127, 128, 129, 192, 255, 256, 257, 512, 1280)
# Large values overflow sums, and small ones meet epsilons.
MAGNITUDES = (1, 1, 8, 300, 1e-3)
Shape = tuple[int, ...]


class Dynamic(int):
    """A size that the compiler is not told. Every input that has it is marked."""


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: Shape

    def __str__(self) -> str:
        return self.name

    @property
    def static_axes(self) -> list[int]:
        return static_axes(self.shape)


def static_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if not isinstance(size, Dynamic)]


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    return *shape[:axis], size, *shape[axis + 1 :]


class Builder:
    def __init__(self, rng: random.Random, *, is_bare: bool = False) -> None:
        self.rng, self.is_bare = rng, is_bare
        self._inputs: dict[str, str] = {}
        self._weights: list[str] = []
        self._body: list[str] = []
        self._may_be_dynamic, self._may_be_large = self.chance(0.25), self.chance(0.5)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def small(self) -> int:
        return self.rng.choice(SMALL)

    def size(self, *, may_be_large: bool = True) -> int:
        """Returns a size at or beside a tile's edge. At most one in a program is large."""
        if may_be_large and self._may_be_large and self.chance(0.6):
            self._may_be_large = False
            return self.rng.choice(LARGE)
        return self.rng.choice(TILES if self.chance(0.7) else SMALL)

    def free(self, size: int) -> int:
        """Returns a size that nothing constrains, and that may therefore be dynamic."""
        if self._may_be_dynamic and size > 1 and self.chance(0.7):
            self._may_be_dynamic = False
            return Dynamic(size)
        return size

    def given(self, expression: str, shape: Shape, *, is_weight: bool = False) -> Tensor:
        name = f"{'w' if is_weight else 'x'}{len(self._inputs)}"
        if dims := [str(axis) for axis in range(len(shape)) if axis not in static_axes(shape)]:
            expression = f"harness.dynamic({expression}, {', '.join(dims)})"
        elif is_weight:
            self._weights.append(name)
        self._inputs[name] = expression
        return Tensor(name, shape)

    def normal(self, shape: Shape, std: float = 1.0, *, is_weight: bool = False) -> Tensor:
        scale = f" * {std:.2g}" * (std != 1)
        return self.given(f"torch.randn({list(shape)}){scale}", shape, is_weight=is_weight)

    def weight(self, shape: Shape, terms: int = 1) -> Tensor:
        """Returns a constant or an input, scaled so that a sum of `terms` products stays near 1."""
        return self.normal(shape, 1 / math.sqrt(terms), is_weight=self.chance(0.3))

    def let(self, expression: str, shape: Sequence[int]) -> Tensor:
        result = Tensor(f"y{len(self._body)}", tuple(shape))
        self._body.append(f"{result} = {expression}")
        return result

    def do(self, statement: str) -> None:
        self._body.append(statement)

    def source(self, name: str, outputs: Sequence[Tensor]) -> str:
        returned = [f"return {', '.join(map(str, outputs))}"] * bool(outputs)
        return case_source(name, self._inputs, [*self._body, *returned], self._weights)
