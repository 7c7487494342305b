"""Works out each flag's effect on each case from the cells of `--each-flag`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.baselines.changes import Standing, change_between
from harness.baselines.growth import drift
from harness.core.cell import canonical
from harness.core.status import Status
from harness.history.points import Point
from harness.history.records import PastRun
from harness.history.series import Series

BREAKS, FIXES, MOVES = "breaks", "fixes", "moves"
TOGETHER, ALONE, LEFT_OUT = "together", "alone", "left out"
_Flags = tuple[str, ...]


@dataclass(frozen=True)
class Effect:
    """How a trial differs from its control: no flags for "alone", all flags for "left out"."""

    word: str
    trial: Series
    before: Point
    after: Point
    since: PastRun
    since_first_trial: bool

    @property
    def matters(self) -> bool:
        return self.word in (BREAKS, FIXES, MOVES)


@dataclass
class FlagTable:
    """One set of flags on one device in one variant."""

    sample: Series
    flags: _Flags
    # Maps each case's cell with all the flags to its effects, keyed by (flag, kind of trial).
    cases: dict[Series, dict[tuple[str, str], Effect]] = field(default_factory=dict)

    @property
    def runs(self) -> list[PastRun]:
        """The runs that the effects were seen in, the latest first."""
        runs = {effect.after.run for own in self.cases.values() for effect in own.values()}
        return sorted(runs or [self.sample.last.run], key=lambda run: -run.index)

    @property
    def flags_by_effect(self) -> list[str]:
        """Each flag once, with those that change something first."""
        effects = (item for own in self.cases.values() for item in own.items())
        active = {flag for (flag, _), effect in effects if effect.matters}
        return sorted(dict.fromkeys(self.flags), key=lambda flag: flag not in active)

    @property
    def affected(self) -> list[Series]:
        return [case for case, own in self.cases.items() if any(e.matters for e in own.values())]


def flag_tables(cells: Sequence[Series]) -> list[FlagTable]:
    trials: dict[object, dict[_Flags, Series]] = {}
    for series in cells:
        trials.setdefault(_case(series), {})[series.first.flags] = series
    tables: dict[object, FlagTable] = {}
    for whole in cells:
        if whole.result.flag_trial != "all":
            continue
        flags, own = whole.first.flags, trials[_case(whole)]
        # Look cells up by their flags: with only one or two flags, a cell serves several trials.
        pairs: dict[tuple[str, str], tuple[_Flags, _Flags]] = {("", TOGETHER): ((), flags)}
        for flag in flags:
            pairs[flag, ALONE] = (), (flag,)
            pairs[flag, LEFT_OUT] = flags, tuple(other for other in flags if other != flag)
        key = whole.place, whole.first.variant, whole.first.runtime_flags, flags
        tables.setdefault(key, FlagTable(whole, flags)).cases[whole] = {
            name: effect
            for name, (control, trial) in pairs.items()
            if control in own and trial in own and (effect := _effect(own[control], own[trial]))
        }
    return list(tables.values())


def _case(series: Series) -> object:
    line = series.first
    case = line.case_id, canonical(line.params), line.export_options
    return series.place, case, line.variant, line.runtime_flags


def _effect(control: Series, trial: Series) -> Effect | None:
    """Compares a trial with its control within one run, so that only the flags differ."""
    controls = {point.run: point for point in control.points}
    shared = [point for point in trial.points if point.run in controls]
    if not shared:
        return None
    before, after = controls[shared[-1].run], shared[-1]
    word, start = _classify(before, after), len(shared) - 1
    if word in (BREAKS, FIXES, MOVES):
        while start and _classify(controls[shared[start - 1].run], shared[start - 1]) == word:
            start -= 1
    return Effect(word, trial, before, after, shared[start].run, start == 0)


def _classify(control: Point, trial: Point) -> str:
    if Status.UNSUPPORTED in (control.status, trial.status):
        return "not judged"
    old, new = control.entry, trial.entry
    standing = change_between(old, new).standing
    if standing is Standing.BROKE:
        return BREAKS
    if standing is Standing.MENDED:
        return FIXES
    if trial.status.failed:
        is_same = standing is change_between(new, old).standing is Standing.KNOWN
        return "fails anyway" if is_same else MOVES
    if Status.COMPILED in (control.status, trial.status):
        return "only compiled"
    return MOVES if drift(old, new) or drift(new, old) else "no change"
