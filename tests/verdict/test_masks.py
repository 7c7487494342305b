"""Large values, such as a mask's, must not hide the errors of small ones."""

import pytest
import torch

from tests.verdict.programs import judge_of

PROGRAMS = {
    "added": lambda x, q, k, mask: x * 1.7 + mask,
    "after a product": lambda x, q, k, mask: q @ k / 4 + mask,
    "inside a product": lambda x, q, k, mask: torch.addmm(mask, q, k),
    "selected": lambda x, q, k, mask: torch.where(mask < 0, mask * 1.1, x.tanh()),
    "log softmax": lambda x, q, k, mask: (x + mask).log_softmax(-1),
}


@pytest.mark.parametrize("form", PROGRAMS)
@pytest.mark.parametrize(
    ("shape", "live", "value"), [((1, 4096), 7, -1e4), ((49, 49), 25, -100), ((3, 40), 2, -40)]
)
def test_scores_two_percent_off_beside_a_mask(form, shape, live, value):
    torch.manual_seed(0)
    mask = torch.full(shape, float(value))
    mask[:, :live] = 0
    operands = torch.randn(shape), torch.randn(shape[0], 16), torch.randn(16, shape[1]), mask
    program = PROGRAMS[form]
    verdict_on = judge_of(program, *operands)
    assert verdict_on(program).status == "pass"
    assert (
        verdict_on(lambda *a: program(*a) * (1 + 0.02 * (a[-1] == 0)).half()).status == "mismatch"
    )


def test_a_bias_of_every_size_needs_no_gap_to_be_told_from_the_scores():
    torch.manual_seed(0)
    distance = (torch.arange(512.0)[None] - torch.arange(0, 512, 8)[:, None]).abs()

    def program(x, bias):
        return x * 0.3 - bias

    verdict_on = judge_of(program, torch.randn(64, 512), distance)
    assert verdict_on(program).status == "pass"
    assert (
        verdict_on(lambda x, bias: program(x, bias) + (bias == 0).half() * 0.01).status
        == "mismatch"
    )


def test_the_small_tail_of_an_activation_is_judged_beside_its_large_values():
    torch.manual_seed(0)
    verdict_on = judge_of(torch.nn.functional.silu, torch.randn(4, 3072) * 300)
    assert verdict_on(torch.nn.functional.silu).status == "pass"
    assert verdict_on(lambda x: x / (1 + torch.exp(-x))).status == "mismatch"
