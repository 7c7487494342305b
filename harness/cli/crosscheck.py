"""Executes cells on an AMD GPU and on the emulator, and says where they differ."""

import argparse
from dataclasses import replace
from pathlib import Path

from harness.backends import emulated
from harness.backends.registry import parse_backend
from harness.cli import options, terminal
from harness.core.cell import Cell
from harness.core.errors import UsageError
from harness.core.result import Result
from harness.core.status import Status
from harness.emulator.chips import ALL_CHIPS, CHIPS
from harness.iree.toolchain import find_toolchain
from harness.pipeline.evaluator import Evaluator
from harness.reporting.text import brief, counted, one_line, table_lines
from harness.runs import planning
from harness.runs.request import Request, make_request
from harness.runs.scheduling import in_parallel

SAME_BITS, AGREE, DIFFER, NOT_COMPARED = "same bits", "agree", "DIFFER", "not compared"
# Matrix and transcendental instructions round differently on hardware, within this error factor.
_ERROR_FACTOR = 1.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run_options(parser, with_results=False)


def main(arguments: argparse.Namespace) -> int:
    request = make_request(vars(arguments), Path.cwd())
    if request.compile_only or emulated.URI in request.devices:
        raise UsageError(f"this executes on a card too. Drop --compile-only and {emulated.URI}.")
    request = replace(request, backends=tuple(arguments.backends or _backends_of_cards(request)))
    with (
        planning.open_evaluator(request) as card,
        planning.open_evaluator(replace(request, devices=(emulated.URI,))) as emulator,
    ):
        _check_devices(request, card, emulator)
        cells = planning.plan(request, card)

        def on_both(cell: Cell) -> tuple[Result, Result]:
            return card.evaluate(cell).result, emulator.evaluate(cell).result

        pairs = []
        with terminal.progress(len(cells)) as advance:
            for _, pair in in_parallel(cells, on_both, card, planning.job_count(request)):
                pairs.append(pair)
                advance(pair[0])
    findings = _report(sorted(pairs, key=lambda pair: (pair[0].cell_name, pair[0].seed)))
    return 1 if DIFFER in findings or set(findings) == {NOT_COMPARED} else 0


def _backends_of_cards(request: Request) -> list[str]:
    rocm, toolchain = parse_backend("rocm")[0], find_toolchain(request.iree)
    chosen = [rocm.chosen_device(uri, toolchain) for uri in request.devices]
    devices = chosen or rocm.devices(toolchain)
    chips = sorted({device.architecture for device in devices if device.executed_on == "hardware"})
    if not chips:
        raise UsageError(f"there is no AMD GPU here to compare the emulator with. {rocm.remedy}")
    if not set(chips) & set(ALL_CHIPS):
        raise UsageError(f"the emulator has no {', '.join(chips)}. It has {', '.join(CHIPS)}.")
    return [f"rocm:{chip}" for chip in chips if chip in ALL_CHIPS]


def _check_devices(request: Request, card: Evaluator, emulator: Evaluator) -> None:
    for cell in planning.cell_templates(request, card):
        prepared = card.prepare(cell)
        device = prepared.target.device
        if prepared.backend.name != "rocm" or not device or device.executed_on != "hardware":
            raise UsageError(
                f"there is no AMD GPU here for {cell.backend}. Drop --backend to use those present."
            )
        if not (target := emulator.prepare(cell).target).device:
            raise UsageError(f"{cell.backend} cannot be emulated: {target.why_no_device}.")


def finding(card: Result, emulator: Result) -> str:
    if not card.executed_on or not emulator.executed_on or emulator.status is Status.UNSUPPORTED:
        return NOT_COMPARED
    if card.output_hash and card.output_hash == emulator.output_hash:
        return SAME_BITS
    smaller, larger = sorted(result.rms_error or 0 for result in (card, emulator))
    is_alike = card.status is emulator.status and larger <= _ERROR_FACTOR * smaller
    return AGREE if is_alike else DIFFER


def _report(pairs: list[tuple[Result, Result]]) -> list[str]:
    findings = [finding(*pair) for pair in pairs]
    rows = [
        (one_line(pair[0].cell_name), *(brief(result, with_error=True) for result in pair), found)
        for pair, found in zip(pairs, findings, strict=True)
    ]
    columns = "cell", "hardware", "emulated", ""
    header, *lines = table_lines([dict(zip(columns, row, strict=True)) for row in rows])
    print(header)
    for line, pair, found in zip(lines, pairs, findings, strict=True):
        print(line)
        for cause in dict.fromkeys(result.cause for result in pair):
            if cause and found in (DIFFER, NOT_COMPARED):
                print(f"    {one_line(cause)}")
    kinds = [kind for kind in (SAME_BITS, AGREE, DIFFER, NOT_COMPARED) if kind in findings]
    counts = ", ".join(f"{findings.count(kind)} {kind.lower()}" for kind in kinds)
    print(f"\n{counted(len(pairs), 'cell')}: {counts}.")
    return findings
