"""From selectors, suites and --set to cases."""

import fnmatch
import itertools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.programs.catalogue import DEFAULT_SUITE, catalogue
from harness.programs.declared import Declared
from harness.system.files import project_root
from harness.values.cell import Case, Shipped, canonical
from harness.values.errors import UsageError, suggestion
from harness.values.variant import variant_named

MAX_CASES = 10_000
# Gives the cases of a file, which takes torch.
DeclaredIn = Callable[[Path], Mapping[str, Declared]]


def select(selectors: Sequence[str], suites: Sequence[str], declared_in: DeclaredIn) -> list[Case]:
    """The union of the selectors. Suites narrow it, or stand alone."""
    in_suites = [case for suite in suites for case in _suite(suite)]
    if not selectors:
        cases = in_suites or _suite(DEFAULT_SUITE)
    else:
        cases = [case for selector in selectors for case in _selected_by(selector, declared_in)]
    if selectors and suites:
        cases = [case for case in cases if case in in_suites]
        if not cases:
            raise UsageError(
                f"nothing that '{' '.join(selectors)}' selects is in the suite "
                f"{' or '.join(suites)}. Drop --suite, which only narrows a selection."
            )
    return list({case.id: case for case in cases}.values())


def _tags() -> list[str]:
    return sorted({tag for case in catalogue() for tag in case.tags})


def _suite(name: str) -> list[Case]:
    cases = [case for case in catalogue() if name.lower() in case.tags]
    if not cases:
        raise UsageError(
            f"unknown suite '{name}'.{suggestion(name, _tags())} "
            f"Any tag is a suite: {', '.join(_tags())}."
        )
    return cases


def _selected_by(selector: str, declared_in: DeclaredIn) -> list[Case]:
    file, colons, function = selector.partition("::")
    if colons or file.lower().endswith(".py"):
        return _in_file(Path(file).expanduser(), function, declared_in)
    if file.lower().endswith(".pt2"):
        return [_saved_program(Path(file).expanduser())]
    cases = in_catalogue(selector)
    if not cases:
        near = suggestion(selector, [*(case.name for case in catalogue()), *_tags()])
        raise UsageError(
            f"'{selector}' selects no case.{near} A selector is a name, glob or tag that "
            "`numerics list` shows, FILE.py[::FUNCTION], FILE.pt2, FILE.mlir, or a directory of "
            "iree-test-suites."
        )
    return cases


def in_catalogue(selector: str) -> list[Case]:
    pattern = selector.lower()
    named = [case for case in catalogue() if case.name == pattern.replace("-", "_")]
    return named or [
        case for case in catalogue() if pattern in case.tags or fnmatch.fnmatch(case.name, pattern)
    ]


def _saved_program(path: Path) -> Case:
    if not path.is_file():
        near = suggestion(str(path), map(str, path.parent.glob("*.pt2")))
        raise UsageError(f"there is no file {path}.{near}")
    return Case(path.stem, id_of_path(path), str(path.resolve()), "")


def _in_file(path: Path, pattern: str, declared_in: DeclaredIn) -> list[Case]:
    if not path.is_file():
        near = suggestion(str(path), map(str, path.parent.glob("*.py")))
        raise UsageError(f"there is no case file {path}.{near}")
    declared = declared_in(path)
    names = [name for name in declared if fnmatch.fnmatchcase(name, pattern or "*")]
    if not names:
        wanted = f"no case '{pattern}'.{suggestion(pattern, declared)}" if pattern else "no cases."
        raise UsageError(f"{path} has {wanted} A case is a function marked with @harness.case.")
    return [case_in_file(path, name, declared[name]) for name in names]


def case_in_file(path: Path, name: str, declared: Declared) -> Case:
    file, tags = str(path.resolve()), tuple(declared.tags)
    case = Case(
        name, id_in_file(path, name), file, name, declared.defaults, (), tags, declared.about
    )
    if declared.shipped is None:
        return case
    shipped = Shipped(**declared.shipped)
    variant = variant_named(shipped.variant).name
    shipped = replace(shipped, parameters=tuple(shipped.parameters), variant=variant)
    return replace(case, shipped=shipped)


def id_in_file(path: Path, name: str) -> str:
    return f"{id_of_path(path)}::{name}"


def id_of_path(path: Path) -> str:
    root = project_root(Path.cwd()) or Path.cwd()
    return Path(os.path.relpath(path.resolve(), root.resolve())).as_posix()


def swept(
    cases: Sequence[Case], sweeps: Mapping[str, list[Any]], declared_in: DeclaredIn
) -> list[Case]:
    """Each case at every combination of the values, for those parameters that it has."""

    def parameters(case: Case) -> list[str]:
        if not case.function or all(name in case.params for name in sweeps):
            return list(case.params)
        return declared_in(Path(case.file))[case.function].parameters

    known = [parameters(case) for case in cases]
    every = sorted({name for names in known for name in names})
    for name in sweeps.keys() - every:
        raise UsageError(
            f"--set {name}: no selected case has that parameter.{suggestion(name, every)} "
            f"They have: {', '.join(every) or 'none'}."
        )
    own = [{name: sweeps[name] for name in sweeps if name in names} for names in known]
    count = sum(math.prod(map(len, values.values())) for values in own)
    if count > MAX_CASES:
        raise UsageError(f"the sweep makes {count} cases, over the limit of {MAX_CASES}. Split it.")
    results = (
        case.with_params(dict(zip(values, combination, strict=True)))
        for case, values in zip(cases, own, strict=True)
        for combination in itertools.product(*values.values())
    )
    return list({(case.id, canonical(case.params)): case for case in results}.values())
