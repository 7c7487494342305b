"""Summarises a nightly run: in Markdown for a CI job or a message, and plainly for a terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from harness.history.detection import Change
from harness.history.faults import Fault
from harness.history.headline import headline, tally
from harness.history.records import PastRun
from harness.history.review import Review
from harness.reporting.text import counted, markdown, markdown_code, one_line

FILE_NAME = "summary.md"
_MAX_FAULTS, _MAX_CASES, _MAX_OTHER_CHANGES = 10, 3, 6


@dataclass(frozen=True)
class Line:
    text: str = ""
    depth: int = 0  # of a list's item, from 1
    mark: str = ""  # what precedes a heading or a notice in Markdown
    lead: str = ""  # bold words before the text
    is_command: bool = False


def as_markdown(lines: Sequence[Line]) -> str:
    def rendered(line: Line) -> str:
        bullet = "  " * (line.depth - 1) + "- " if line.depth else line.mark
        lead = f"**{line.lead}**: " * bool(line.lead)
        return bullet + lead + (markdown_code if line.is_command else markdown)(line.text)

    return "\n".join(map(rendered, lines)).rstrip() + "\n"


def for_terminal(lines: Sequence[Line]) -> Iterator[Text]:
    for line in lines:
        style = "cyan" if line.is_command else "bold" if line.mark else ""
        lead = f"{line.lead}: " * bool(line.lead)
        yield Text.assemble("  " * (line.depth - 1), (lead, "bold"), (one_line(line.text), style))


def summary(
    review: Review, run: PastRun, changes: Sequence[Change], past: Sequence[Change]
) -> list[Line]:
    """Returns the summary of `run`'s `changes`, and of `past` ones that a back-fill found."""
    cells = review.history.points_of(run)
    points = list(cells.values())
    counts = ", ".join(f"{count:,} {word}" for word, count in tally(points).items() if count)
    about = f"Run {run.name}, IREE {run.iree}. {counted(len(cells), 'cell')}: {counts or 0}."
    if not_on_hardware := sum(point.is_off_hardware for point in points):
        about += f" {not_on_hardware:,} executed in software or were emulated."
    title = headline(changes, cells, run.iree, is_complete=run.complete)
    lines = [Line(f"numerics: {title}", mark="## "), Line(), Line(about), Line()]
    for notice in review.notices:
        lines += [Line(notice, mark="> "), Line()]
    lines += _faults(sorted(review.faults(changes), key=lambda fault: not fault.kind.is_bad))
    if past:
        lines += [Line("In the back-filled releases", mark="### "), Line()]
        lines += _faults(review.faults(past))
    return lines


def _faults(faults: Sequence[Fault]) -> Iterator[Line]:
    for fault in faults[:_MAX_FAULTS]:
        yield from _fault(fault)
    if hidden := faults[_MAX_FAULTS:]:
        yield Line(f"The site has {counted(len(hidden), 'more change')}.", 1)
    if faults:
        yield Line()


def _fault(fault: Fault) -> Iterator[Line]:
    title = f"{counted(len(fault.changes), 'cell')}, since {fault.since.label}"
    yield Line(". ".join(filter(None, [title, fault.name])), 1, lead=fault.kind)
    if fault.other_changes is not None:
        others = "; ".join(fault.other_changes[:_MAX_OTHER_CHANGES]) or "nothing that is recorded"
        more = "; and more" if fault.other_changes[_MAX_OTHER_CHANGES:] else ""
        yield Line(f"What else changed: {others}{more}", 2)
    for case in fault.cases[:_MAX_CASES]:
        yield Line(f"{case.label} on {case.where}: {case.movement}", 2)
        yield from (Line(remark, 3) for remark in (*case.remarks, *case.known))
        if case.bisection:
            yield from (Line(f"Bisected: {line}", 3) for line in case.bisection.sentences)
        if fault.kind.is_bad:
            yield Line(case.command, 3, is_command=True)
    if hidden := fault.cases[_MAX_CASES:]:
        yield Line(f"and {counted(sum(len(case.changes) for case in hidden), 'more cell')}", 2)
