"""Gradient programs, and modules in training mode."""

import json
from pathlib import Path

import pytest

from tests.bisect.test_flags_and_versions import bisect
from tests.scripted import Fault

CASES = """
    from torch import nn

    @harness.case
    def layers():
        model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.GroupNorm(2, 4), nn.SiLU())
        model[1].bias.requires_grad_(False)
        return model, (torch.randn(2, 2, 6, 6),)

    @harness.case
    def writes():
        def program(cache, slot, row):
            cache[slot] = row.tanh()
            row = row * 2
        cache = harness.dynamic(torch.randn(4, 4), 0)
        return program, (cache, torch.tensor([2]), torch.randn(1, 4))

    @harness.case
    def counts():
        return torch.argmax, (torch.randn(4),)

    @harness.case
    def own_gradient():
        def loss(w, x, y):
            return nn.functional.mse_loss(nn.functional.gelu(x @ w), y)
        return torch.func.grad(loss), (torch.randn(8, 4), torch.randn(3, 8), torch.randn(3, 4))

    @harness.case
    def own_autograd():
        w = torch.randn(8, 4, requires_grad=True)
        return (lambda x: torch.autograd.grad((x @ w).tanh().sum(), w)), (torch.randn(3, 8),)

    @harness.case
    def in_eval(layer="BatchNorm1d", argument=4):
        return getattr(nn, layer)(argument), (torch.randn(16, 4) + 5,)

    @harness.case(training=True)
    def in_training():
        return nn.BatchNorm1d(4), (torch.randn(16, 4) + 5,)

    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(context, x, w):
            context.save_for_backward(x, w)
            return x * w

        @staticmethod
        def backward(context, gradient):
            return tuple(gradient * saved for saved in reversed(context.saved_tensors))

    @harness.case
    def hidden_weights():
        from torch.utils.checkpoint import checkpoint
        scale, (custom, mapped, peeked) = Scale.apply, (torch.randn(4, 4) for _ in range(3))
        layers = [nn.Linear(4, 4, bias=False), nn.Linear(4, 4, bias=False)]
        first = nn.Sequential(nn.ReLU(inplace=True), nn.Dropout())
        def program(x):
            with torch.no_grad():
                size = peeked.abs().max()
            x = torch.vmap(torch.mul)(scale(first(x), custom), mapped) @ peeked / size
            return checkpoint(lambda x: layers[1](layers[0](x)), x, use_reentrant=False)
        return program, (torch.randn(4, 4),)

    @harness.case
    def functional():
        layer, other = nn.Linear(4, 4), nn.Linear(4, 4)
        def loss(weights, x):
            return other(torch.func.functional_call(layer, weights, x)).tanh().sum()
        weights = dict(layer.named_parameters())
        return (lambda x: torch.func.grad(loss)(weights, x)), (torch.randn(3, 4),)

    @harness.case
    def dot_grad(carried=False):
        layer = nn.Linear(4, 4)
        layer.bias.grad = torch.ones(4) if carried else None
        def program(x):
            layer(x).tanh().sum().backward()
            return layer.weight.grad
        return program, (torch.randn(3, 4),)

    @harness.case
    def instance_norm():
        return nn.InstanceNorm2d(3, affine=True), (torch.randn(2, 3, 4, 4),)

    @harness.case
    def statistics_as_inputs():
        return nn.functional.batch_norm, (torch.randn(4, 3), torch.randn(3), torch.rand(3))

    @harness.case
    def torchscript():
        return torch.jit.script(nn.Linear(4, 4)), (torch.randn(3, 4),)
"""


@pytest.fixture
def file(numerics):
    return numerics.write(CASES)


def names_of(result):
    return {output["name"] for output in result["outputs"]}


def test_gradients_through_the_real_compiler(numerics, file):
    result = numerics.run(f"{file}::layers", "--backward").result
    assert result["status"] == "pass"
    of = "input", "0.weight", "0.bias", "1.weight"
    assert names_of(result) == {f"gradient of {name}" for name in of}
    assert "--backward" in result["reproduce"]
    assert numerics.run(f"{file}::own_gradient").result["status"] == "pass"


def test_a_program_that_calls_autograd_itself(numerics, file, scripted):
    assert numerics.run(f"{file}::own_autograd").result["status"] == "pass"
    scripted(Fault("aten.mm"))
    assert numerics.run(f"{file}::own_autograd").result["status"] == "mismatch"


def test_an_updated_tensor_takes_a_cotangent_and_keeps_its_dynamic_size(numerics, file, scripted):
    scripted(Fault(r"\[\?,4\]"))
    result = numerics.run(f"{file}::writes", "--backward").result
    assert (result["status"], result["updates"]) == ("mismatch", None)
    assert names_of(result) == {"gradient of cache", "gradient of row"}


