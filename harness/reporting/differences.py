"""Compares two runs and formats their differences."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from rich.text import Text

from harness.baselines.changes import Standing, change_between
from harness.baselines.file import Baseline, Entry
from harness.baselines.update import pooled
from harness.core.result import Result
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
_ORDER = [*_KINDS.values(), "disappeared"]


@dataclass(frozen=True)
class Difference:
    kind: str
    before: Result | None
    after: Result | None

    @property
    def is_new_failure(self) -> bool:
        return self.after is not None and self.after.status.failed


def differences(old: Run, new: Run) -> tuple[list[Difference], int]:
    """Returns the differences and the number of unchanged cells.

    Cells are matched without their flags, so that runs with different flags can be compared.
    """

    def entries(run: Run) -> dict[Entry, Result]:
        bare = (
            replace(r, flags=r.flags if r.flag_trial else (), runtime_flags=()) for r in run.results
        )
        return dict(pooled(list(bare)))

    earlier = entries(old)
    baseline, unmatched, found, same = Baseline(earlier), dict(earlier), [], 0
    for entry, result in entries(new).items():
        before = baseline.entry_for(entry)
        if before:
            unmatched.pop(before, None)
        kind = _KINDS.get(change_between(before, entry).standing)
        if kind:
            found.append(Difference(kind, earlier[before] if before else None, result))
        else:
            same += 1
    found += [Difference("disappeared", result, None) for result in unmatched.values()]
    return sorted(found, key=lambda difference: _ORDER.index(difference.kind)), same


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
        lines.append(f"{word}: {run.directory} ({', '.join(facts)})")
    return lines


def _summary(found: list[Difference], same: int) -> str:
    counts = [(sum(d.kind == kind for d in found), kind) for kind in _ORDER]
    return ", ".join([*(f"{n} {kind}" for n, kind in counts if n), f"{same} unchanged"]) + "."


def _cause(difference: Difference) -> str:
    return (difference.after and difference.is_new_failure and difference.after.cause) or ""


def terminal_differences(old: Run, new: Run, found: list[Difference], same: int) -> Iterator[Text]:
    yield from (Text(one_line(line), "dim") for line in _heading(old, new))
    if found:
        header, *rows = table_lines(list(map(_row, found)))
        yield Text(f"\n{header}", "bold")
        for difference, row in zip(found, rows, strict=True):
            yield Text(row, "red" if difference.is_new_failure else "")
            if cause := _cause(difference):
                yield Text(f"    {one_line(cause)}", "dim")
    yield Text(f"\n{_summary(found, same)}")


def markdown_differences(old: Run, new: Run, found: list[Difference], same: int) -> str:
    lines = [f"**numerics:** {_summary(found, same)}", ""]
    if found:
        rows = [_row(difference) | {"cause": _cause(difference)} for difference in found]
        lines += [*table_lines(rows, as_markdown=True), ""]
    return "\n".join([*lines, *(f"- {markdown(line)}" for line in _heading(old, new))])
