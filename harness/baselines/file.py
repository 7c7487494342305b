"""Reads and writes the baseline file of accepted results. docs/baselines.md has the format."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, get_type_hints

import msgspec

from harness.baselines.outputs import OutputEntry, outputs_of, three_digits
from harness.core.cell import canonical
from harness.core.errors import UsageError, suggestion
from harness.core.result import Result
from harness.core.status import Status
from harness.system.files import MAX_TEXT_BYTES, read_toml, shipped, write_atomically

# Format 2 adds `seeds` and `outputs`. A file without them is written as 1, which any release reads.
FORMAT = 2
FILE_NAME = "baseline.toml"
_HEADER = """# Accepted results. `numerics golden update` rewrites this file: it keeps each
# `reason` and `link` that you edit, but not comments.
"""

# A case id, its parameters, a variant, a target family, compiler and runtime flags, and export
# options.
CellKey = tuple[str, str, str, str, tuple[str, ...], tuple[str, ...], tuple[str, ...]]


@dataclass(frozen=True, kw_only=True)
class Entry:
    case_id: str
    params: str
    overridden: tuple[str, ...] = ()
    variant: str
    target: str
    flags: tuple[str, ...] = ()
    runtime_flags: tuple[str, ...] = ()
    export_options: tuple[str, ...] = ()
    executed_on: str | None = None
    status: Status
    signature: str | None = None
    ratio: float | None = None
    noise: float | None = None
    rms: float | None = None
    max_abs: float | None = None
    not_finite: int | None = None
    iree: str | None = None
    seed: int | None = None
    driver: str | None = None
    reason: str | None = None
    link: str | None = None
    seeds: tuple[int, ...] = ()  # those that `outputs` pools, if several
    outputs: tuple[OutputEntry, ...] = ()

    @property
    def cell(self) -> CellKey:
        options = self.flags, self.runtime_flags, self.export_options
        return self.case_id, self.params, self.variant, self.target, *options

    @classmethod
    def of(cls, result: Result, seeds: Sequence[Result] = ()) -> "Entry":
        """Returns the result's entry. Its outputs are pooled over the cell's `seeds`, if given."""
        pooled = (seeds or [result]) if result.outputs else []
        executed = result.executed_on is not None
        return cls(
            case_id=result.case_id,
            params=canonical(result.params),
            overridden=result.overridden,
            variant=result.variant,
            target=result.family,
            flags=result.flags,
            runtime_flags=result.runtime_flags,
            export_options=result.export_options,
            executed_on=result.executed_on,
            status=result.status,
            signature=result.signature,
            ratio=three_digits(result.error_ratio),
            noise=three_digits(result.ratio_noise),
            rms=three_digits(result.rms_error),
            max_abs=three_digits(result.max_abs_error),
            not_finite=(result.nan_count or 0) + (result.inf_count or 0) or None,
            iree=result.iree,
            seed=result.seed if executed else None,
            driver=result.driver,
            seeds=tuple(sorted(each.seed for each in pooled)) if len(pooled) > 1 else (),
            outputs=outputs_of(pooled),
        )


class Baseline:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.cells: dict[CellKey, dict[str | None, Entry]] = {}
        for entry in entries:
            self.cells.setdefault(entry.cell, {})[entry.executed_on] = entry

    def __iter__(self) -> Iterator[Entry]:
        return (entry for entries in self.cells.values() for entry in entries.values())

    def entry_for(self, now: Entry) -> Entry | None:
        """Returns the entry for the same kind of device. One that did not execute matches any."""
        entries = self.cells.get(now.cell, {})
        if now.executed_on is None:
            return entries.get(None) or next(iter(entries.values()), None)
        return entries.get(now.executed_on) or entries.get(None)

    def over(self, other: "Baseline") -> "Baseline":
        """Returns this baseline, plus the other's entries for the cells that this one lacks."""
        return Baseline([*(entry for entry in other if entry.cell not in self.cells), *self])

    def save(self, path: Path) -> None:
        lines = [_HEADER, f"format = {FORMAT if any(entry.outputs for entry in self) else 1}"]
        cases: dict[tuple[str, str], list[Entry]] = {}
        for entry in sorted(self, key=lambda entry: (entry.cell, entry.executed_on or "")):
            cases.setdefault((entry.case_id, entry.params), []).append(entry)
        for (case_id, params), entries in cases.items():
            is_literal = "'" not in params and params.isprintable()
            lines += ["", "[[case]]", f"id = {_toml(case_id)}"]
            lines += [f"params = '{params}'" if is_literal else f"params = {_toml(params)}"]
            lines += [f"set = {_toml(entries[0].overridden)}"] if entries[0].overridden else []
            lines += ["cells = [", *(f"  {_inline_table(entry)}," for entry in entries), "]"]
        text = "\n".join(lines) + "\n"
        if len(text.encode(errors="replace")) > MAX_TEXT_BYTES:
            raise UsageError(
                f"{path} would be too large to read, and is unchanged. Record some of the cases "
                "in another file, with --baseline."
            )
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, text)
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}. It is unchanged.") from None

    @classmethod
    def load(cls, path: Path) -> "Baseline":
        data = read_toml(path, "baseline")
        if data.get("format") not in range(1, FORMAT + 1):
            is_newer = isinstance(data.get("format"), int) and data["format"] > FORMAT
            raise UsageError(
                f"the baseline {path} has format {data['format']}. Upgrade numerics to read it."
                if is_newer
                else f"{path} is not a baseline: it lacks the line `format = {FORMAT}`."
            )
        try:
            if unknown := data.keys() - {"format", "case"}:
                raise ValueError(f"unknown key `{min(unknown)}`")
            entries = [entry for case in data.get("case", []) for entry in _entries(case)]
        except (TypeError, AttributeError, KeyError):
            problem = "each [[case]] needs id, params and a list of cells"
        except ValueError as error:
            problem = str(error)
        else:
            baseline = cls(entries)
            duplicate = next(
                (entry for entry in entries if baseline.entry_for(entry) != entry), None
            )
            if duplicate is None:
                return baseline
            problem = (
                f"{duplicate.case_id} has two entries for {duplicate.variant} on {duplicate.target}"
            )
        raise UsageError(f"the baseline {path} is damaged: {problem}. Fix it, or restore it.")


