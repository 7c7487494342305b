"""The cases that ship with the harness, read from TOML without importing torch."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from harness.system.files import read_toml, shipped
from harness.values.cell import Case
from harness.values.errors import UsageError, suggestion

DEFAULT_SUITE = "smoke"
_KEYS = {"function": str, "about": str, "tags": list, "params": dict}


@cache
def catalogue() -> tuple[Case, ...]:
    cases: dict[str, Case] = {}
    for path in sorted(shipped("cases").glob("*.toml")):
        for case in read_catalogue_file(path):
            if cases.setdefault(case.name, case) is not case:
                raise UsageError(f"{path}: another catalogue file has a case '{case.name}' too.")
    return tuple(cases.values())


def read_catalogue_file(path: Path) -> list[Case]:
    """Each table is a case. Top-level `tags` and `also_on` apply to all of them."""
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
    return Case(
        name=name,
        id=name,
        file=str(path.parent / file),
        function=function,
        params=table.get("params", {}),
        tags=tuple(map(str, [*shared_tags, *table.get("tags", [])])),
        about=table.get("about", ""),
    )
