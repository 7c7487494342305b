"""Writes a reproducer's README, ready to paste into an upstream bug report."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from harness.core.cell import as_literal
from harness.core.hazard import MISSING_WAIT, RACE
from harness.frontend.builder import installed_version
from harness.pipeline.evaluator import Outcome
from harness.pipeline.preparation import Prepared
from harness.reporting.cell_view import figure_rows
from harness.reporting.findings import other_reference
from harness.reporting.text import markdown

_LOG_LINES, _PROGRAM_LINES, _LINE_WIDTH = 15, 40, 220


def without_local_paths(text: str) -> str:
    """Replaces each absolute path with its file name."""
    text = re.sub(r'"(?:[A-Za-z]:)?[/\\][^"\n]*[/\\]([^"/\\\n]+)"', r'"\1"', text)
    for place in sorted({str(Path.cwd()), str(Path.home())} - {"/"}, key=len, reverse=True):
        text = text.replace(place, "/")
    return re.sub(r"""(?<![\w:./-])(?:[A-Za-z]:)?/[^\s"':]*/(?=[\w.])""", "", text)


def report(
    outcome: Outcome, prepared: Prepared, commands: list[list[str]], found: Sequence[str] = ()
) -> str:
    result, bundle = outcome.result, outcome.bundle
    assert bundle
    params = ", ".join(f"{name}={as_literal(value)}" for name, value in result.params.items())
    exported = f"({params}), exported with torch {installed_version('torch')}"
    device = f"{result.device} ({result.executed_on}, {result.driver})" if result.device else ""
    source = result.source and Path(result.source).name
    facts = [
        ("program", result.case + exported * (bundle.has_yardstick and not bundle.read_from)),
        ("variant", result.variant),
        ("inputs", ", ".join(map(str, bundle.inputs))),
        ("target", f"{prepared.backend.name}, {result.target}"),
        ("device", device),
        ("IREE", f"{result.iree} at {prepared.toolchain.commit}"),
        ("place", " at ".join(filter(None, [result.operation, source]))),
        *figure_rows(result),
    ]
    lines = [f"# {markdown(f'{result.case}: {result.status} on {result.backend}')}", ""]
    lines += [markdown(without_local_paths(result.cause or "")), ""]
    lines += [f"- {label}: {markdown(value)}" for label, value in facts if value]
    lines += [f"- {markdown(line)}" for line in result.evidence]
    if outcome.verdict:
        usual = "the same program in float64, on the same inputs"
        lines += ["", f"Errors are against {markdown(other_reference(result) or usual)}."]
    if result.executed_on == "emulated":
        lines += ["", f"Seen on an emulator, not on a card. The script needs a {result.target}."]
    if result.cause_kind in (RACE, MISSING_WAIT):
        lines += ["It was found from the order of accesses, so the script may get right numbers."]
    if found:
        lines += ["", "## What bisection found", ""]
        lines += [f"- {markdown(without_local_paths(line))}" for line in found]
    lines += ["", "## To reproduce", "", "`repro.sh` and `repro.ps1` run this:", ""]
    lines += _block("\n".join(map(shlex.join, commands)), "sh")
    log = outcome.logs.get("execute", "").strip() or outcome.logs.get("compile", "").strip()
    if log and not outcome.verdict:
        lines += ["## What it prints", "", *_block(_start_of(log, _LOG_LINES), "text")]
    program = bundle.program.read_text("utf-8").partition("{-#")[0]
    program = re.sub(r" loc\([^\n]*?\)(?=,|\)|$)|^#loc.*\n", "", program, flags=re.MULTILINE)
    lines += ["## The program", "", *_block(_start_of(program.strip(), _PROGRAM_LINES), "mlir")]
    return "\n".join(lines)


def _start_of(text: str, count: int) -> str:
    lines = [line[:_LINE_WIDTH] for line in without_local_paths(text).split("\n")]
    return "\n".join([*lines[:count], *["..."] * (len(lines) > count)])


def _block(text: str, language: str) -> list[str]:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return [fence + language, text, fence, ""]
