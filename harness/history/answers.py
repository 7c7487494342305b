"""Reads and writes bisections.json: the bisection results for a run's regressions."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from harness.core.cell import canonical
from harness.core.errors import UsageError
from harness.core.result import Result
from harness.reporting.text import spell_ratios
from harness.runs.store import writing_to
from harness.system.files import read_text, write_atomically

FILE_NAME, FORMAT = "bisections.json", 1


class Culprit(msgspec.Struct):
    """Where in the compiler `bisect passes` found the fault."""

    phase: str
    pass_name: str | None = msgspec.field(default=None, name="pass")
    dispatch: str | None = None


@dataclass(frozen=True)
class Bisection:
    sentences: list[str]
    culprit: Culprit | None = None


class _File(msgspec.Struct):
    format: int
    answers: dict[str, list[str]] = {}
    culprits: dict[str, Culprit] = {}


def answer_key(result: Result) -> str:
    cell = result.case_id, canonical(result.params), result.family, result.variant
    return " ".join([*cell, *result.flags, *result.runtime_flags, *result.export_options])


def read_answers(directory: Path) -> dict[str, Bisection]:
    """Returns each cell's conclusions, keyed by `answer_key`."""
    path = directory / FILE_NAME
    if not path.exists():
        return {}
    try:
        file = msgspec.json.decode(read_text(path, "file of answers"), type=_File)
    except msgspec.MsgspecError as error:
        raise UsageError(f"{path} is damaged: {error}. Remove it.") from None
    if file.format != FORMAT:
        raise UsageError(f"{path} has format {file.format}. Upgrade numerics.")
    return {
        key: Bisection(list(map(spell_ratios, sentences)), file.culprits.get(key))
        for key, sentences in file.answers.items()
    }


def write_answers(directory: Path, answers: Mapping[str, Bisection]) -> None:
    sentences = {key: found.sentences for key, found in answers.items()}
    culprits = {key: found.culprit for key, found in answers.items() if found.culprit}
    text = json.dumps(msgspec.to_builtins(_File(FORMAT, sentences, culprits)), indent=1)
    with writing_to(directory):
        write_atomically(directory / FILE_NAME, text + "\n")
