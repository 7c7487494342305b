"""Reads and writes bisections.json: the bisection results for a run's regressions."""

import json
from collections.abc import Mapping
from pathlib import Path

import msgspec

from harness.core.cell import canonical
from harness.core.errors import UsageError
from harness.core.result import Result
from harness.runs.store import writing_to
from harness.system.files import read_text, write_atomically

FILE_NAME, FORMAT = "bisections.json", 1


class _File(msgspec.Struct):
    format: int
    answers: dict[str, list[str]] = {}


def answer_key(result: Result) -> str:
    cell = result.case_id, canonical(result.params), result.family, result.variant
    return " ".join([*cell, *result.flags, *result.runtime_flags, *result.export_options])


def read_answers(directory: Path) -> dict[str, list[str]]:
    """Returns each cell's conclusions as sentences, keyed by `answer_key`."""
    path = directory / FILE_NAME
    if not path.exists():
        return {}
    try:
        file = msgspec.json.decode(read_text(path, "file of answers"), type=_File)
    except msgspec.MsgspecError as error:
        raise UsageError(f"{path} is damaged: {error}. Remove it.") from None
    if file.format != FORMAT:
        raise UsageError(f"{path} has format {file.format}. Upgrade numerics.")
    return file.answers


def write_answers(directory: Path, answers: Mapping[str, list[str]]) -> None:
    text = json.dumps({"format": FORMAT, "answers": answers}, indent=1)
    with writing_to(directory):
        write_atomically(directory / FILE_NAME, text + "\n")