def test_what_has_no_gradient(numerics, file, scripted):
    assert "no gradient" in numerics.run(f"{file}::counts", "--backward").result["cause"]
    Path("a.mlir").write_text(
        "func.func @f(%x: tensor<f32>) -> tensor<f32> {return %x: tensor<f32>}"
    )
    answer = numerics.run("a.mlir", "--backward", variant=None)
    assert (answer.status, "Drop --backward" in answer.err) == (2, True)


def test_a_gradient_is_a_cell_of_its_own(numerics, file, scripted):
    scripted(Fault("convolution_backward"))
    forward, backward = (numerics.run(f"{file}::layers", *more) for more in ([], ["--backward"]))
    assert (forward.status, backward.status) == (0, 1)
    assert "layers(backward)" in backward.out
    assert "broke" not in numerics("compare", forward.directory, backward.directory).out.lower()
    numerics("golden", "update", backward.directory)
    assert numerics.run(f"{file}::layers").result["baseline"] != "mended"
    assert numerics.run(f"{file}::layers", "--backward").result["baseline"] == "known"


def test_a_backward_operation_is_traced_to_its_forward_module_and_reduced(numerics, file, scripted):
    scripted(Fault("convolution_backward"))
    culprit = bisect(numerics, "nodes", f"{file}::layers", "--backward")["culprit"]
    assert ("convolution_backward" in culprit["op"], culprit["module"]) == (True, "0")
    cell = "--backward", "--backend=llvm-cpu", "--variant=f16", "--no-bisect", "--json"
    small = json.loads(numerics("reduce", f"{file}::layers", *cell).out)
    assert (small["operations"], "--backward" in small["options"]) == (1, False)


def test_pytest_runs_gradient_programs(inner_pytest, pytester, scripted):
    file = pytester.makepyfile(cases="import harness, torch\nif True:" + CASES)
    cell = "--numerics-backend=llvm-cpu", "--numerics-variant=f16", "--numerics-backward"
    run = inner_pytest(file, "-k", "layers", "-v", *cell)
    run.stdout.fnmatch_lines(["*layers[[]llvm-cpu-f16-backward] PASSED*"])


@pytest.mark.parametrize(
    ("layer", "argument", "changes"),
    [("BatchNorm1d", 4, True), ("Dropout", 0.5, True), ("Dropout", 0.0, False)],
)
def test_a_result_says_if_eval_mode_changed_the_program(
    numerics, file, scripted, layer, argument, changes
):
    answer = numerics.run(f"{file}::in_eval", f"--set=layer={layer}", f"--set=argument={argument}")
    assert answer.result["status"] == "pass"
    assert ("in eval mode" in answer.result["reference"]) == changes
    assert ("training=True" in answer.text) == changes


def test_the_remark_follows_an_edit_to_what_only_training_runs(numerics, scripted):
    for factor in (1, 2):
        file = numerics.write(f"""
            class Layer(torch.nn.Module):
                def forward(self, x):
                    return x.sin() * {factor} if self.training else x.sin()
            @harness.case
            def layer():
                return Layer(), (torch.randn(4),)
        """)
        assert ("in eval mode" in numerics.run(file).result["reference"]) == (factor == 2)


def test_training_updates_a_batch_norms_statistics(numerics, file):
    result = numerics.run(f"{file}::in_training").result
    assert (result["status"], result["reference"]) == ("pass", "eager PyTorch")
    assert {"updated running_mean", "updated running_var"} < names_of(result)


def test_no_weight_is_left_without_its_gradient(numerics, file, scripted):
    result = numerics.run(f"{file}::hidden_weights", "--backward", variant="f32-upcast").result
    of = "x", "custom", "mapped", "peeked", "weight", "weight (2)"
    assert names_of(result) == {f"gradient of {name}" for name in of}
    assert (result["status"], "Dropout" in result["reference"]) == ("pass", True)


def test_torch_func_takes_the_variants_weights(numerics, file, scripted):
    assert numerics.run(f"{file}::functional").result["status"] == "pass"


def test_what_backward_leaves_in_grad_is_judged(numerics, file, scripted):
    result = numerics.run(f"{file}::dot_grad", variant="f32-upcast").result
    assert (result["status"], names_of(result)) == ("pass", {"output 0", "stored tensor 0"})
    assert numerics.run(f"{file}::dot_grad", "--set=carried=True").result["status"] == "unsupported"


@pytest.mark.parametrize("name", ["statistics_as_inputs", "torchscript"])
def test_a_gradient_that_cannot_be_had_is_unsupported(numerics, file, scripted, name):
    answer = numerics.run(f"{file}::{name}", "--backward", variant="f32")
    assert answer.result["status"] == "unsupported"


def test_a_gradient_program_does_not_update_statistics(numerics, file, scripted):
    assert numerics.run(f"{file}::in_training", "--backward").result["status"] == "pass"


def test_a_norm_may_round_the_statistics_that_it_keeps(numerics, file):
    assert numerics.run(f"{file}::instance_norm", "--backward").result["status"] == "pass"
