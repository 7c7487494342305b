"""Judges what one eager program returns against what another should. Nothing is compiled."""

from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from harness.core.variant import ALL_VARIANTS
from harness.frontend.worker.dtypes import is_cast_by_variants, to_numpy
from harness.frontend.worker.loading import LoadedCase
from harness.frontend.worker.program import Program
from harness.frontend.worker.reference import evaluate
from harness.verdict.judge import judge


def judge_of(program, *inputs, variant="f16"):
    """Returns a function that gives the verdict on a rival program's outputs for these inputs."""
    case = LoadedCase(program, inputs, None, Path(__file__), (__file__, 1))
    outputs, facts = evaluate(Program(case, ALL_VARIANTS[variant]))
    expected = [facts.added_to(each) for each in outputs]
    dtype = torch.float16 if variant == "f16" else torch.float32
    cast = tree_map_only(
        torch.Tensor, lambda t: t.to(dtype) if is_cast_by_variants(t) else t, inputs
    )
    return lambda rival: judge(zip(map(to_numpy, tree_leaves(rival(*cast))), expected, strict=True))
