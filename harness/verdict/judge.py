"""The verdict on a cell's outputs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from harness.values.expected import Array, Bound, Expected
from harness.values.status import Status
from harness.verdict import checks, fitness
from harness.verdict.blocks import rms
from harness.verdict.checks import Finding
from harness.verdict.comparison import Comparison
from harness.verdict.evidence import evidence_of
from harness.verdict.figures import Figures, figures_of, worst_of
from harness.verdict.measures import pictures_of, with_measures
from harness.verdict.patterns import Pattern, pattern_of

# Which check objects first to an error that is too large depends on the seed, so those are one.
TOO_LARGE, NOT_FINITE = "error too large", "not finite"
_KINDS = {
    "structure": "wrong shape or type",
    "finiteness": NOT_FINITE,
    "exactness": "not exact",
    "fitness": "no yardstick",
}
# Of a model's many caches, which ones fail depends on the seed.
_MOST_NAMED = 16
_GRAVITY = {Status.PASS: 0, Status.INCONCLUSIVE: 1, Status.MISMATCH: 2}


@dataclass(frozen=True)
class Verdict:
    status: Status
    check: str | None = None  # the first that failed
    signature: str | None = None  # how each output fails
    messages: tuple[str, ...] = ()
    figures: Figures = field(default_factory=Figures)
    pattern: Pattern = field(default_factory=Pattern)
    evidence: dict[str, Any] | None = None
    pictures: Mapping[str, bytes] = field(default_factory=dict)  # PNG files, by name
    relative_error: float = 0.0  # RMS error over the RMS of the reference


def judge(outputs: Iterable[tuple[Array, Expected]], bound: Bound | None = None) -> Verdict:
    """The verdict on the worst output, with the worst figures of all."""
    with np.errstate(all="ignore"):
        named = [(e.name, _judge_one(actual, e, bound)) for actual, e in outputs]
    verdicts = [verdict for _, verdict in named]
    worst = max(verdicts, key=lambda v: (_GRAVITY[v.status], v.figures.error_ratio or 0))
    kinds = [
        _KINDS.get(verdict.check, TOO_LARGE) + f" in {name}" * (len(named) > 1)
        for name, verdict in named
        if verdict.check
    ]
    if len(kinds) > _MOST_NAMED:
        kinds = [f"{kind} in many outputs" for kind in sorted(kinds_in("; ".join(kinds)))]
    pictures = next((v.pictures for v in (worst, *verdicts) if v.pictures), worst.pictures)
    figures = worst_of([verdict.figures for verdict in verdicts])
    return replace(worst, signature="; ".join(kinds) or None, figures=figures, pictures=pictures)


def kinds_in(signature: str | None) -> set[str]:
    """A verdict's signature without the names of the outputs."""
    return {part.partition(" in ")[0] for part in (signature or "").split("; ")}


def _judge_one(actual: Array, expected: Expected, bound: Bound | None) -> Verdict:
    if finding := checks.structure(actual, expected):
        return Verdict(Status.MISMATCH, finding.check, messages=(finding.message,))
    if actual.size == 0:
        return Verdict(Status.PASS)
    c = Comparison(actual, expected)
    doubt, findings = examine(c, bound)
    wrong = np.zeros(c.shape, np.bool_)
    for finding in findings:
        # Whole slices blur a picture that single elements have drawn.
        if finding.wrong is not None and (finding.check != "regions" or not wrong.any()):
            wrong |= finding.wrong
    figures = with_measures(figures_of(c, None if doubt and not findings else wrong), c)
    size = rms(c.reference, c.finite)
    relative = (figures.rms_error or 0.0) / size if size else 0.0
    verdict = Verdict(
        Status.PASS,
        figures=figures,
        evidence=evidence_of(c, wrong),
        pictures=pictures_of(c),
        relative_error=relative,
    )
    if findings:
        messages = tuple(finding.message for finding in findings)
        verdict = replace(verdict, messages=messages, pattern=pattern_of(c, wrong))
        return replace(verdict, status=Status.MISMATCH, check=findings[0].check)
    if doubt:
        return replace(verdict, status=Status.INCONCLUSIVE, check="fitness", messages=(doubt,))
    return verdict


def examine(c: Comparison, bound: Bound | None = None) -> tuple[str | None, list[Finding]]:
    """Why the output cannot be judged in full, if so, and what is wrong with it."""
    parts = c.populations()
    useless = None if bound else next(filter(None, map(fitness.useless_yardstick, parts)), None)
    doubt = fitness.overflowed_yardstick(c) or useless
    found: list[Finding | None]
    if doubt:
        found = [checks.exactness(c)]
    elif bound:
        found = [checks.finiteness(c), checks.exactness(c), checks.own_bound(c, bound)]
    elif not c.floating:
        found = [checks.exactness(c), checks.rounded_integers(c)]
    else:
        found = [checks.finiteness(c), checks.exactness(c)]
        for part in (part for part in parts if not part.exact.all()):
            found += [checks.rms_error(part), checks.elements(part), checks.regions(part)]
    return doubt or fitness.unsound_reference(c), [finding for finding in found if finding]
