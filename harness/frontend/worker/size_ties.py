"""Finds which sizes of a snippet must change together, by doubling them and calling it."""

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import torch

from harness.core.snippet import TIES_FILE, Place, Snippet

_TRIALS_FOR_A_SIZE = 200
# Meta tensors cost nothing, but some operations do not check their shapes.
_MOST_REAL_ELEMENTS = 100_000


def write(job: dict[str, Any], directory: Path) -> None:
    snippet = msgspec.convert(job["snippet"], Snippet)
    elements = sum(math.prod(operand.shape) for operand in snippet.operands)
    device = "cpu" if elements <= _MOST_REAL_ELEMENTS else "meta"
    sizes = {place: size for place, size in snippet.sizes.items() if size > 1}
    can_tell = _is_valid(snippet, device)
    ties: list[Sequence[Place]] = []
    for place in sizes:
        if all(place not in tie for tie in ties):
            equal = [other for other in sizes if sizes[other] == sizes[place]]
            doubled = (
                (tie, snippet.resized({each: 2 * sizes[each] for each in tie}))
                for tie in _candidates(place, sizes)
                if can_tell
            )
            ties.append(next((tie for tie, trial in doubled if _is_valid(trial, device)), equal))
    (directory / TIES_FILE).write_text(json.dumps(ties), "utf-8")


def _candidates(place: Place, sizes: dict[Place, int]) -> Iterator[Sequence[Place]]:
    """Yields small sets first: of equal sizes, and then of multiples, as a reshape has."""
    own, others = sizes[place], [other for other in sizes if other != place]
    equal = [other for other in others if sizes[other] == own]
    related = [other for other in others if sizes[other] % own == 0 or own % sizes[other] == 0]
    for among in (equal, related):
        subsets = (s for count in range(len(among)) for s in itertools.combinations(among, count))
        for subset in [*itertools.islice(subsets, _TRIALS_FOR_A_SIZE), among]:
            yield [place, *subset]


def _is_valid(snippet: Snippet, device: str) -> bool:
    names = snippet.variables
    scope: dict[str, Any] = {"torch": torch, "aten": torch.ops.aten}
    try:
        with torch.device(device):
            for operand in snippet.operands:
                dtype = getattr(torch, operand.dtype.removeprefix("torch."))
                is_index = dtype == torch.int64
                scope[names[operand.name]] = torch.full(operand.shape, not is_index, dtype=dtype)
            exec("\n    ".join(["def program():", *snippet.body()]), scope)
            scope["program"]()
    except Exception:  # each operation refuses in its own way
        return False
    return True
