"""Matches a dispatch's result to a graph node, allowing for fusion and transposed layouts."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from harness.core.expected import Array, Expected
from harness.core.graph import Node
from harness.verdict.judge import Verdict, judge

_SAMPLES = 512
_MAX_AXES = 6


@dataclass(frozen=True)
class Match:
    node: Node
    verdict: Verdict
    correct: Array  # PyTorch's result, laid out as the dispatch's is


def fused_with(roots: Iterable[Node], nodes: list[Node], taken: set[str]) -> list[Node]:
    """Returns `roots` and their downstream nodes, stopping at those `taken` by other dispatches."""
    reached = {root.name for root in roots}
    for node in nodes:
        if node.name not in taken and reached.intersection(node.reads):
            reached.add(node.name)
    return [node for node in nodes if node.name in reached]


def best_match(actual: Array, candidates: Iterable[tuple[Node, Expected]]) -> Match | None:
    """Judges `actual` against the closest candidate. None if none has its dtype and size."""
    flat = actual.reshape(-1)
    places = np.random.default_rng(0).integers(flat.size, size=_SAMPLES) if flat.size else None
    fits = []
    for node, expected in candidates:
        yardstick = expected.yardstick
        if places is None or (yardstick.size, yardstick.dtype) != (flat.size, flat.dtype):
            continue
        squeezed = expected.reference.squeeze()
        orders = itertools.permutations(range(squeezed.ndim))
        for order in orders if squeezed.ndim <= _MAX_AXES else [tuple(range(squeezed.ndim))]:
            wanted = squeezed.transpose(order).flat[places].astype(np.float64)
            with np.errstate(all="ignore"):
                apart = np.abs(flat[places].astype(np.float64) - wanted) / np.abs(wanted).mean()
            distance = float(np.nan_to_num(apart, nan=9.0).clip(max=9.0).mean())
            fits.append((distance, node, expected, order))
    if not fits:
        return None
    _, node, expected, order = min(fits, key=lambda fit: fit[0])
    moved = expected.yardstick.squeeze().transpose(order)
    restored = flat.reshape(moved.shape).transpose(np.argsort(order))
    verdict = judge([(restored.reshape(expected.yardstick.shape), expected)])
    return Match(node, verdict, moved.reshape(actual.shape))
