"""Gives the outputs that a generated program has with a fault in one of its own steps."""

from dataclasses import replace

import numpy as np
import torch
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

from benchmarks.proof import gradients, quantised
from benchmarks.proof.eager import outputs_and_codes
from benchmarks.proof.places import Places
from harness.frontend.worker.dtypes import is_cast_by_variants
from harness.frontend.worker.readers.program import from_numpy


def _inputs_of(bundle):
    return [from_numpy(bundle.input(index)) for index in range(len(bundle.inputs))]


def of_quantised(cell, bundle, _outputs, count, rng):
    """Yields the kind, pairs of outputs without and with the fault, and the codes with it.

    PyTorch computes them, so a wrong code has its real effect on all that follows. The first pair
    is judged. The second is in f32: a scale that the next layer cancels changes nothing there,
    though in f16 it sends some values to the other side of a step.
    """
    number, inputs = cell.case.params["number"], _inputs_of(bundle)
    inputs = tree_unflatten(inputs, tree_flatten(quantised.quantised_layers(number)[1])[1])
    wide = tree_map_only(torch.Tensor, lambda t: t.float() if is_cast_by_variants(t) else t, inputs)
    inputs = wide if cell.variant == "f32-upcast" else inputs

    def run(places, given):
        (output,), codes = outputs_and_codes(quantised.computed, number, places, *given)
        return [output.astype(bundle.outputs[0].dtype)], codes

    right, in_f32 = run(places := Places(), inputs)[0], run(Places(), wide)[0]
    for kind, wrong in places.some_wrong(count, rng):
        other = run(replace(wrong), wide)[0]
        faulty, codes = run(wrong, inputs)
        yield kind, [(right, faulty), (in_f32, other)], codes


def of_gradients(cell, bundle, outputs, count, rng):
    """The same. What the fault changes in float64 is added to the compiled program's outputs."""
    program = gradients.drawn(cell.case.params["number"])[0]
    *inputs, cotangent = (tensor.double() for tensor in _inputs_of(bundle))

    def run(places):
        leaves = [tensor.clone().requires_grad_() for tensor in inputs]
        found = torch.autograd.grad(program(places, *leaves), leaves, cotangent, allow_unused=True)
        return [gradient.numpy() for gradient in found if gradient is not None]

    right = run(places := Places())
    for kind, wrong in places.some_wrong(count, rng):
        each = zip(outputs, run(wrong), right, strict=True)
        faulty = [np.asarray(own + (a - b)).astype(own.dtype) for own, a, b in each]
        yield kind, [(outputs, faulty)], []
