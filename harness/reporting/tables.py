"""Builds a run's tables: cases by backends, and a CSV with a row for each cell."""

import csv
import io
import json
import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, NamedTuple

from harness.baselines.changes import Standing
from harness.core.result import Result
from harness.reporting.text import brief, caveats, one_line

Row = tuple[str, str]  # a case's label, and a variant


class Entry(NamedTuple):
    text: str
    result: Result


def row_labels(results: Sequence[Result]) -> list[str]:
    """Returns a label for each result's case that is unique within the run."""
    ids = Counter(name for name, _ in {(result.case, result.case_id) for result in results})
    several_seeds = len({result.seed for result in results}) > 1
    return [
        one_line(r.label if ids[r.case] == 1 else r.case_id + r.label_suffix)
        + (f" seed {r.seed}" if several_seeds else "")
        for r in results
    ]


def agreement(results: Sequence[Result]) -> list[list[str]]:
    """Returns, for each result, the other backends whose output is bit-identical."""
    labels = row_labels(results)
    keys = [(label, r.variant, r.output_hash) for label, r in zip(labels, results, strict=True)]
    backends: dict[object, dict[str, None]] = {}
    for key, result in zip(keys, results, strict=True):
        if result.output_hash:
            backends.setdefault(key, {})[result.backend] = None
    return [
        [name for name in backends.get(key, ()) if name != result.backend]
        for key, result in zip(keys, results, strict=True)
    ]


def matrix(results: Sequence[Result], *, with_error: bool) -> dict[Row, dict[str, Entry]]:
    """Returns the table with a row per case and variant, and a column per backend."""
    rows: dict[Row, dict[str, Entry]] = {}
    hashes: dict[Row, list[str | None]] = {}  # those that several backends of a row share
    keys = [(label, r.variant) for label, r in zip(row_labels(results), results, strict=True)]
    agreeing = agreement(results)
    for key, result, others in zip(keys, results, agreeing, strict=True):
        if others and result.output_hash not in hashes.setdefault(key, []):
            hashes[key].append(result.output_hash)
    for key, result, others in zip(keys, results, agreeing, strict=True):
        text = brief(result, with_error=with_error) + "*" * (result.baseline == Standing.KNOWN)
        text += caveats(result)
        if others:
            letter = string.ascii_lowercase[hashes[key].index(result.output_hash) % 26]
            text += " =" + letter * (len(hashes[key]) > 1)
        rows.setdefault(key, {})[result.backend] = Entry(text, result)
    return rows


def to_csv(results: Sequence[Result]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(field.name for field in fields(Result))
    writer.writerows(map(_spreadsheet_value, result.to_json().values()) for result in results)
    return text.getvalue()


def _spreadsheet_value(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