def baseline_file(named: str | None, root: Path) -> Path:
    """Returns the path of the baseline file. `--baseline` may name it or its directory."""
    path = Path(named).expanduser() if named else root / "golden"
    is_file = path.is_file() or (path.suffix.lower() == ".toml" and not path.is_dir())
    return path if is_file else path / FILE_NAME


def effective_baseline(named: str | None, root: Path) -> Baseline:
    """Loads the named baseline alone, or else the project's layered over the catalogue's."""
    path = baseline_file(named, root)
    if named:
        if path.exists() or not path.parent.is_dir() or path.parent != Path(named).expanduser():
            return Baseline.load(path)
        return Baseline()
    own, default = path.resolve(), shipped("golden") / FILE_NAME
    layers = [Baseline.load(p) for p in dict.fromkeys([own, default.resolve()]) if p.is_file()]
    return layers[0].over(layers[-1]) if layers else Baseline()


_CELL_FIELDS = [field.name for field in fields(Entry)][3:]
_TYPES = get_type_hints(Entry)


def _entries(case: dict[str, Any]) -> Iterator[Entry]:
    case_id = str(case["id"])
    try:
        params = canonical(json.loads(case["params"]))
    except (ValueError, RecursionError):
        raise ValueError(f"the params of {case_id} are not JSON") from None
    for cell in case["cells"]:
        values = {}
        for key, value in cell.items():
            if key not in _CELL_FIELDS:
                near = suggestion(key, _CELL_FIELDS).rstrip("?")
                raise ValueError(f"{case_id} has an unknown key `{key}`.{near}".rstrip("."))
            values[key] = _typed(key, value, case_id)
        if missing := {"variant", "target", "status"} - cell.keys():
            raise ValueError(f"a cell of {case_id} lacks `{min(missing)}`")
        yield Entry(
            case_id=case_id,
            params=params,
            overridden=tuple(map(str, case.get("set", ()))),
            **values,
        )


def _typed(key: str, value: Any, case_id: str) -> Any:
    try:
        typed = msgspec.convert(value, _TYPES[key])
    except msgspec.ValidationError as error:
        if key == "outputs":
            raise ValueError(f"`outputs` of {case_id}: {error}") from None
    else:
        if not isinstance(typed, int | float) or 0 <= typed <= sys.float_info.max:
            return typed
    raise ValueError(f"`{key}` of {case_id} cannot be {value!r}")


def _inline_table(entry: Entry | OutputEntry) -> str:
    names = _CELL_FIELDS if isinstance(entry, Entry) else entry.__struct_fields__
    values = ((name, getattr(entry, name)) for name in names if name != "outputs")
    pairs = [f"{name} = {_toml(value)}" for name, value in values if value not in (None, ())]
    if isinstance(entry, Entry) and entry.outputs:
        rows = "".join(f"    {_inline_table(output)},\n" for output in entry.outputs)
        pairs.append(f"outputs = [\n{rows}  ]")
    return "{ " + ", ".join(pairs) + " }"


def _toml(value: Any) -> str:
    """Formats a value as TOML, which matches JSON here except that DEL must be escaped."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
