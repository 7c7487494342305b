"""Repeats an operation in each trial, with random errors of the size that correct code makes."""

from typing import Any

import torch
from torch import Tensor

from harness.frontend.worker import inner_errors, operations, rounding
from harness.frontend.worker.choices import NEAR_TIE, upset_rows, with_rows_median
from harness.frontend.worker.dtypes import BY_DTYPE, NARROW, QUANTISED
from harness.frontend.worker.lanes import REFERENCE, Lanes
from harness.frontend.worker.op_call import OpCall, is_floating, tensors_in
from harness.frontend.worker.rounding import rms
from harness.frontend.worker.survey import Survey

# Fewer trials estimate a spread less well, so that one further below its row's may be chance.
_MANY_TRIALS, _REACH_OF_MANY, _REACH_OF_FEW = 12, 8, 64


class Trials:
    def __init__(self, lanes: Lanes) -> None:
        self._lanes = lanes
        self._noise = rounding.Noise()

    def run(self, call: OpCall, references: list[Tensor], survey: Survey) -> list[list[Tensor]]:
        """Returns each trial's results."""
        lanes = self._lanes
        if lanes.count == 1:
            return []
        op, arguments, _, (result, *_) = call
        sum_errors = inner_errors.sum_errors(op, arguments, result)
        operand_errors, allowance = _operand_errors(call, sum_errors)
        errors = [
            self._own_error(call, real, reference, survey)
            for real, reference in zip(call.real, references, strict=True)
        ]
        if growth := max(sum_errors.values(), default=0):
            errors = [
                size if size is None else torch.hypot(size, rounding.magnitudes(r) * growth)
                for size, r in zip(errors, references, strict=True)
            ]
        lean = self._past_the_kink(call, references[0])

        trials: list[list[Tensor]] = []
        alike = not operand_errors and all(map(lanes.is_pristine, tensors_in(call.arguments)))
        shared: list[Tensor] = []
        for lane in range(1, lanes.count):
            if not (alike and shared):
                own = call.on_lane(lanes, lane)
                for name, error in operand_errors.items():
                    own[name] = self._noise.perturbed(own[name], error)
                shared = self._trial(call, own, lane)
            trials.append(
                [
                    v.clone() if size is None else v.addcmul(size, self._noise.sample(v))
                    for v, size in zip(shared, errors, strict=True)
                ]
            )
            if lean is not None:
                trials[-1][0] += lean
        if allowance:
            once = rounding.relative_rounding(result.dtype) * rms(references[0])
            if own_error := max(rms(result - references[0]), once):
                survey.note_allowance(op, allowance, rms(trials[0][0] - references[0]) / own_error)
        return trials

    def _own_error(
        self, call: OpCall, real: Tensor, reference: Tensor, survey: Survey
    ) -> Tensor | None:
        """Returns the RMS error that a correct kernel adds to each element of this result."""
        if not real.is_floating_point() or real.dtype in QUANTISED:
            return None
        if operations.only_moves_data(call.op, call.arguments):
            eps = torch.finfo(real.dtype).eps
            floats = filter(is_floating, tensors_in(call.arguments))
            narrows = any(torch.finfo(t.dtype).eps < eps for t in floats)
            return rounding.rounding_error(reference, real.dtype) if narrows else None
        size = rounding.rounding_error(reference, real.dtype)
        if real is call.real[0] and real.numel():
            for inner in inner_errors.of(call, self._lanes, reference, survey):
                size = torch.maximum(size, inner)
            size = size.masked_fill(self._passed_through(call, reference), 0.0)
        return size

    def _passed_through(self, call: OpCall, reference: Tensor) -> Tensor:
        """Finds the results that are an operand but for its sign, as in a ReLU. None is rounded."""
        same = torch.zeros((), dtype=torch.bool)
        if operations.name_of(call.op) in operations.SELECTING:
            for operand in filter(is_floating, tensors_in(call.arguments)):
                if operand.dtype == call.real[0].dtype:
                    same = same | (self._lanes.get(operand, REFERENCE).abs() == reference.abs())
        return same

    def _trial(self, call: OpCall, own: dict[str, Any], lane: int) -> list[Tensor]:
        """Runs one trial. Pushes operands toward thresholds and ties, which noise rarely flips."""
        op, arguments, written, real = call
        floating = [k for k, v in arguments.items() if is_floating(v) and k not in written[1:]]
        if operations.is_step(op, arguments) and lane <= 2:
            for position, name in enumerate(floating):
                doubt = self._doubt(arguments[name])
                if operations.quantises(op, arguments, real[0]):
                    doubt = _with_lucky_ones(doubt, arguments[name], call)
                push = NEAR_TIE * doubt * (-1) ** (lane + position)
                exact = self._lanes.get(arguments[name], REFERENCE)
                pushed = (exact + push).to(own[name].dtype)
                # What an earlier step has rounded differs by whole steps, and not by noise.
                is_rounded = _is_on_a_step(exact, call) & _is_on_a_step(own[name], call)
                own[name] = torch.where(is_rounded, own[name], pushed)
        values = call.repeat(own)
        if operations.name_of(op) in operations.RANKINGS and floating and not is_floating(real[-1]):
            reference = self._lanes.get(arguments["self"], REFERENCE)
            error = (own["self"] - reference).nan_to_num(0.0, 0.0, 0.0)
            push = torch.where(upset_rows(op, arguments, self._lanes), error, NEAR_TIE * error)
            values[-1] = call.repeat(own | {"self": reference + push})[-1]
        return values

    def _past_the_kink(self, call: OpCall, reference: Tensor) -> Tensor | None:
        """Returns the error of an operand just inside the flat part of a ReLU or a clamp."""
        if operations.name_of(call.op) not in operations.KINKED or not is_floating(reference):
            return None
        lean = torch.zeros_like(reference)
        for operand in filter(is_floating, tensors_in(call.arguments)):
            lanes = (self._lanes.get(operand, lane) for lane in range(self._lanes.count))
            if self._lanes.is_pristine(operand) or all(_is_on_a_step(v, call).all() for v in lanes):
                continue
            exact, push = self._lanes.get(operand, REFERENCE), NEAR_TIE * self._doubt(operand)
            up, down = (
                call.repeat(call.on_lane(self._lanes, REFERENCE, {id(operand): value}))[0]
                for value in (exact + push, exact - push)
            )
            is_flat = (up == reference) != (down == reference)
            lean += (up + down - 2 * reference).sign().nan_to_num(0.0) * is_flat * push / NEAR_TIE
        return lean.float()

    def _doubt(self, tensor: Tensor) -> Tensor:
        reach = _REACH_OF_MANY if self._lanes.count > _MANY_TRIALS else _REACH_OF_FEW
        spread = self._lanes.spread(tensor)
        if tensor.dtype == torch.float32:  # the trials are in f32 too, and may all round alike
            once = rounding.magnitudes(tensor) * rounding.relative_rounding(tensor.dtype)
            spread = torch.where(spread > 0, torch.maximum(spread, once), spread)
        return with_rows_median(spread, reach)


