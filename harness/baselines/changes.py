"""Compares a result with its baseline entry: regression, fix, drift or known failure."""

from dataclasses import dataclass, replace
from enum import StrEnum

from harness.baselines import growth
from harness.baselines.file import Baseline, Entry
from harness.core.cell import Listing
from harness.core.result import NO_KERNEL, Result
from harness.core.status import Status


class Standing(StrEnum):
    SAME = "same"
    UNRECORDED = "unrecorded"
    NOT_EXECUTED = "not-executed"
    DRIFT = "drift"
    MENDED = "mended"
    KNOWN = "known"
    BROKE = "broke"
    FAILS_DIFFERENTLY = "fails-differently"


@dataclass(frozen=True)
class Change:
    standing: Standing
    note: str | None = None
    drift: str | None = None  # of an output that passes beside a known failure


def change_between(before: Entry | None, now: Entry) -> Change:
    if before is None:
        return Change(Standing.UNRECORDED)
    was = f"was {before.status}" + (f" with IREE {before.iree}" if before.iree else "")
    if now.status.failed:
        if not before.status.failed:
            return Change(Standing.BROKE, was)
        if difference := _how_it_fails_differently(before, now):
            return Change(Standing.FAILS_DIFFERENTLY, difference)
        # A fault spills into the passing outputs by an amount that depends on the seed.
        is_comparable = before.outputs and now.outputs and growth.has_recorded_seeds(before, now)
        reason = " ".join(filter(None, [before.reason, before.link])) or None
        return Change(Standing.KNOWN, reason, growth.drift(before, now) if is_comparable else None)
    if now.status is Status.UNSUPPORTED:
        unchanged = before.status is Status.UNSUPPORTED
        return Change(Standing.SAME) if unchanged else Change(Standing.NOT_EXECUTED, was)
    if before.executed_on and not now.executed_on:
        return Change(Standing.NOT_EXECUTED, was)
    if before.status.failed:
        return Change(Standing.MENDED, was)
    if before.status is Status.PASS and (drift := growth.drift(before, now)):
        return Change(Standing.DRIFT, drift)
    return Change(Standing.SAME)


def _how_it_fails_differently(before: Entry, now: Entry) -> str | None:
    worse = growth.worsening(before, now)
    if (before.status, before.signature) == (now.status, now.signature):
        return worse
    recorded = f"the recorded failure is {before.status}: {before.signature}"
    return f"{worse}; {recorded}" if worse and before.outputs and now.outputs else recorded


def against(baseline: Baseline, result: Result) -> Result:
    """Returns the result with its `baseline` fields filled in."""
    now = Entry.of(result)
    before = baseline.entry_for(now)
    change = change_between(before, now)
    # A baseline entry records how a cell fails, so it is stricter than the config and wins.
    listed = _against_the_config(result)
    if listed and (change.standing is Standing.UNRECORDED or listed.standing is Standing.MENDED):
        change = listed
    recorded = before.status if before else None
    note = "; but ".join(filter(None, [change.note, change.drift])) or None
    return replace(result, baseline=change.standing, baseline_note=note, baseline_status=recorded)


def _against_the_config(result: Result) -> Change | None:
    """Compares a result with its suite's expected failures, which name only the failing step."""
    if result.expected_failure is None or result.status is Status.UNSUPPORTED:
        return None
    note = f"the config has it in {result.expected_failure}"
    to_compile = result.expected_failure == Listing.FAILS_TO_COMPILE
    if not result.status.failed:
        is_fixed = to_compile or result.status is Status.PASS
        return Change(Standing.MENDED, f"{note}; take it out") if is_fixed else None
    # A case that the harness rejects also fails in IREE's own tools, at either step.
    as_listed = result.status is Status.CASE_ERROR or to_compile == (result.executed_on is None)
    return Change(Standing.KNOWN if as_listed else Standing.FAILS_DIFFERENTLY, note)


def is_new_failure(result: Result) -> bool:
    return result.status.failed and result.baseline != Standing.KNOWN


def unmet_requirement(result: Result, require: str | None) -> str | None:
    if require and result.status in (Status.COMPILED, Status.UNSUPPORTED):
        return f"it did not execute: {result.cause}"
    if require and result.kernel_ran is False:
        return NO_KERNEL
    if require == "hardware" and result.executed_on not in (None, "hardware"):
        return f"it executed on {result.executed_on}: {result.device}"
    return None
