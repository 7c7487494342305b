"""Evaluates a nest's sums: as a convolution, as a contraction, or term by term."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from iree.compiler import ir
from torch import Tensor

from harness.frontend.worker.accumulation import in_sequence
from harness.frontend.worker.readers.linalg.affine import Index, loops_of
from harness.frontend.worker.readers.linalg.nests import Nest
from harness.frontend.worker.readers.linalg.spaces import (
    Space,
    arranged,
    read,
    rearranged,
    size_of,
    spread_over,
    with_range,
)
from harness.frontend.worker.readers.linalg.values import bits_of, has_any, is_given

_SIGNS = {"arith.addf": 1, "arith.addi": 1, "arith.subf": -1, "arith.subi": -1}
_CONVOLUTIONS = (torch.conv1d, torch.conv2d, torch.conv3d)


class _Window(NamedTuple):
    """An index of the form `position * stride + tap * dilation + offset`."""

    position: int
    tap: int
    stride: int
    dilation: int
    offset: int


@dataclass(frozen=True)
class Sum:
    """An output to which each point adds terms. A term has a sign, and one or two factors."""

    nest: Nest
    output: int
    terms: list[tuple[int, list[ir.Value]]]

    @classmethod
    def of(cls, nest: Nest, output: int) -> "Sum | None":
        value, terms = nest.yielded[output], []
        if bits_of(value.type) not in (8, 16, 32, 64):
            return None
        while value != nest.carried[output]:
            if (op := nest.definitions.get(value)) is None:
                return None
            *factors, value = op.operands or [value]
            if op.name in _SIGNS and nest.is_carried(factors[0]):
                factors, value = [value], factors[0]
            elif op.name not in ("arith.addf", "arith.addi", "math.fma"):
                return None
            if any(map(nest.is_carried, factors)):
                return None
            product = nest.definitions.get(factors[0]) if len(factors) == 1 else None
            if product and product.name in ("arith.mulf", "arith.muli"):
                factors = list(product.operands)
            terms.append((_SIGNS.get(op.name, 1), factors))
        return cls(nest, output, terms) if terms else None

    def largest(self, space: Space) -> int:
        """Returns how many elements the largest tensor has that the evaluation makes."""
        sizes = [0]
        for _, factors in self.terms:
            if self._contracts(factors, space):
                is_convolution = self._windows(factors, space) is not None
                sizes += [size_of(space, self.nest.loops(f)) for f in factors if not is_convolution]
            else:
                loops = self.nest.loops(*factors).union(self.nest.reduced(self.output, space))
                sizes.append(size_of(space, loops))
        return max(sizes)

    def added_to(self, start: Tensor, space: Space) -> Tensor:
        reduced = self.nest.reduced(self.output, space)
        total = None if is_given(start) and not has_any(lambda: start != 0) else start
        for sign, factors in self.terms:
            part = self._sum(factors, reduced, space) if reduced else self._term(factors, space)
            part = part if sign > 0 else -part
            with in_sequence(size_of(space, reduced)):
                total = part if total is None else total + part
        assert total is not None
        return total

    def _term(self, factors: list[ir.Value], space: Space) -> Tensor:
        first, *rest = self.nest.values(factors, space, {})
        return torch.as_tensor(first * rest[0] if rest else first)

    def _sum(self, factors: list[ir.Value], reduced: list[int], space: Space) -> Tensor:
        nest, count = self.nest, size_of(space, reduced)
        if not self._contracts(factors, space):
            terms = spread_over(
                self._term(factors, space), space, {*nest.loops(*factors), *reduced}
            )
            with in_sequence(count):
                return terms.sum(reduced, keepdim=True, dtype=terms.dtype)
        if found := self._windows(factors, space):
            return self._convolved(*found, space)
        values = zip(nest.values(factors, space, {}), factors, strict=True)
        left, right = (spread_over(value, space, nest.loops(factor)) for value, factor in values)
        every, kept = list(range(len(space))), sorted(nest.loops(*factors) - set(reduced))
        with in_sequence(count):
            return rearranged(torch.einsum(left, every, right, every, kept), kept, space)

    def _contracts(self, factors: list[ir.Value], space: Space) -> bool:
        loops = [self.nest.loops(factor) for factor in factors]
        reduced = self.nest.reduced(self.output, space)
        return len(set(loops)) == 2 and all(own.issuperset(reduced) for own in loops)

    def _windows(
        self, factors: list[ir.Value], space: Space
    ) -> tuple[ir.Value, ir.Value, dict[int, _Window]] | None:
        """Returns the image, the filter and the windows by dimension, if the image has any."""
        nest, kept = self.nest, self.nest.kept[self.output]
        for image, weights in (factors, factors[::-1]):
            sources = [source for source in nest.sources(image) if nest.loops(source)]
            indices = nest.maps.get(sources[0], ()) if len(sources) == 1 else ()
            windows = {n: w for n, index in enumerate(indices) if (w := _window(index, kept))}
            sliding = [loop for w in windows.values() for loop in (w.position, w.tap)]
            others = loops_of([index for n, index in enumerate(indices) if n not in windows])
            if (
                0 < len(windows) <= len(_CONVOLUTIONS)
                and len(set(sliding) - others) == len(sliding)
                and nest.loops(weights).isdisjoint(sliding[::2])
            ):
                return image, weights, windows
        return None

    def _convolved(
        self, image: ir.Value, weights: ir.Value, windows: dict[int, _Window], space: Space
    ) -> Tensor:
        nest, kept = self.nest, self.nest.kept[self.output]
        (source,) = (each for each in nest.sources(image) if nest.loops(each))
        # The image is computed once for each of its elements, and not for each window.
        indices, covered = list(nest.maps[source]), space
        for dim, w in windows.items():
            first, last = (
                w.offset + space[w.position][n] * w.stride + space[w.tap][n] * w.dilation
                for n in (0, -1)
            )
            indices[dim] = Index(f"d{w.position}")
            covered = with_range(covered, w.position, range(first, last + 1))
        (x,) = nest.values([image], space, {source: read(nest.operands[source], indices, covered)})
        (y,) = nest.values([weights], space, {})

        places, taps, strides, dilations, _ = map(list, zip(*windows.values(), strict=True))
        in_x, in_y = loops_of(indices) - set(places), nest.loops(weights) - set(taps)
        batch, groups, features = (
            sorted(s & kept) for s in (in_x - in_y, in_x & in_y, in_y - in_x)
        )
        channels = sorted(in_x - kept)
        x = spread_over(x, covered, loops_of(indices))
        x = arranged(x, [batch, groups + channels, *([n] for n in places)])
        y = spread_over(y, space, nest.loops(weights))
        y = arranged(y, [groups + features, channels, *([n] for n in taps)])
        dtype, convolve = x.dtype, _CONVOLUTIONS[len(windows) - 1]
        if not dtype.is_floating_point:
            x, y = x.long(), y.long()
        with in_sequence(size_of(space, channels + taps)):
            result = convolve(x, y, None, strides, 0, dilations, size_of(space, groups))
        return rearranged(result.to(dtype), batch + groups + features + places, space)


def _window(index: Index, kept: frozenset[int]) -> _Window | None:
    factors, offset = index.linear() or ({}, 0)
    if len(factors) != 2 or len(index.loops & kept) != 1 or min(factors.values()) < 1:
        return None
    (position,), (tap,) = index.loops & kept, index.loops - kept
    return _Window(position, tap, factors[position], factors[tap], offset)
