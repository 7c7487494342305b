"""The text of a run's report apart from its table: heading, sections and summary."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.baselines.changes import Standing, is_new_failure, unmet_requirement
from harness.core.bundle import EAGER
from harness.core.result import NO_KERNEL, KnownFault, Result
from harness.core.status import Status
from harness.reporting.text import ALLOWANCE_MARK, counted, where
from harness.runs.idle_flags import with_idle_trials
from harness.runs.store import Run
from harness.system import host

_MAX_NAMED = 3


@dataclass(frozen=True)
class Item:
    title: str
    lines: tuple[str, ...] = ()
    command: str | None = None


@dataclass(frozen=True)
class Section:
    heading: str
    items: list[Item]
    is_bad: bool = False
    is_reported_by_pytest: bool = False  # as a test's failure, skip or expected failure


def sections(run: Run) -> list[Section]:
    results, require = run.results, run.record.get("require")

    def standing(wanted: Standing) -> list[Item]:
        return _by_case([result for result in results if result.baseline == wanted], run.directory)

    unexecuted = [r for r in results if r.status in (Status.COMPILED, Status.UNSUPPORTED)]
    skipped = [] if require else _by_reason(unexecuted, lambda r: r.cause)
    failures = _by_case(list(filter(is_new_failure, results)), run.directory)
    unmet = _by_reason(results, lambda r: unmet_requirement(r, require))
    stories = {result.label: result.story for result in results if result.story}
    found = [
        Section("What was reported", [Item(*told) for told in stories.items()]),
        Section(f"Allowances ({ALLOWANCE_MARK})", _allowances(results)),
        Section("No kernel", [] if require else _by_reason(results, _no_kernel)),
        Section("Unchecked elements", _unchecked(results)),
        Section("Not executed", skipped, is_reported_by_pytest=True),
        Section("Known failures (*)", standing(Standing.KNOWN), is_reported_by_pytest=True),
        Section("Reference", _by_reason(results, other_reference)),
        Section("Pictures and logits", _figures(results, run.directory)),
        Section("Own bounds", _by_reason(results, lambda result: result.bound)),
        Section("No effect on the code", _by_reason(with_idle_trials(results), _idle_flags)),
        Section("Mended", standing(Standing.MENDED)),
        Section("Drifted", standing(Standing.DRIFT)),
        Section("Failures", failures, is_bad=True, is_reported_by_pytest=True),
        Section(f"Required: {require}", unmet, is_bad=True, is_reported_by_pytest=True),
    ]
    return [section for section in found if section.items]


def _idle_flags(result: Result) -> str | None:
    flags = ", or without ".join(result.idle_flags)
    return f"the code is identical without {flags}" if flags else None


def other_reference(result: Result) -> str | None:
    """Returns the cell's reference, or None if it is the default, eager PyTorch."""
    return None if result.reference == EAGER else result.reference


def _no_kernel(result: Result) -> str | None:
    return NO_KERNEL if result.kernel_ran is False else None


def _allowances(results: Sequence[Result]) -> list[Item]:
    groups: dict[object, list[Result]] = {}
    for r in results:
        if r.allowance:
            groups.setdefault((r.case_id, r.label, r.allowance), []).append(r)
    return [Item(f"{own[0].label} on {where(own)}: {own[0].allowance}") for own in groups.values()]


def _unchecked(results: Sequence[Result]) -> list[Item]:
    groups: dict[object, list[Result]] = {}
    for r in results:
        if r.unchecked_elements:
            groups.setdefault((r.case_id, r.label, r.variant), []).append(r)
    items = []
    for own in groups.values():
        counts = sorted({result.unchecked_elements or 0 for result in own})
        count = "up to " * (len(counts) > 1) + counted(counts[-1], "element")
        items.append(Item(f"{own[0].label} on {where(own)}: {count} too uncertain to judge"))
    return items


def output_figures(result: Result) -> list[tuple[str, str]]:
    """Returns labelled metrics for image or logit outputs."""
    figures = (
        ("PSNR", result.psnr, "{:.1f} dB"),
        ("top-1 agreement", result.top1_agreement, "{:.4g} %"),
        ("KL divergence", result.kl_divergence, "{:.3g}"),
    )
    return [(label, form.format(value)) for label, value, form in figures if value is not None]


def files_of(result: Result, directory: Path, pattern: str) -> list[str]:
    return sorted(map(str, (directory / result.files).glob(pattern))) if result.files else []


def _figures(results: Sequence[Result], directory: Path) -> list[Item]:
    items = []
    for result in results:
        figures = ", ".join(f"{label} {value}" for label, value in output_figures(result))
        lines = [*filter(None, [figures]), *files_of(result, directory, "*.png")]
        if lines:
            items.append(Item(result.cell_name, tuple(lines)))
    return items


