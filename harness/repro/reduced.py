"""Writes a reduced case, confirms it as a user would run it, and adds its reproducer."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from harness.bisect.dispatches import bisect_dispatches
from harness.bisect.fault import Fault, Seen, describe
from harness.bisect.passes import bisect_passes
from harness.bisect.probing import Answer, NoAnswer, Prober, try_search
from harness.bisect.reducing.reducer import Reduced
from harness.bisect.reducing.trials import write
from harness.bisect.versions import first_release, releases_between
from harness.core.cell import Cell
from harness.core.errors import UsageError
from harness.importers.cases import MlirCase
from harness.iree import releases
from harness.iree.toolchain import find_toolchain
from harness.known_faults.matching import matching
from harness.pipeline.evaluator import Outcome
from harness.repro.directory import blames_iree, write_repro
from harness.runs import record, selection, store
from harness.runs.diagnosis import Diagnostician
from harness.runs.request import Request

_BISECTED = "bisect"


@dataclass(frozen=True)
class Written:
    """A reduced case in its directory."""

    file: Path
    cell: Cell
    outcome: Outcome
    options: list[str]  # with which `numerics run FILE` repeats it


def write_case(reduced: Reduced, prober: Prober, directory: Path) -> Written:
    """Writes the file and evaluates it from there. Raises NoAnswer if it does not fail."""
    evaluator, directory = prober.evaluator, directory.absolute()
    with store.writing_to(directory):
        own = write(reduced.draft, directory)
    request = Request((own.file,), iree=reduced.cell.toolchain)
    if isinstance(own, MlirCase):
        request = replace(request, inputs=own.inputs, parameters=own.parameters)
        request = replace(request, functions=(own.function,))
    programs, files = selection.select(request, evaluator.builder.declared_in)
    case = programs[0] if programs else files[0]
    tried = reduced.cell.case
    case = replace(case, export_options=tried.export_options, time_limit=tried.time_limit)
    cell = replace(reduced.cell, case=case)
    outcome = Diagnostician(evaluator, [cell]).evaluate(cell)
    if outcome.bundle:
        outcome.update(known_faults=matching(outcome.result, outcome.bundle.program))
    if Fault(reduced.result).seen_in(outcome.result) is not Seen.PRESENT:
        raise NoAnswer(
            f"The reduced case is flaky: it gave {describe(reduced.result)}, and then, as "
            f"{own.file}, {describe(outcome.result)}."
        )
    options, settings = record.arguments_for(cell, evaluator)[1:], evaluator.settings
    if (own_limit := settings.for_case(case).timeout) != settings.timeout:
        options += ["--timeout", f"{own_limit:g}"]
    return Written(Path(own.file), cell, outcome, options)


def dated(written: Written, prober: Prober, old: str | None) -> Answer:
    """Finds the first release that has the fault, from `old` on."""

    def search() -> Answer:
        toolchain = written.cell.toolchain
        if toolchain and not releases.is_release(releases.pinned(toolchain)):
            raise NoAnswer("A build of your own has no place among the releases.")
        prober.say("-- releases")
        versions = releases_between(old, find_toolchain(toolchain).version)
        return first_release(written.cell, prober, versions)

    return try_search(search)


def check_oldest(old: str | None) -> None:
    if old and not releases.is_release(releases.pinned(old)):
        raise UsageError(f"--old {old} is not a release such as 3.10.0.")


def located(written: Written, prober: Prober) -> Answer:
    """Finds the compiler's phase and pass, or the dispatch, that is at fault."""

    @cache
    def make_directory() -> Path:
        (directory := written.file.with_name(_BISECTED)).mkdir()
        return directory

    def find_dispatch(cell: Cell) -> Answer:
        return bisect_dispatches([cell], prober, make_directory)

    prober.say("-- passes")
    return try_search(lambda: bisect_passes([written.cell], prober, make_directory, find_dispatch))


def sentences_of(answer: Answer) -> list[str]:
    details = [line for line in answer.details if isinstance(line, str)]
    return [answer.headline, *details] if answer.found else []


def add_reproducer(written: Written, prober: Prober, found: list[str]) -> bool | None:
    """Returns whether the script fails as it should, or None if there is none or it was not run."""
    if not blames_iree(written.outcome):
        return None
    with store.writing_to(directory := written.file.parent):
        return write_repro(written.cell, written.outcome, prober.evaluator, directory, found)
