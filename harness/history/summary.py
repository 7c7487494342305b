"""Summarises a nightly run in Markdown, for a CI job summary or a message."""

from collections.abc import Iterator, Sequence

from harness.history.detection import Change
from harness.history.records import PastRun
from harness.history.review import Fault, Review, headline, tally
from harness.reporting.text import counted, markdown, markdown_code

FILE_NAME = "summary.md"
_MAX_FAULTS, _MAX_CASES, _MAX_OTHER_CHANGES = 10, 3, 6


def markdown_summary(
    review: Review, run: PastRun, changes: Sequence[Change], past: Sequence[Change]
) -> str:
    """Returns the summary of `run`'s `changes`, and of `past` ones that a back-fill found."""
    cells = review.history.points_of(run)
    counts = ", ".join(f"{count:,} {word}" for word, count in tally(cells).items() if count)
    not_on_hardware = sum(point.executed_on not in (None, "hardware") for point in cells)
    lines = [
        f"## numerics: {headline(changes, cells, is_complete=run.complete)}",
        "",
        markdown(f"Run {run.name}, IREE {run.iree}. {counted(len(cells), 'cell')}: {counts or 0}.")
        + (
            f" {not_on_hardware:,} executed in software or were emulated."
            if not_on_hardware
            else ""
        ),
        "",
    ]
    for notice in review.notices:
        lines += [f"> {markdown(notice)}", ""]
    faults = sorted(review.faults(changes), key=lambda fault: not fault.kind.is_bad)
    lines += _faults(faults)
    if past:
        lines += ["### In the back-filled releases", "", *_faults(review.faults(past))]
    return "\n".join(lines).rstrip() + "\n"


def _faults(faults: Sequence[Fault]) -> Iterator[str]:
    for fault in faults[:_MAX_FAULTS]:
        yield from _fault(fault)
    if hidden := faults[_MAX_FAULTS:]:
        yield f"- The site has {counted(len(hidden), 'more change')}."
    if faults:
        yield ""


def _fault(fault: Fault) -> Iterator[str]:
    title = f"{counted(len(fault.changes), 'cell')}, since {fault.since.label}"
    yield f"- **{fault.kind}**: " + markdown(". ".join(filter(None, [title, fault.name])))
    if fault.other_changes is not None:
        others = "; ".join(fault.other_changes[:_MAX_OTHER_CHANGES]) or "nothing that is recorded"
        more = "; and more" if fault.other_changes[_MAX_OTHER_CHANGES:] else ""
        yield f"  - What else changed: {markdown(others)}{more}"
    for case in fault.cases[:_MAX_CASES]:
        yield "  - " + markdown(f"{case.label} on {case.where}: {case.movement}")
        yield from (f"    - {markdown(remark)}" for remark in case.remarks)
        yield from (f"    - Bisected: {markdown(line)}" for line in case.answer)
        if fault.kind.is_bad:
            yield f"    - {markdown_code(case.command)}"
    if hidden := fault.cases[_MAX_CASES:]:
        yield f"  - and {counted(len(hidden), 'more case')}"