def _by_case(results: Sequence[Result], directory: Path) -> list[Item]:
    groups: dict[object, list[Result]] = {}
    for r in results:
        # Group known failures by the baseline's reason, ignoring its digits, which vary by cell.
        reason = re.sub(r"\d", "", r.baseline_note or "") if r.baseline == Standing.KNOWN else ""
        fault = r.status, r.cause_kind, r.signature, r.baseline, r.baseline_status, reason
        groups.setdefault((r.case_id, r.label, fault, r.known_faults), []).append(r)
    return [_item(group, directory) for group in groups.values()]


def _item(group: list[Result], directory: Path) -> Item:
    first = group[0]
    seeds = sorted({result.seed for result in group})
    title = f"{first.label}: {first.status} on {where(group)}"
    title += f" ({counted(len(seeds), 'seed')})" if len(seeds) > 1 else ""
    lines = list(detail_lines(first))
    if first.status.failed:
        logs = files_of(first, directory, "*.log")
        lines += [f"log: {log}" for log in logs[-1:] if first.status is not Status.MISMATCH]
    return Item(title, tuple(lines), first.reproduce)


def detail_lines(result: Result) -> Iterator[str]:
    if result.cause and result.status is not Status.COMPILED:
        yield result.cause
    place = [f"in {result.operation}"] if result.operation else []
    place += [f"at {result.source}"] if result.source else []
    if place:
        yield " ".join(place)
    if result.kernel_ran is False:
        yield NO_KERNEL
    yield from hint_lines(result)
    if result.baseline_note and result.baseline_note != result.cause:
        label = "known" if result.baseline == Standing.KNOWN else "baseline"
        yield f"{label}: {result.baseline_note}"


def hint_lines(result: Result) -> Iterator[str]:
    # Wrong numbers, a signal or a timeout look the same whichever fault is behind them.
    has_diagnostic = result.status in (Status.COMPILE_ERROR, Status.RUN_ERROR)
    return known_fault_lines(result.known_faults, is_likely=not has_diagnostic)


def known_fault_lines(faults: Sequence[KnownFault], *, is_likely: bool) -> Iterator[str]:
    for fault in faults:
        yield f"{'likely' if is_likely else 'matches'} the known fault {fault.name}: {fault.title}"
        yield from [f"workaround: {fault.workaround}"] if fault.workaround else []
        yield from [f"upstream: {fault.upstream}"] if fault.upstream else []


def _by_reason(results: Sequence[Result], reason_of: Callable[[Result], str | None]) -> list[Item]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        if reason := reason_of(result):
            groups.setdefault(reason, []).append(result)
    items = []
    for reason, group in groups.items():
        cases = list(dict.fromkeys(result.label for result in group))
        backends = ", ".join(dict.fromkeys(result.backend for result in group))
        which = ", ".join(cases) if len(cases) <= _MAX_NAMED else counted(len(group), "cell")
        items.append(Item(f"{which} on {backends}: {reason}"))
    return items


def heading(run: Run) -> list[str]:
    record = run.record
    lines = [f"IREE {record['iree']['version']}, torch {record['versions']['torch']}"]
    for name, backend in record["backends"].items():
        if backend["device"]:
            kind = "" if backend["executed_on"] == "hardware" else f" ({backend['executed_on']})"
            lines.append(f"{name}{kind}: {backend['device']}")
    return lines


def summary(run: Run) -> list[str]:
    results = run.results
    counts = Counter(
        "known to fail" if r.baseline == Standing.KNOWN else str(r.status) for r in results
    )
    parts = ", ".join(f"{count} {word}" for word, count in counts.most_common())
    lines = [f"{counted(len(results), 'cell')}{': ' if parts else ''}{parts}."]
    is_shard = bool(run.shard) and run.has_all_results and not run.complete
    if is_shard:
        lines.append(f"This is only shard {run.shard}. `numerics merge` joins the shards.")
    elif not run.complete:
        lines.append("INCOMPLETE: this run was stopped before its end.")
    if idle := sum(result.kernel_ran is False for result in results):
        lines.append(f"{counted(idle, 'cell')} ran no kernel.")
    standings = Counter(result.baseline for result in results)
    notes = {
        Standing.UNRECORDED: "with no entry in the baseline",
        Standing.MENDED: "mended",
        Standing.DRIFT: "drifted",
    }
    news = [f"{counted(standings[s], 'cell')} {note}" for s, note in notes.items() if standings[s]]
    if news and not is_shard:
        command = run.record.get("record_command") or host.quote(
            ["numerics", "golden", "update", str(run.directory)]
        )
        lines.append(f"{', '.join(news)}. To record: {command}")
    if lost := standings[Standing.NOT_EXECUTED]:
        lines.append(
            f"{counted(lost, 'cell')} that the baseline records as executed did not execute."
        )
    return lines
