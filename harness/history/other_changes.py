"""Lists what else changed along with a cell's result: versions, driver, flags and so on."""

from collections.abc import Iterator, Sequence

from harness.core.cell import as_literal
from harness.history.detection import Change, Kind
from harness.history.series import Series

_LIBRARIES = ("torch", "fx-importer", "numerics-harness")


def what_else_changed(change: Change) -> list[str] | None:
    """Returns a line for each difference, or None if there is no earlier result."""
    series, before, after = change.series, change.before, change.after
    if change.kind is Kind.GONE:
        return None
    old_series = series.predecessor if change.since is series.points[0].run else None
    before = before or (old_series.last if old_series else None)
    if before is None:
        return None
    old, new = before.run.record, after.run.record
    pairs: list[tuple[str, object, object]] = [("IREE", old.iree.version, new.iree.version)]
    if old.iree.version == new.iree.version:
        pairs.append(("IREE commit", (old.iree.commit or "")[:10], (new.iree.commit or "")[:10]))
    pairs += [(name, old.versions.get(name), new.versions.get(name)) for name in _LIBRARIES]
    pairs += [
        ("driver", before.driver, after.driver),
        ("host", old.machine.name, new.machine.name),
        ("seed", ", ".join(map(str, before.seeds)), ", ".join(map(str, after.seeds))),
    ]
    found = [f"{name} {a} → {b}" for name, a, b in pairs if a and b and a != b]
    if before.case_hash and after.case_hash and before.case_hash != after.case_hash:
        found.append("the case's file was edited")
    return found + (list(_redefinition(old_series, series)) if old_series else [])


def _redefinition(old: Series, new: Series) -> Iterator[str]:
    if old.device != new.device:
        yield f"device {old.device or 'none'} → {new.device or 'none'}"
    if old.first.family != new.first.family:
        yield f"target {old.first.family} → {new.first.family}"
    yield from _flags("flag", old.first.flags, new.first.flags)
    yield from _flags("runtime flag", old.first.runtime_flags, new.first.runtime_flags)
    yield from _flags("export option", old.first.export_options, new.first.export_options)
    both = old.first.params, new.first.params
    for name in sorted({*both[0], *both[1]}):
        a, b = (as_literal(params[name]) if name in params else "unset" for params in both)
        if a != b:
            yield f"parameter {name} {a} → {b}"


def _flags(noun: str, old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    yield from (f"{noun} added: {flag}" for flag in new if flag not in old)
    yield from (f"{noun} dropped: {flag}" for flag in old if flag not in new)
    if old != new and set(old) == set(new):
        yield f"the order of the {noun}s"
