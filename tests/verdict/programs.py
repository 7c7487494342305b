"""Judges what one eager program returns against what another should. Nothing is compiled."""

from functools import cache
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from benchmarks.proof.eager import outputs_and_codes
from harness.core.codes import flattened
from harness.core.variant import ALL_VARIANTS
from harness.frontend.worker.dtypes import is_cast_by_variants, to_numpy
from harness.frontend.worker.loading import LoadedCase
from harness.frontend.worker.program import Program
from harness.frontend.worker.reference import evaluate
from harness.frontend.worker.sides import Sides
from harness.verdict.judge import judge
from harness.verdict.sides import Given, settled


def judge_of(program, *inputs, variant="f16"):
    """Returns a function that gives the verdict on a rival program's outputs for these inputs.

    Its `observed` is the program that the rival becomes when it is asked for its codes.
    """
    own = Program(
        LoadedCase(program, inputs, None, Path(__file__), (__file__, 1)), ALL_VARIANTS[variant]
    )
    dtype = torch.float16 if variant == "f16" else torch.float32
    cast = tree_map_only(
        torch.Tensor, lambda t: t.to(dtype) if is_cast_by_variants(t) else t, inputs
    )

    def given(sides):
        outputs, facts = evaluate(own, sides)
        expected = [facts.added_to(each) for each in outputs]
        return Given(lambda actual: judge(zip(actual, expected, strict=True)), facts)

    def look_at(rival):
        outputs, codes = outputs_and_codes(rival, *cast)
        return given(Sides([*map(flattened, codes)])), outputs

    def verdict(rival, observed=None):
        outputs = [*map(to_numpy, tree_leaves(rival(*cast)))]
        lax = any_side.judge(outputs)
        if not any_side.facts.open_sides:
            return lax
        return settled(outputs, lax, as_in_pytorch, lambda: look_at(observed or rival))

    any_side, as_in_pytorch = given(None), cache(lambda: given(Sides()))
    return verdict
