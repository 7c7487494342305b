"""A run's results as pandas frames: one row for each cell, and cases by backends."""

import json
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd

from harness.questions.text import brief, one_line
from harness.runs.changes import Standing
from harness.values.result import Result


def row_labels(results: Sequence[Result]) -> list[str]:
    """A name for each result's case that no other case in the run has."""
    ids = Counter(name for name, _ in {(result.case, result.case_id) for result in results})
    several_seeds = len({result.seed for result in results}) > 1
    return [
        one_line(r.label if ids[r.case] == 1 else r.case_id + r.label.removeprefix(r.case))
        + (f" seed {r.seed}" if several_seeds else "")
        for r in results
    ]


def agreement(results: Sequence[Result]) -> list[list[str]]:
    """For each result, the other backends that gave the very same bits."""
    keys = [
        (label, r.variant, r.output_hash)
        for label, r in zip(row_labels(results), results, strict=True)
    ]
    backends: dict[object, list[str]] = {}
    for key, result in zip(keys, results, strict=True):
        if result.output_hash:
            backends.setdefault(key, []).append(result.backend)
    return [
        [name for name in backends.get(key, ()) if name != result.backend]
        for key, result in zip(keys, results, strict=True)
    ]


def matrix(results: Sequence[Result], *, with_error: bool) -> pd.DataFrame:
    """Cases and variants down, backends across."""
    cells = pd.DataFrame(
        {
            "case": row_labels(results),
            "variant": [result.variant for result in results],
            "backend": [result.backend for result in results],
            "text": [_text(result, with_error) for result in results],
            "hash": [
                result.output_hash if others else ""
                for result, others in zip(results, agreement(results), strict=True)
            ],
        }
    )
    for _, row in cells[cells["hash"] != ""].groupby(["case", "variant"]):
        codes, groups = pd.factorize(row["hash"])
        letters = [string.ascii_lowercase[code % 26] if len(groups) > 1 else "" for code in codes]
        cells.loc[row.index, "text"] += [f" ={letter}" for letter in letters]
    rows = pd.MultiIndex.from_frame(cells[["case", "variant"]].drop_duplicates())
    cells = cells.drop_duplicates(["case", "variant", "backend"], keep="last")
    table = cells.pivot(index=["case", "variant"], columns="backend", values="text")
    return table.reindex(index=rows, columns=cells["backend"].unique()).fillna("")


def _text(result: Result, with_error: bool) -> str:
    return brief(result, with_error=with_error) + ("*" if result.baseline == Standing.KNOWN else "")


def to_csv(results: Sequence[Result]) -> str:
    rows = [
        {name: _spreadsheet_value(value) for name, value in result.to_json().items()}
        for result in results
    ]
    return pd.DataFrame(rows, dtype=object).to_csv(index=False, lineterminator="\n")


def _spreadsheet_value(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
