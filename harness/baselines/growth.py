"""Decides whether an error has grown, output by output where both entries have the figures.

Baselines, `compare` and histories all decide by these rules. docs/baselines.md gives the reasons.
"""

import math
from collections.abc import Iterable, Iterator

from harness.baselines.file import Entry
from harness.baselines.outputs import OutputEntry, severity
from harness.core.status import Status

# A known failure counts as a different one once its error grows by these factors.
RMS_GROWTH, MAX_GROWTH = 4.0, 8.0
# An error ratio has drifted when it has grown by this factor, and by this many times its noise.
DRIFT_FACTOR, DRIFT_NOISES = 1.2, 4.0
# An output that passes with over this ratio is near enough to its limit to cross it by chance.
NEAR_ITS_LIMIT = 2.0

_Figures = Entry | OutputEntry


def worsening(before: Entry, now: Entry) -> str | None:
    """Says how a failure has become worse than the recorded one, if it has."""
    if before.outputs and now.outputs:
        return _first_of(_worsening_of(before, now, old, new) for old, new in _pairs(before, now))
    grown = _growth(before, now, before)
    # In an entry without outputs, the ratio is the only figure that a small output can move.
    if not grown and now.outputs and _ratio_grew(before, now, RMS_GROWTH):
        is_chance = not has_recorded_seeds(before, now) and not _has_drifted(before, now)
        return None if is_chance else _ratio_note(before, now)
    return grown


def drift(before: Entry, now: Entry) -> str | None:
    """Says how the error of a passing cell, or of a passing output, has grown, if it has."""
    if any(old for old, _ in _pairs(before, now)):
        return _first_of(_ratio_note(old, new) for old, new in drifted_outputs(before, now))
    return _ratio_note(before, now) if _has_drifted(before, now) else None


def drifted_outputs(before: Entry, now: Entry) -> Iterator[tuple[OutputEntry, OutputEntry]]:
    for old, new in _pairs(before, now):
        if old and old.status is new.status is Status.PASS and _has_drifted(old, new, now):
            yield old, new


def has_recorded_seeds(before: Entry, now: Entry) -> bool:
    """Returns whether `before` saw every input that `now` did, so that seeds explain nothing."""
    return set(now.seeds or [now.seed]) <= set(before.seeds or [before.seed])


def _pairs(before: Entry, now: Entry) -> Iterator[tuple[OutputEntry | None, OutputEntry]]:
    recorded = {output.name: output for output in before.outputs}
    return ((recorded.get(output.name), output) for output in now.outputs)


def _first_of(notes: Iterable[str | None]) -> str | None:
    """Returns the first output's note: in a program with steps, later ones inherit its error."""
    found = list(filter(None, notes))
    if len(found) < 2:
        return found[0] if found else None
    return f"{found[0]} (the first of {len(found):,} such outputs)"


def _worsening_of(
    before: Entry, now: Entry, old: OutputEntry | None, new: OutputEntry
) -> str | None:
    if old is None:
        return f"{new.name} is new, and is {new.status}" if new.status.failed else None
    if not new.status.failed:
        is_worse = _ratio_grew(old, new, RMS_GROWTH) and _has_drifted(old, new, now)
        return _ratio_note(old, new) if is_worse else None
    same_inputs = has_recorded_seeds(before, now)
    # With another seed, the error of a few elements can be many times larger by chance.
    slack = 1.0 if same_inputs else max(1.0, _by_chance(old, new, now) / RMS_GROWTH)
    grown = _growth(old, new, before, slack)
    if not grown and _ratio_grew(old, new, RMS_GROWTH * slack):  # the output itself shrank
        grown = _ratio_note(old, new)
    if severity(new.status) <= severity(old.status):
        return grown
    if (old.ratio or 0) > NEAR_ITS_LIMIT:
        sizes = (old.rms, new.rms), (old.max_abs, new.max_abs)
        has_moved = same_inputs and any((b or 0) > DRIFT_FACTOR * (a or 0) for a, b in sizes)
    else:
        has_moved = same_inputs or _has_drifted(old, new, now)
    if grown or has_moved or new.rms is None:
        return f"{new.name} was {old.status}, and is now {new.status}"
    return None


def _growth(old: _Figures, new: _Figures, cell: Entry, slack: float = 1.0) -> str | None:
    """Says which size grew too much. `slack` never allows an output more than its whole cell."""
    sizes = (
        ("RMS error", old.rms, new.rms, cell.rms, RMS_GROWTH),
        ("largest error", old.max_abs, new.max_abs, cell.max_abs, MAX_GROWTH),
        (
            "count of NaNs and infinities",
            old.not_finite,
            new.not_finite,
            cell.not_finite,
            RMS_GROWTH,
        ),
    )
    for name, recorded, size, whole, growth in sizes:
        was = recorded or 0
        if (size or 0) > growth * max(was, min(slack * was, whole or 0)):
            return f"{_figure_of(name, new)} grew from {was:g} to {size:g}"
    return None


def _ratio_grew(old: _Figures, new: _Figures, factor: float) -> bool:
    return old.ratio is not None and (new.ratio or 0) > factor * max(old.ratio, 1)


def _has_drifted(old: _Figures, new: _Figures, cell: Entry | None = None) -> bool:
    if old.ratio is None or new.ratio is None:
        # PyTorch is exact here, so there is no ratio: compare the error itself.
        return old.ratio is new.ratio and old.rms == 0 and bool(new.rms)
    allowed = max(DRIFT_FACTOR, _by_chance(old, new, cell))
    # A ratio below 1 is less error than PyTorch's own, so it is never drift.
    return new.ratio > 1 and new.ratio > old.ratio * allowed


def _by_chance(old: _Figures, new: _Figures, cell: Entry | None) -> float:
    """Returns the factor by which noise may move an error. More outputs have more chances."""
    noises = math.sqrt(DRIFT_NOISES**2 + 2 * math.log(len(cell.outputs) if cell else 1))
    return math.exp(min(noises * math.hypot(old.noise or 0, new.noise or 0), 50))


def _ratio_note(old: _Figures, new: _Figures) -> str:
    if old.ratio is None or new.ratio is None:
        name = new.name if isinstance(new, OutputEntry) else "it"
        return f"{name} was exact, and now has an RMS error of {new.rms:g}"
    return f"{_figure_of('error', new)} grew from {old.ratio:g}× to {new.ratio:g}× PyTorch's"


def _figure_of(figure: str, whose: _Figures) -> str:
    return f"the {figure} of {whose.name}" if isinstance(whose, OutputEntry) else f"its {figure}"
