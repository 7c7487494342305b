"""Finds what broke a cell. With no kind, it runs every search that applies.

The kinds: flags, versions, nodes, passes, dispatches and shapes. `step` is for `git bisect run`.
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache, partial
from pathlib import Path

from rich.text import Text

from harness.bisect import frozen
from harness.bisect.dispatches import bisect_dispatches
from harness.bisect.flags import bisect_flags
from harness.bisect.nodes import bisect_nodes
from harness.bisect.overview import bisect_all
from harness.bisect.passes import bisect_passes
from harness.bisect.probing import Answer, Command, NoAnswer, Prober
from harness.bisect.shapes import bisect_shapes
from harness.bisect.versions import bisect_versions, releases_between
from harness.cli import options, terminal
from harness.core.cell import Cell
from harness.core.errors import UsageError, suggestion
from harness.core.result import strict_json
from harness.iree.toolchain import find_toolchain
from harness.reporting.report import wrapped
from harness.reporting.text import one_line, table_lines
from harness.runs import planning, store
from harness.runs.request import Request, make_request
from harness.system import host

KINDS = ("flags", "versions", "nodes", "passes", "dispatches", "shapes")
_OWN_OPTIONS = {"old": "versions", "new": "versions", "freeze": "versions", "upcast": "nodes"}
_OWN_OPTIONS |= {"nightlies": "versions"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = f"numerics bisect [{'|'.join(KINDS)}] SELECTOR [the options of run] [options]"
    options.add_run_options(parser, with_results=False)
    own = parser.add_argument_group("the search")
    own.add_argument("--json", action="store_true", help="print the answer as JSON")
    own.add_argument("--old", metavar="VERSION", help="versions: the first release (default 3.0.0)")
    own.add_argument("--new", metavar="VERSION", help="versions: the last (default: --iree)")
    own.add_argument("--nightlies", action="store_true", help="versions: try nightly builds too")
    own.add_argument("--freeze", metavar="DIR", help="versions: prepare for `git bisect run`")
    text = "nodes: find the fewest operations that need f32 for the cell to pass"
    own.add_argument("--upcast", action="store_true", help=text)
    text = "passes, dispatches: an empty directory for the IR and the extracted dispatch"
    own.add_argument("--out", metavar="DIR", help=text)


def main(arguments: argparse.Namespace) -> int:
    kind = _take_kind(arguments)
    request = make_request(vars(arguments), Path.cwd())
    for directory in filter(None, [arguments.out, arguments.freeze]):
        store.require_empty_directory(Path(directory))
    with planning.open_evaluator(request) as evaluator:
        cells = planning.plan(request, evaluator)
        prober = Prober(evaluator, planning.job_count(request), log_probe)
        try:
            answers = _search(kind, cells, prober, request, arguments)
        except NoAnswer as reason:
            answers = {kind or "all": Answer(str(reason), found=False)}
    if arguments.json:
        objects = {name: _as_json(answer) for name, answer in answers.items()}
        whole = next(iter(objects.values())) if len(objects) == 1 else objects
        print(json.dumps(strict_json({**whole, "probes": prober.count}), indent=1))
    else:
        terminal.show(_as_text(answers, terminal.width()))
    return 0 if any(answer.found for answer in answers.values()) else 1


def _take_kind(arguments: argparse.Namespace) -> str | None:
    words = arguments.selectors
    kind = words.pop(0) if words and words[0] in KINDS else None
    if not kind and len(words) > 1 and (near := suggestion(words[0], KINDS, 0.75)):
        raise UsageError(f"unknown kind of bisection '{words[0]}'.{near}")
    if not words and not arguments.suites:
        raise UsageError("name the case to bisect, as in `numerics bisect flags vae_conv`.")
    for option, owner in _OWN_OPTIONS.items():
        if getattr(arguments, option) and kind != owner and (kind or option not in ("old", "new")):
            raise UsageError(f"--{option} belongs to `numerics bisect {owner}`.")
    return kind


def _search(
    kind: str | None,
    cells: list[Cell],
    prober: Prober,
    request: Request,
    arguments: argparse.Namespace,
) -> dict[str, Answer]:
    def versions(cell: Cell) -> list[str]:
        new = arguments.new or find_toolchain(cell.toolchain).version
        return releases_between(arguments.old, new, nightlies=arguments.nightlies)

    directory = cache(
        partial(_make_directory, request, "passes" if kind == "passes" else "dispatch")
    )
    if kind is None:
        return bisect_all(cells, prober, versions, directory)
    if arguments.freeze:
        return {kind: _freeze(cells, prober, arguments)}
    searches: dict[str, Callable[[], Answer]] = {
        "flags": partial(bisect_flags, cells, prober),
        "versions": lambda: bisect_versions(cells, prober, versions(cells[0])),
        "nodes": partial(bisect_nodes, cells, prober, upcast=arguments.upcast),
        "passes": lambda: bisect_passes(
            cells, prober, directory, lambda cell: bisect_dispatches([cell], prober, directory)
        ),
        "dispatches": partial(bisect_dispatches, cells, prober, directory),
        "shapes": partial(bisect_shapes, cells, prober),
    }
    return {kind: searches[kind]()}


def _freeze(cells: list[Cell], prober: Prober, arguments: argparse.Namespace) -> Answer:
    directory = Path(arguments.freeze).resolve()
    cell, fault, is_fix = frozen.fault_to_freeze(cells, prober, arguments.old, arguments.new)
    frozen.freeze(cell, fault, prober.evaluator, directory)
    step = f"git bisect run numerics bisect step {host.quote([str(directory)])}"
    step += " --mended" * is_fix + " --iree BUILD_DIR --build 'cmake --build BUILD_DIR'"
    return Answer(
        f"Froze {fault.example.cell_name}, which gives {fault}.",
        [Command("In IREE's checkout", step)],
        {"directory": str(directory)},
    )


def _make_directory(request: Request, prefix: str) -> Path:
    if request.out:
        Path(request.out).mkdir(parents=True, exist_ok=True)
        return Path(request.out)
    name = datetime.now().strftime(f"{prefix}-%Y%m%d-%H%M%S")
    return store.unused_directory(Path(store.REPORTS, name))


def log_probe(line: str) -> None:
    print(one_line(line)[:200], file=sys.stderr)


def _as_json(answer: Answer) -> dict[str, object]:
    explanation = [answer.headline, *map(str, answer.details)]
    return {"found": answer.found, **answer.data, "explanation": explanation}


def _as_text(answers: dict[str, Answer], width: int) -> Iterator[Text]:
    for kind, answer in answers.items():
        if len(answers) > 1:
            yield Text(kind, "bold")
        if answer.table:
            yield from map(Text, table_lines(answer.table))
            yield Text()
        yield from wrapped(answer.headline, 0, width, "bold" if len(answers) == 1 else "")
        for line in answer.details:
            if isinstance(line, Command):
                yield Text(f"  {one_line(str(line))}")
            else:
                yield from wrapped(line, 2, width)
        if len(answers) > 1:
            yield Text()
    if len(answers) > 1:
        yield Text("In short", "bold")
        for answer in (answer for answer in answers.values() if answer.found):
            yield from wrapped(f"- {answer.headline}", 2, width)
