"""Evaluates a function that a reader made in the lockstep, and judges outputs against it."""

from dataclasses import replace

import numpy as np
import torch

from harness.frontend.worker.lockstep import Lockstep
from harness.frontend.worker.outputs import expected_of
from harness.verdict.judge import judge


class Reference:
    def __init__(self, function, *arrays):
        lockstep, inputs = Lockstep(12, {}), [torch.from_numpy(np.array(a)) for a in arrays]
        with lockstep:
            results = function(*inputs)
        self.facts = lockstep.survey.facts
        outputs = (expected_of(lockstep, result, "output", None) for result in results)
        self.outputs = [replace(each, trials=12, fused=self.facts.fused) for each in outputs]

    def status_of(self, *actual):
        return judge(zip(map(np.asarray, actual), self.outputs, strict=True)).status


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)
