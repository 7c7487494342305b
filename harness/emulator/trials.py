"""Decides whether a suspect's overlapping accesses are a race, and which two instructions have it.

checks/trial.c describes a trial. The waves run forwards and then in reverse, so that each of two
accesses comes second once.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from harness.emulator.reports import Finding, Kind


class Trial(NamedTuple):
    outcome: Hashable  # equal for two executions only if they gave the same outputs, or failure
    findings: Sequence[Finding]


# Executes the program again, with these variables added to the emulator's environment.
Execute = Callable[[Mapping[str, str]], Trial]


def race_in(first: Trial, execute: Execute) -> Finding | None:
    """Returns a pair of accesses whose order changes the outcome. A racing read is preferred."""
    suspects = dict.fromkeys(f.kernel for f in first.findings if f.kind is Kind.SUSPECT)
    races = []
    for is_reversed in "01" if suspects else "":
        order = {"TRIED": "\n".join(suspects), "REVERSED": is_reversed}
        race = _race_in_one_order(first, execute, order)
        if race and race.kind is Kind.RACING_READ:
            return race
        races += [race] if race else []
    return next(iter(races), None)


def _race_in_one_order(first: Trial, execute: Execute, order: dict[str, str]) -> Finding | None:
    def tried(poisoned: str) -> Trial:
        options = order | {"POISONED": poisoned}
        return execute({f"NUMERICS_EMULATOR_{name}": value for name, value in options.items()})

    def with_poison(chosen: Sequence[Finding]) -> Hashable:
        return tried("\n".join(f"{f.kernel}@{f.second_address}" for f in chosen)).outcome

    everywhere = tried("all")
    is_poisoned = any(f.kind in (Kind.RACING_READ, Kind.RACING_WRITE) for f in everywhere.findings)
    if not is_poisoned or everywhere.outcome == first.outcome:
        return None
    # The order alone changes the sums of atomics, so only the poison may make the difference.
    plain = tried("")
    if plain.outcome == everywhere.outcome:
        return None
    pairs = [*dict.fromkeys([*plain.findings, *everywhere.findings])]
    reads = [pair for pair in pairs if pair.kind is Kind.RACING_READ]
    writes = [pair for pair in pairs if pair.kind is Kind.RACING_WRITE]
    guilty = reads if reads and (not writes or with_poison(reads) != plain.outcome) else writes
    while len(guilty) > 1:
        half, rest = guilty[: len(guilty) // 2], guilty[len(guilty) // 2 :]
        guilty = half if with_poison(half) != plain.outcome else rest
    return guilty[0]
