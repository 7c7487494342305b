"""Quantising is a step: a value near a boundary may take either side, and no other."""

from functools import partial

import pytest
import torch

from tests.verdict.programs import judge_of

FP8 = [torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float8_e5m2, torch.float8_e5m2fnuz]


def dynamic_int8(x, weights, *, divide=True, scale=1.0, zero=0, limit=127, unsigned=False):
    step = x.abs().amax(-1, keepdim=True) / 127.5
    steps = x / step if divide else x.float() * step.float().reciprocal()
    codes = (steps.round() + zero).clamp(-limit - 1, limit).to(torch.int8)
    weights = weights.view(torch.uint8) if unsigned else weights
    return ((codes.int() @ weights.int()).float() * step * (scale / 100)).to(x.dtype)


def two_layers(x, first, second, *, divide=True, **fault):
    return dynamic_int8(dynamic_int8(x, first, divide=divide, **fault), second, divide=divide)


@pytest.fixture(scope="module", params=["f16", "f32"])
def int8_verdict(request):
    torch.manual_seed(0)
    weights = (torch.randint(-127, 128, (64, 64), dtype=torch.int8) for _ in range(2))
    return judge_of(two_layers, torch.randn(32, 64), *weights, variant=request.param)


@pytest.mark.parametrize("divide", [False, True])
def test_codes_may_fall_on_either_side_of_a_step(int8_verdict, divide):
    verdict = int8_verdict(partial(two_layers, divide=divide))
    assert (verdict.status, verdict.unchecked_elements) == ("pass", 0)


@pytest.mark.parametrize(
    "fault", [{"scale": 1.005}, {"zero": 1}, {"limit": 120}, {"unsigned": True}], ids=str
)
def test_a_wrong_scale_zero_point_clamp_or_sign(int8_verdict, fault):
    assert int8_verdict(partial(two_layers, divide=False, **fault)).status == "mismatch"


def test_a_fault_that_hides_when_the_codes_are_returned_is_no_pass(int8_verdict):
    verdict = int8_verdict(partial(two_layers, scale=1.005), observed=two_layers)
    assert verdict.status != "pass"


def test_codes_that_are_not_behind_the_outputs_raise_no_false_alarm(int8_verdict):
    assert int8_verdict(partial(two_layers, divide=False), observed=two_layers).status != "mismatch"


@pytest.mark.parametrize("fault", [{"order": -1}, {"negative_from": 16}], ids=str)
def test_a_wrong_order_or_sign_of_nibbles(fault):
    def program(x, packed, order=1, negative_from=8):
        codes = torch.stack([packed.int() & 15, packed.int() >> 4][::order], -1).flatten(1)
        return x @ torch.where(codes >= negative_from, codes - 16, codes).to(x.dtype)

    torch.manual_seed(0)
    verdict = judge_of(program, torch.randn(4, 16), torch.randint(256, (16, 8), dtype=torch.uint8))
    assert verdict(program).status == "pass"
    assert verdict(partial(program, **fault)).status == "mismatch"


def test_a_floor_alone_makes_no_quantised_program():
    def never(_):
        raise AssertionError("it was asked for its codes")

    verdict = judge_of(
        lambda x: (x * 37.3).floor(), torch.rand(999, generator=torch.manual_seed(0))
    )
    assert verdict(lambda x: (x.float() * 37.3).floor().half(), observed=never).status == "pass"


def test_fake_quantisation_may_take_either_side():
    def program(x, w, step=0.02, wide=False):
        x = x.float() * 1.3 if wide else x * 1.3
        return torch.fake_quantize_per_tensor_affine(x, step, 0, -128, 127).to(w.dtype) @ w

    torch.manual_seed(0)
    verdict = judge_of(program, torch.randn(16, 64), torch.randn(64, 16))
    assert verdict(partial(program, wide=True)).status == "pass"
    assert verdict(partial(program, step=0.0202)).status == "mismatch"


def test_a_cast_to_fp8_that_overflows_must_give_what_its_type_defines():
    def program(x, limit=1e9):
        return [(x * 2).clamp(-limit, limit).to(dtype) for dtype in FP8]

    verdict = judge_of(program, torch.tensor([1.0, 100.0, 500.0, -6e4]).repeat(4), variant="f32")
    assert verdict(program).status == "pass"
    saturated = verdict(partial(program, limit=448)).outputs
    assert [output.status for output in saturated] == ["pass", "pass", "mismatch", "mismatch"]


@pytest.mark.parametrize("dtype", FP8, ids=str)
def test_an_fp8_output_may_be_one_code_off_only_near_a_boundary(dtype):
    def program(x):
        return (x * 1.3).to(dtype)

    def one_code_off(x):
        codes = program(x)
        codes.view(torch.int8)[0, 0] += 1
        return codes

    x = torch.randn(64, 64, generator=torch.manual_seed(0))
    x[0, 0] = 1 / 1.3
    verdict = judge_of(program, x)
    assert verdict(program).status == "pass"
    assert verdict(lambda x: (x.float() * 1.3).to(dtype)).status == "pass"
    assert verdict(one_code_off).status == "mismatch"


def test_a_product_of_fp8_must_use_the_quantised_values():
    def program(x, w, scale):
        codes = (x * 4).to(w.dtype)
        return torch._scaled_mm(codes, w.T, scale, scale, out_dtype=torch.float32)

    torch.manual_seed(0)
    inputs = torch.randn(32, 64), torch.randn(16, 64).to(FP8[0]), torch.tensor(0.5)
    verdict = judge_of(program, *inputs)
    assert verdict(lambda x, w, _: (x * 4).to(w.dtype).float() @ w.float().T / 4).status == "pass"
    assert verdict(lambda x, w, _: x.float() @ w.float().T).status == "mismatch"


def test_a_cast_of_integers_to_fp8_may_not_be_skipped():
    verdict = judge_of(lambda n: n.to(FP8[0]).float(), torch.arange(256).view(16, 16))
    assert verdict(lambda n: n.to(FP8[0]).float()).status == "pass"
    assert verdict(lambda n: n.float()).status == "mismatch"


def test_fp8_that_is_moved_as_bytes_may_still_take_either_side():
    def write(cache, x, factor=1.3):
        cache = cache.clone()
        cache.view(torch.uint8)[:32] = (x * factor).to(cache.dtype).view(torch.uint8)
        return cache

    torch.manual_seed(0)
    verdict = judge_of(write, torch.randn(40, 64).to(FP8[0]), torch.randn(32, 64))
    assert verdict(lambda cache, x: write(cache, x.float())).status == "pass"
    assert verdict(partial(write, factor=1.32)).status == "mismatch"