def _with_lucky_ones(doubt: Tensor, operand: Tensor, call: OpCall) -> Tensor:
    """Where most values are inexact, one that is not owes that to the order of the operations.

    The largest of a row, over a scale of itself / 127.5, is such a value, and lies on a step.
    """
    if not operations.marks_as_quantised(call.op, call.real[0]) or operand.dtype in QUANTISED:
        return doubt
    once = rounding.magnitudes(operand) * rounding.relative_rounding(operand.dtype)
    is_inexact = 2 * doubt.count_nonzero() > once.count_nonzero()
    return torch.where(doubt > 0, doubt, once) if is_inexact else doubt


def _is_on_a_step(values: Tensor, call: OpCall) -> Tensor:
    dtype = call.real[0].dtype
    return values == (values.to(dtype).to(values.dtype) if dtype in QUANTISED else values.round())


def _operand_errors(call: OpCall, of_sums: dict[str, float]) -> tuple[dict[str, float], str | None]:
    """Returns the relative error to give each operand, and what that allows a kernel to do."""
    op, dtype = call.op, call.real[0].dtype
    if of_sums and dtype in NARROW:
        return of_sums, inner_errors.narrow_sum(dtype)
    if of_sums:
        return of_sums, f"may add its terms one after another in {BY_DTYPE[dtype].mlir}"
    if dtype == torch.float32 and operations.is_approximated(op):
        errors = (
            {"self": rounding.APPROXIMATION_ERROR} if is_floating(call.arguments["self"]) else {}
        )
        return errors, "may be computed for an operand one rounding away"
    if dtype == torch.float32 and operations.name_of(op) == operations.FOREIGN_SAMPLER:
        # A cubic's weights lose three bits, and a coordinate loses those of its whole part.
        lost = max(8, *(size / 4 for size in call.arguments["self"].shape[-2:]))
        errors = {"self": lost * rounding.APPROXIMATION_ERROR}
        return errors, "may compute its coordinates and weights in f32"
    if dtype in NARROW and operations.is_attention(op):
        errors = {"value": rounding.relative_rounding(dtype)}
        return errors, "may round its probabilities before it weighs the values"
    return {}, None
