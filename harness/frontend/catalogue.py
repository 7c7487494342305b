"""The cases that ship with the harness, read from TOML without importing torch."""

import fnmatch
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from harness.core.cell import Case
from harness.core.errors import UsageError, suggestion
from harness.frontend.cases import PythonCase
from harness.system.files import read_text, read_toml, shipped

DEFAULT_SUITE = "smoke"
FAULTS = "faults"  # the suite of the known faults' reduced cases, which are not in the catalogue
_KEYS = {"function": str, "about": str, "tags": list, "params": dict, "report": dict}
# The parts of a case's `report`, in the order in which they are told.
_STORY = {"symptom": "symptom", "chip": "chip", "flags": "flags", "pass": "a pass means"}


@cache
def catalogue() -> tuple[Case, ...]:
    cases: dict[str, Case] = {}
    for path in sorted(shipped("cases").glob("*.toml")):
        for case in read_catalogue_file(path):
            if cases.setdefault(case.name, case) is not case:
                raise UsageError(f"{path}: another catalogue file has a case '{case.name}' too.")
    return tuple(cases.values())


@cache
def pure_files() -> frozenset[str]:
    """Returns the case files that are declared to read nothing but the catalogue's code."""
    lines = read_text(shipped("cases") / "pure.txt", "catalogue file").splitlines()
    names = filter(None, (line.partition("#")[0].strip() for line in lines))
    return frozenset(str(shipped("cases") / name) for name in names)


def in_catalogue(selector: str) -> list[Case]:
    pattern = selector.lower()
    named = [case for case in catalogue() if case.name == pattern.replace("-", "_")]
    return named or [
        case for case in catalogue() if pattern in case.tags or fnmatch.fnmatch(case.name, pattern)
    ]


def select(
    selectors: Sequence[str],
    suites: Sequence[str],
    cases_of: Callable[[str], list[Case]],
    faults: Callable[[], list[Case]] = list,
) -> list[Case]:
    """Returns the union of the selectors' cases. Suites filter it, or select on their own."""
    in_suites = [c for s in suites for c in (faults() if s.lower() == FAULTS else _suite(s))]
    if not selectors:
        cases = in_suites or _suite(DEFAULT_SUITE)
    else:
        cases = [case for selector in selectors for case in cases_of(selector)]
    if selectors and suites:
        cases = [case for case in cases if case in in_suites]
        if not cases:
            raise UsageError(
                f"nothing that '{' '.join(selectors)}' selects is in the suite "
                f"{' or '.join(suites)}. Drop --suite, which only narrows a selection."
            )
    return list({case.id: case for case in cases}.values())


def tags() -> list[str]:
    return sorted({FAULTS, *(tag for case in catalogue() for tag in case.tags)})


def _suite(name: str) -> list[Case]:
    cases = [case for case in catalogue() if name.lower() in case.tags]
    if not cases:
        raise UsageError(
            f"unknown suite '{name}'.{suggestion(name, tags())} "
            f"Any tag is a suite: {', '.join(tags())}."
        )
    return cases


def read_catalogue_file(path: Path) -> list[Case]:
    """Reads one case from each TOML table. Top-level `tags` and `also_on` apply to all of them."""
    tables = read_toml(path, "catalogue file")
    shared_tags = tables.pop("tags", [])
    also_on = tuple(tables.pop("also_on", ()))
    cases = (_case(path, name, table, shared_tags) for name, table in tables.items())
    return [replace(case, also_on=also_on) for case in cases]


def _case(path: Path, name: str, table: Any, shared_tags: Any) -> Case:
    where = f"{path}: [{name}]"
    if not isinstance(table, dict) or not isinstance(shared_tags, list):
        raise UsageError(f"{where} must be a table, and `tags` a list.")
    for key, value in table.items():
        if key not in _KEYS:
            raise UsageError(f"{where} has an unknown key '{key}'.{suggestion(key, _KEYS)}")
        if not isinstance(value, _KEYS[key]):
            raise UsageError(f"{where}: `{key}` must be a {_KEYS[key].__name__}.")
    file, _, function = table.get("function", "").partition("::")
    if not function or not (path.parent / file).is_file():
        raise UsageError(f'{where} needs function = "FILE.py::NAME", with FILE.py beside it.')
    report = table.get("report", {})
    if report and (report.keys() != _STORY.keys() or {*map(type, report.values())} != {str}):
        raise UsageError(f"{where}: `report` must have the strings {', '.join(_STORY)}.")
    return PythonCase(
        name=name,
        id=name,
        file=str(path.parent / file),
        function=function,
        params=table.get("params", {}),
        tags=tuple(map(str, [*shared_tags, *table.get("tags", [])])),
        about=table.get("about", ""),
        story=tuple(f"{label}: {report[key]}" for key, label in _STORY.items() if report),
    )
