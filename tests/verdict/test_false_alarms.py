"""Right answers of the real IREE that are easy to take for wrong, and wrong ones with a cause."""

import re
from pathlib import Path

import pytest

PROGRAMS = """
    @harness.case
    def small_layer():
        layer = torch.nn.Linear(8, 8)
        inputs = torch.randn(2, 8), layer.weight.detach(), layer.bias.detach()
        return (lambda *inputs: torch.nn.functional.linear(*inputs).relu()), inputs

    @harness.case
    def sum_of_tenths():
        return (lambda ones: (ones * 0.1).sum(1)), (torch.ones(3, 512),)

    @harness.case
    def centred_on_itself():
        def program(x):
            scaled = x * 1.3
            return scaled - scaled.mean(-1, keepdim=True)
        return program, (torch.randn(5, 7, 1),)

    @harness.case
    def near_the_poles():
        return torch.tan, (torch.linspace(-1.5706, 1.5706, 200),)

    @harness.case
    def sums_to_nothing():
        return (lambda x: torch.cat([x, -x]).sum(0)), (torch.randn(48, 6),)

    @harness.case(atol=1e-9, reason="far below one rounding")
    def asks_too_much():
        return torch.exp, (torch.randn(3, 5),)
"""
SUM = """func.func @total(%terms: tensor<2048xf32>) -> tensor<f32> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce { arith.addf } ins(%terms : tensor<2048xf32>) outs(%zero : tensor<f32>)
    dimensions = [0]
  return %sum : tensor<f32>
}"""


@pytest.fixture
def run(numerics):
    file = numerics.write(PROGRAMS)
    return lambda name, *words, **options: numerics.run(f"{file}::{name}", *words, **options)


def test_a_small_layer_at_the_seeds_where_an_element_cancels(run):
    assert [result["status"] for result in run("small_layer", "--seed=0..6").results] == [
        "pass"
    ] * 7


def test_equal_terms_all_round_the_same_way(run):
    result = run("sum_of_tenths", variant="f32").result
    assert result["status"] == "pass"
    assert "sum at my_cases.py:10 may add its terms one after another" in result["allowance"]


@pytest.mark.parametrize(("total", "status"), [(204.8, "pass"), (204.7, "mismatch")])
def test_a_constant_input_from_a_report(numerics, total, status):
    Path("sum.mlir").write_text(SUM)
    tensors = "--input=2048xf32=0.1", f"--expected=f32={total}"
    assert numerics.run("sum.mlir", *tensors, variant=None).result["status"] == status


def test_an_output_of_zeros_that_is_exactly_right(run):
    result = run("centred_on_itself").result
    assert (result["status"], result["max_abs_error"]) == ("pass", 0)
    assert (result["unchecked_elements"], result["allowance"]) == (0, None)


def test_a_pass_far_from_pytorch_names_its_allowance(run):
    answer = run("near_the_poles", variant="f32")
    result = answer.result
    assert (result["status"], result["error_ratio"] > 100) == ("pass", True)
    assert re.match(r"tan.* may be computed for an operand one rounding away", result["allowance"])


def test_terms_that_cancel_in_f16_are_accumulation(run):
    assert run("sums_to_nothing").result["cause_kind"] == "accumulation"


def test_a_bound_that_nothing_could_meet_is_no_fault_of_export(run):
    assert run("asks_too_much").result["cause_kind"] == "bound"
