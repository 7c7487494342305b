"""Pairs the tensors of two files: by name, and by order only where nothing speaks against it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from harness.core.errors import UsageError
from harness.importers.tensor_files import Tensor, is_numbered, listed

_WORDS = re.compile(r"\d+|[^\W\d_]+")


class Pairing(StrEnum):
    NAME = "by name"
    OTHER_CASE = "by name, in another letter case"
    LAST = "as the only ones left"
    ORDER = "in order"


@dataclass(frozen=True)
class Pair:
    actual: Tensor
    expected: Tensor
    how: Pairing


def paired(got: Sequence[Tensor], wanted: Sequence[Tensor], files: tuple[str, str]) -> list[Pair]:
    """Returns a pair for every tensor, in the order of `wanted`, or raises UsageError."""
    pairs = _by_name(got, wanted, str, Pairing.NAME)
    pairs += _by_name(*_leftovers(got, wanted, pairs), str.casefold, Pairing.OTHER_CASE)
    left = _leftovers(got, wanted, pairs)
    alone = ", and ".join(
        f"{listed([tensor.name for tensor in tensors])} of {file}"
        for tensors, file in zip(left, files, strict=True)
        if tensors and tensors[0].name
    )
    remedy = "Give partners the same name, or name one of each, as in FILE::NAME."
    if len(got) != len(wanted):
        counts = f"{files[0]} holds {len(got)} tensor{'s' * (len(got) > 1)}, and {files[1]}"
        raise UsageError(f"{counts} {len(wanted)}. There is no partner for {alone}. {remedy}")
    if len(left[0]) > 1 and not (_share_an_order(got, wanted, pairs) and not _names_cross(*left)):
        raise UsageError(f"neither names nor order say how to pair {alone}. {remedy}")
    how = Pairing.LAST if len(left[0]) == 1 else Pairing.ORDER
    pairs += [Pair(actual, expected, how) for actual, expected in zip(*left, strict=True)]
    by_name = {pair.expected.name: pair for pair in pairs}
    return [by_name[tensor.name] for tensor in wanted]


def described(pairs: Sequence[Pair]) -> str | None:
    """Says how the tensors were paired, unless there was only one way."""
    if len(pairs) == 1:
        return None
    parts = []
    for how in Pairing:
        if some := [pair for pair in pairs if pair.how is how]:
            names = [f"{pair.actual.name} with {pair.expected.name}" for pair in some[:10]]
            which = f" ({', '.join(names)}{', ...' * (len(some) > 10)})"
            parts.append(f"{len(some):,} {how}{which * (how is not Pairing.NAME)}")
    return f"Tensors paired: {'; '.join(parts)}."


def _by_name(
    got: Sequence[Tensor], wanted: Sequence[Tensor], key: Callable[[str], str], how: Pairing
) -> list[Pair]:
    def unique(tensors: Sequence[Tensor]) -> dict[str, Tensor]:
        counts = Counter(key(tensor.name) for tensor in tensors)
        return {key(tensor.name): tensor for tensor in tensors if counts[key(tensor.name)] == 1}

    actual = unique(got)
    return [
        Pair(actual[name], each, how) for name, each in unique(wanted).items() if name in actual
    ]


def _leftovers(
    got: Sequence[Tensor], wanted: Sequence[Tensor], pairs: Sequence[Pair]
) -> tuple[list[Tensor], list[Tensor]]:
    actual, expected = {p.actual.name for p in pairs}, {p.expected.name for p in pairs}
    return [t for t in got if t.name not in actual], [t for t in wanted if t.name not in expected]


def _share_an_order(got: Sequence[Tensor], wanted: Sequence[Tensor], pairs: Sequence[Pair]) -> bool:
    """Returns whether both files keep an order, and it agrees with every pairing by name."""
    in_order = {a.name: e.name for a, e in zip(got, wanted, strict=True)}
    agrees = all(in_order[pair.actual.name] == pair.expected.name for pair in pairs)
    return agrees and all(tensor.has_place for tensor in (*got, *wanted))


def _names_cross(got: Sequence[Tensor], wanted: Sequence[Tensor]) -> bool:
    """Returns whether names suggest other partners than order does, as k, v and value, key do."""
    if any(is_numbered([tensor.name for tensor in side]) for side in (got, wanted)):
        return False
    return _resembles_another(got, wanted) or _resembles_another(wanted, got)


def _resembles_another(these: Sequence[Tensor], those: Sequence[Tensor]) -> bool:
    """Looks for a word that starts a word of some tensor of its shape, but none of its partner."""
    owners = defaultdict(set)
    for place, tensor in enumerate(those):
        for word in _WORDS.findall(tensor.name.casefold()):
            for length in range(len(word) if word.isdigit() else 1, len(word) + 1):
                owners[word[:length], tensor.array.shape].add(place)
    return any(
        place not in owners.get((word, tensor.array.shape), {place})
        for place, tensor in enumerate(these)
        for word in _WORDS.findall(tensor.name.casefold())
    )
