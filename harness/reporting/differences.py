"""Compares two runs and formats their differences."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rich.text import Text

from harness.baselines.changes import Standing, change_between
from harness.baselines.file import Baseline, Entry
from harness.baselines.update import pooled
from harness.core.export_options import choices_in, of_the_program
from harness.core.result import Result
from harness.core.status import Status
from harness.reporting.movement import Movement, explain_new_bits, movement
from harness.reporting.text import brief, counted, markdown, one_line, table_lines
from harness.runs.store import Run

_KINDS = {
    Standing.BROKE: "broke",
    Standing.FAILS_DIFFERENTLY: "fails differently",
    Standing.DRIFT: "drifted",
    Standing.NOT_EXECUTED: "stopped executing",
    Standing.MENDED: "mended",
    Standing.UNRECORDED: "appeared",
}
_LOST = "not compared"  # a fault of the machine left the new cell unchecked
_GONE, _UNCHANGED = "disappeared", "unchanged"
# What is left to say of a cell whose verdict stands.
_NEW_BITS, _NEW_CODE, _UNCONFIRMED = "new bits", "new code", "bits not compared"
_SAME_BITS = "new code, same bits"
_ORDER = [_LOST, *_KINDS.values(), _GONE, _NEW_BITS, _UNCONFIRMED, _SAME_BITS, _NEW_CODE]
_FAILURES = [_KINDS[s] for s in (Standing.BROKE, Standing.FAILS_DIFFERENTLY, Standing.UNRECORDED)]
_EXPLAINED = (Standing.FAILS_DIFFERENTLY, Standing.DRIFT)
# By `same_code` and `same_bits`.
_HOW_UNCHANGED = {
    (True, True): "with the same code and the same bits",
    (True, None): "with the same code, and no outputs to compare",
    (None, True): "with the same bits, in a run that did not record its code",
    (None, None): "with no code or outputs to compare",
}
_MOST_FLAGS_NAMED = 4


@dataclass(frozen=True)
class Difference:
    kind: str
    before: Result | None
    after: Result | None
    moved: Movement
    note: str | None = None

    @property
    def is_bad(self) -> bool:
        is_failure = self.kind in _FAILURES and self.after is not None and self.after.status.failed
        return is_failure or self.kind == _LOST


@dataclass(frozen=True)
class Comparison:
    old: Run
    new: Run
    cells: list[Difference]

    @property
    def found(self) -> list[Difference]:
        changed = (cell for cell in self.cells if cell.kind != _UNCHANGED)
        return sorted(changed, key=lambda cell: _ORDER.index(cell.kind))

    @property
    def is_acceptable(self) -> bool:
        """Whether the new run was checked in full, and has no failure that the old has not."""
        is_checked = self.new.complete and not _checked_nothing(self.new)
        return is_checked and not any(cell.is_bad for cell in self.cells)

    @property
    def why_not_exact(self) -> str | None:
        moved = [cell.moved for cell in self.cells if cell.after]
        if changed := sum(each.same_bits is False for each in moved):
            return f"Not exact: new bits in {counted(changed, 'cell')}."
        if lost := sum(each.is_unconfirmed for each in moved):
            return f"Not exact: the bits of {counted(lost, 'cell')} cannot be compared."
        if not any(each.same_bits for each in moved):
            return "Not exact: no cell has outputs in both runs."
        return None


def compare_runs(old: Run, new: Run) -> Comparison:
    """Matches cells without their flags, so that runs with different flags can be compared."""
    both = _without_export_options(old.results, new.results)
    old_results, new_results = (list(map(_without_flags, results)) for results in both)
    old_seeds, new_seeds = map(_by_seed, both)
    earlier = dict(pooled(old_results))
    baseline, unmatched, cells = Baseline(earlier), dict(earlier), []
    lost = {Entry.of(result).cell: result for result in new_results if result.is_machine_fault}
    for entry, result in [*pooled(new_results), *((Entry.of(r), r) for r in lost.values())]:
        if before := baseline.entry_for(entry):
            unmatched.pop(before, None)
        moved = movement(old_seeds[before.cell] if before else {}, new_seeds[entry.cell])
        change = change_between(before, entry)
        standing = Standing.DRIFT if change.drift else change.standing
        kind = _LOST if result.is_machine_fault else _KINDS.get(standing) or _kind_of(moved)
        note = change.drift or change.note if standing in _EXPLAINED else None
        if moved.new_bits and not note:
            note = explain_new_bits(*moved.new_bits)
        elif kind == _UNCONFIRMED:
            note = "no seed of the old run has outputs in the new one"
        cells.append(Difference(kind, earlier[before] if before else None, result, moved, note))
    cells += [Difference(_GONE, result, None, movement({}, {})) for result in unmatched.values()]
    return Comparison(old, new, cells)


def _without_export_options(*runs: Sequence[Result]) -> Sequence[Sequence[Result]]:
    """Drops them as it does flags, unless they tell apart the cells of one run."""
    given = ({r.export_options for r in run if choices_in(r.export_options)} for run in runs)
    if any(len(options) > 1 for options in given):
        return runs
    return [
        [replace(r, export_options=of_the_program(r.export_options)) for r in run] for run in runs
    ]


def _without_flags(result: Result) -> Result:
    return replace(result, flags=result.flags if result.flag_trial else (), runtime_flags=())


def _by_seed(results: Sequence[Result]) -> dict[object, dict[int, Result]]:
    cells: dict[object, dict[int, Result]] = {}
    for result in results:
        cells.setdefault(Entry.of(_without_flags(result)).cell, {})[result.seed] = result
    return cells


def _kind_of(moved: Movement) -> str:
    if moved.same_bits is False:
        return _NEW_BITS
    if moved.is_unconfirmed:
        return _UNCONFIRMED
    if moved.same_code is False:
        return _SAME_BITS if moved.same_bits else _NEW_CODE
    return _UNCHANGED


def _checked_nothing(run: Run) -> bool:
    return all(result.status is Status.UNSUPPORTED for result in run.results)


def _row(d: Difference) -> dict[str, str]:
    before, after = (brief(result) if result else "-" for result in (d.before, d.after))
    name = next(result.cell_name for result in (d.after, d.before) if result)
    code = {True: "same", False: "new", None: "-"}[d.moved.same_code]
    return {
        "change": d.kind,
        "cell": one_line(name),
        "before": before,
        "after": after,
        "code": code,
    }


def _heading(comparison: Comparison) -> list[str]:
    lines = []
    for word, run in (("before", comparison.old), ("after", comparison.new)):
        flags = {flag for result in run.results for flag in result.flags}
        iree, torch = run.record["iree"]["version"], run.record["versions"]["torch"]
        facts = [f"IREE {iree}", f"torch {torch}"]
        facts += [counted(len(flags), "flag")] if flags else []
        facts += [] if run.complete else ["INCOMPLETE"]
        if lost := sum(result.is_machine_fault for result in run.results):
            facts.append(f"{counted(lost, 'cell')} lost to a fault of the machine")
        facts += ["NOTHING WAS CHECKED"] if _checked_nothing(run) else []
        lines.append(f"{word}: {run.directory} ({', '.join(facts)})")
    return lines


def _summary(comparison: Comparison, *, exact: bool) -> Iterator[str]:
    cells = comparison.cells
    kinds = Counter(cell.kind for cell in cells)
    words = {_SAME_BITS: "new code with the same bits"}
    counts = [f"{kinds[kind]} {words.get(kind, kind)}" for kind in _ORDER if kinds[kind]]
    yield ", ".join([*counts, f"{kinds[_UNCHANGED]} {_UNCHANGED}"]) + "."
    ways = Counter((c.moved.same_code, c.moved.same_bits) for c in cells if c.kind == _UNCHANGED)
    if told := [f"{ways[way]} {text}" for way, text in _HOW_UNCHANGED.items() if ways[way]]:
        yield f"Unchanged: {'; '.join(told)}."
    tried = Counter(cell.moved.other_flags for cell in cells if cell.moved.same_code is not None)
    for flags, count in Counter(c.moved.other_flags for c in cells if c.moved.same_code).items():
        if flags:
            named = " ".join(flags) if len(flags) <= _MOST_FLAGS_NAMED else f"{len(flags)} of them"
            share = f"{count} of {counted(tried[flags], 'cell')}"
            yield f"The flags that differ leave the code identical in {share}: {named}"
    if exact and (reason := comparison.why_not_exact):
        yield reason


def _cause(difference: Difference) -> str:
    cause = difference.after.cause if difference.after and difference.is_bad else None
    return "; ".join(filter(None, [difference.note, cause]))


def terminal_differences(comparison: Comparison, *, exact: bool) -> Iterator[Text]:
    yield from (Text(one_line(line), "dim") for line in _heading(comparison))
    if found := comparison.found:
        header, *rows = table_lines(list(map(_row, found)))
        yield Text(f"\n{header}", "bold")
        for difference, row in zip(found, rows, strict=True):
            yield Text(row, "red" if difference.is_bad else "")
            if cause := _cause(difference):
                yield Text(f"    {one_line(cause)}", "dim")
    yield Text()
    yield from (Text(one_line(line)) for line in _summary(comparison, exact=exact))


def markdown_differences(comparison: Comparison, *, exact: bool) -> str:
    counts, *remarks = _summary(comparison, exact=exact)
    lines = [f"**numerics:** {counts}", ""]
    if found := comparison.found:
        rows = [_row(difference) | {"cause": _cause(difference)} for difference in found]
        lines += [*table_lines(rows, as_markdown=True), ""]
    return "\n".join([*lines, *(f"- {markdown(x)}" for x in [*remarks, *_heading(comparison)])])
