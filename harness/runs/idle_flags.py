"""Finds the flags that leave a cell's code as it is without them."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from harness.core.cell import Cell, canonical
from harness.core.errors import CellError
from harness.core.result import Result
from harness.iree.code_hash import code_hash
from harness.iree.flags import has_side_effects
from harness.iree.spellings import flag_name
from harness.pipeline.evaluator import Evaluator, Outcome

# IREE is silent when such a file matches nothing, so each is worth a second compilation.
_SPECS = ("iree-codegen-tuning-spec-path", "iree-codegen-transform-dialect-library")


def idle_specs(cell: Cell, outcome: Outcome, evaluator: Evaluator) -> tuple[str, ...]:
    """Compiles the cell without each tuning spec. --each-flag does so already."""
    own, idle = outcome.result.code_hash, []
    if cell.flag_trial or not own or not outcome.bundle:
        return ()
    for spec in dict.fromkeys(flag for flag in cell.flags if flag_name(flag) in _SPECS):
        # A flag that dumps files would overwrite the cell's own.
        rest = tuple(flag for flag in cell.flags if flag != spec and not has_side_effects(flag))
        with contextlib.suppress(CellError):
            control = evaluator.steps.compile(replace(cell, flags=rest), outcome.bundle)
            if not control.failure and code_hash(control.module) == own:
                idle.append(spec)
    return tuple(idle)


def with_idle_trials(results: Sequence[Result]) -> list[Result]:
    """Gives each cell with all of --each-flag's flags those that are idle, alone and in the set."""

    def key(r: Result, flags: Sequence[str]) -> object:
        return r.case_id, canonical(r.params), r.variant, r.backend, r.seed, tuple(flags)

    codes = {key(result, result.flags): result.code_hash for result in results if result.flag_trial}

    def is_idle(result: Result, flag: str) -> bool:
        rest = [other for other in result.flags if other != flag]
        none, alone, without = (codes.get(key(result, flags)) for flags in ([], [flag], rest))
        return None not in (none, without) and (alone, result.code_hash) == (none, without)

    return [
        replace(r, idle_flags=tuple(flag for flag in r.flags if is_idle(r, flag)))
        if r.flag_trial == "all"
        else r
        for r in results
    ]
