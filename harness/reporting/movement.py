"""Tells whether a cell's code and output bits are the same in two runs, seed by seed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from harness.core.result import OutputResult, Result

_Pair = tuple[Result, Result]


@dataclass(frozen=True)
class Movement:
    """None stands for unknown: one side has no code or no outputs, or did not record them."""

    same_code: bool | None
    same_bits: bool | None
    is_unconfirmed: bool  # the old run has outputs, and the new one none to compare them with
    other_flags: tuple[str, ...]  # the compiler flags that only one side has
    new_bits: _Pair | None  # the first seed that has them


def movement(old: Mapping[int, Result], new: Mapping[int, Result]) -> Movement:
    """Compares a cell's results, which are given by seed."""
    pairs = [(old[seed], new[seed]) for seed in new if seed in old]
    executed = [(a, b) for a, b in pairs if a.output_hash and b.output_hash]
    compiled = [(a, b) for a, b in pairs if a.code_hash and b.code_hash]
    new_bits = next(((a, b) for a, b in executed if a.output_hash != b.output_hash), None)
    had_bits = [r for r in ([a for a, _ in pairs] or old.values()) if r.output_hash]
    return Movement(
        all(a.code_hash == b.code_hash for a, b in compiled) if compiled else None,
        new_bits is None if executed else None,
        len(executed) < len(had_bits),
        _in_only_one(pairs[0][0].flags, pairs[0][1].flags) if pairs else (),
        new_bits,
    )


def _in_only_one(old: Sequence[str], new: Sequence[str]) -> tuple[str, ...]:
    return tuple(flag for flag in dict.fromkeys([*old, *new]) if (flag in old) != (flag in new))


def explain_new_bits(old: Result, new: Result) -> str:
    """Gives the error before and after, and whatever but the code may have moved the bits."""
    parts = list(_errors(old, new))
    if old.bundle_hash != new.bundle_hash:
        parts.append("the case's MLIR, inputs or reference differ too")
    if (old.device, old.driver, old.runtime_flags) != (new.device, new.driver, new.runtime_flags):
        parts.append("the device, its driver or the runtime flags differ too")
    elif old.code_hash and (old.code_hash, old.bundle_hash) == (new.code_hash, new.bundle_hash):
        parts.append("code and inputs are the same, so the runtime differs or is not deterministic")
    return "; ".join(parts)


def _errors(old: Result, new: Result) -> Iterator[str]:
    # The cell's figures are those of its largest output, which may not be one that moved.
    recorded = zip(old.outputs, new.outputs, strict=False)
    moved = ((a, b) for a, b in recorded if a.name == b.name and a.rms_error != b.rms_error)
    sides: tuple[Result | OutputResult, ...] = next(moved, (old, new))
    before, after = sides
    of = f" of {after.name}" if isinstance(after, OutputResult) else ""
    for name, was, now in (
        (f"RMS error{of}", before.rms_error, after.rms_error),
        ("largest error", before.max_abs_error, after.max_abs_error),
    ):
        if was is not None and now is not None:
            digits = next((n for n in range(3, 18) if f"{was:.{n}g}" != f"{now:.{n}g}"), 3)
            yield f"{name} {was:.{digits}g} → {now:.{digits}g}"
