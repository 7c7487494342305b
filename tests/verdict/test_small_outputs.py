"""Where an output has few elements, or its terms are equal, nothing averages out."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.verdict.programs import judge_of


def mean_in_f16(x):
    return torch.from_numpy(x.numpy().cumsum(-1)[:, -1:] / np.float16(x.shape[-1]))


@pytest.mark.parametrize("seed", range(4))
def test_a_short_sum_of_equal_terms_may_round_each_of_them_the_same_way(seed):
    x = torch.rand(8, 1, generator=torch.manual_seed(seed)).expand(8, 16).clone()
    verdict = judge_of(lambda x: x - x.mean(-1, keepdim=True), x)
    assert verdict(lambda x: x - mean_in_f16(x)).status == "pass"
    assert verdict(lambda x: x - 1.03 * mean_in_f16(x)).status == "mismatch"


@pytest.mark.parametrize("select", [F.leaky_relu, torch.abs, lambda y: y.clamp(max=9)])
def test_an_operation_that_only_selects_earns_no_allowance(select):
    def program(x):
        return (y := x * x) - select(y)

    verdict = judge_of(program, torch.rand(6, 4, generator=torch.manual_seed(0)) + 1)
    assert verdict(program).status == "pass"
    assert verdict(lambda x: program(x) + 1e-4).status == "mismatch"


def test_a_wrong_row_does_not_widen_its_own_limits():
    def one_row_off(x, w):
        right = (x.float() @ w.float()).softmax(-1)
        right[2] *= 1.008
        return right.half()

    torch.manual_seed(0)
    for _ in range(2):
        x, w = torch.randn(8, 12), torch.randn(12, 16)
    assert judge_of(lambda x, w: (x @ w).softmax(-1), x, w)(one_row_off).status == "mismatch"


def test_an_f32_function_may_be_a_few_places_off_where_it_is_flat():
    verdict = judge_of(torch.tanh, torch.full((2, 16), 5.0), variant="f32")
    assert verdict(lambda x: x.tanh() - 3 * 2.0**-24).status == "pass"
    assert verdict(lambda x: x.tanh() - 30 * 2.0**-24).status == "mismatch"


def test_a_log_softmax_may_round_its_sum_along_any_axis():
    def in_f16(x):
        shifted = x - x.amax(0, keepdim=True)
        return shifted - shifted.exp().sum(0, keepdim=True).log()

    x = torch.randn(2, 64, 1, generator=torch.manual_seed(0)) * 2
    assert judge_of(lambda x: x.log_softmax(0), x)(in_f16).status == "pass"


def test_a_comparison_of_values_that_are_equal_but_for_f32_roundings_may_go_either_way():
    x = torch.rand(64, generator=torch.manual_seed(0))
    verdict = judge_of(lambda x: x / 3 * 3 < x, x, variant="f32")
    assert verdict(lambda x: x * (1 / 3) * 3 < x).status == "pass"


@pytest.mark.parametrize(("terms", "status"), [(9, "pass"), (16, "pass"), (128, "mismatch")])
def test_only_a_short_reduction_may_round_its_partial_sums(terms, status):
    x = torch.randn(512, 2, terms, generator=torch.manual_seed(0))
    verdict = judge_of(lambda x: x.sum(-1), x)
    assert verdict(lambda x: torch.from_numpy(x.numpy().cumsum(-1)[..., -1])).status == status
    assert verdict(lambda x: x.sum(-1) * 1.01).status == "mismatch"
