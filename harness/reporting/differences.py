"""Compares two runs and formats their differences."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from rich.text import Text

from harness.baselines.changes import Standing, change_between
from harness.baselines.file import Baseline, Entry
from harness.baselines.update import pooled
from harness.core.result import Result
from harness.core.status import Status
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
_ORDER = [_LOST, *_KINDS.values(), "disappeared"]
_EXPLAINED = (Standing.FAILS_DIFFERENTLY, Standing.DRIFT)


@dataclass(frozen=True)
class Difference:
    kind: str
    before: Result | None
    after: Result | None
    note: str | None = None

    @property
    def is_bad(self) -> bool:
        # A failing cell that only drifted still fails as it did.
        if self.after is None or self.kind == _KINDS[Standing.DRIFT]:
            return False
        return self.after.status.failed or self.after.is_machine_fault


def differences(old: Run, new: Run) -> tuple[list[Difference], int]:
    """Returns the differences and the number of unchanged cells.

    Cells are matched without their flags, so that runs with different flags can be compared.
    """

    old_results, new_results = (list(map(_without_flags, run.results)) for run in (old, new))
    earlier = dict(pooled(old_results))
    baseline, unmatched, found, same = Baseline(earlier), dict(earlier), [], 0
    lost = {Entry.of(result).cell: result for result in new_results if result.is_machine_fault}
    for entry, result in [*pooled(new_results), *((Entry.of(r), r) for r in lost.values())]:
        before = baseline.entry_for(entry)
        if before:
            unmatched.pop(before, None)
        change = change_between(before, entry)
        standing = Standing.DRIFT if change.drift else change.standing
        if kind := _LOST if result.is_machine_fault else _KINDS.get(standing):
            note = change.drift or change.note if standing in _EXPLAINED else None
            found.append(Difference(kind, earlier[before] if before else None, result, note))
        else:
            same += 1
    found += [Difference("disappeared", result, None) for result in unmatched.values()]
    return sorted(found, key=lambda difference: _ORDER.index(difference.kind)), same


def _without_flags(result: Result) -> Result:
    return replace(result, flags=result.flags if result.flag_trial else (), runtime_flags=())


def is_acceptable(new: Run, found: list[Difference]) -> bool:
    """Returns whether the new run was checked in full, and has no failure that the old has not."""
    return new.complete and not _checked_nothing(new) and not any(d.is_bad for d in found)


def _checked_nothing(run: Run) -> bool:
    return all(result.status is Status.UNSUPPORTED for result in run.results)


def _row(d: Difference) -> dict[str, str]:
    before, after = (brief(result) if result else "-" for result in (d.before, d.after))
    name = next(result.cell_name for result in (d.after, d.before) if result)
    return {"change": d.kind, "cell": one_line(name), "before": before, "after": after}


def _heading(old: Run, new: Run) -> list[str]:
    lines = []
    for word, run in (("before", old), ("after", new)):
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


def _summary(found: list[Difference], same: int) -> str:
    counts = [(sum(d.kind == kind for d in found), kind) for kind in _ORDER]
    return ", ".join([*(f"{n} {kind}" for n, kind in counts if n), f"{same} unchanged"]) + "."


def _cause(difference: Difference) -> str:
    cause = difference.after.cause if difference.after and difference.is_bad else None
    return "; ".join(filter(None, [difference.note, cause]))


def terminal_differences(old: Run, new: Run, found: list[Difference], same: int) -> Iterator[Text]:
    yield from (Text(one_line(line), "dim") for line in _heading(old, new))
    if found:
        header, *rows = table_lines(list(map(_row, found)))
        yield Text(f"\n{header}", "bold")
        for difference, row in zip(found, rows, strict=True):
            yield Text(row, "red" if difference.is_bad else "")
            if cause := _cause(difference):
                yield Text(f"    {one_line(cause)}", "dim")
    yield Text(f"\n{_summary(found, same)}")


def markdown_differences(old: Run, new: Run, found: list[Difference], same: int) -> str:
    lines = [f"**numerics:** {_summary(found, same)}", ""]
    if found:
        rows = [_row(difference) | {"cause": _cause(difference)} for difference in found]
        lines += [*table_lines(rows, as_markdown=True), ""]
    return "\n".join([*lines, *(f"- {markdown(line)}" for line in _heading(old, new))])
