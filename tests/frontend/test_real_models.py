"""State that the first call allocates, and a model's own output object. Nothing is compiled."""

import numpy as np
import pytest

from harness.core.errors import CellError
from tests.scripted import Fault

STEPPING = """
    class Model(torch.nn.Module):
        state, calls = None, 0
        def __init__(self):
            super().__init__()
            self.register_buffer("position", torch.tensor([0]))
        def forward(self, x, kept):
            if self.state is None:
                self.state = {start}
            {step}
            self.position = self.position + 1
            return self.state.sum(0)
    @harness.case
    def c():
        return Model(), (harness.per_step(torch.tensor([[1.0], [2], [4]])), {{}})
"""


@pytest.mark.parametrize(
    ("start", "step", "sums"),
    [
        ("x.new_empty(3, 1).fill_(8)", "self.state[self.position] = x", [17, 11, 7]),
        ("torch.zeros_like(x)", "self.state = self.state * 2 + x", [1, 4, 12]),
        ("x.new_ones(1)", "self.state += kept.setdefault(0, x.new_ones(1)).add_(x)", [3, 7, 15]),
    ],
    ids=["set up in place", "replaced", "in an input"],
)
def test_state_that_the_first_call_allocates_is_fed_back(build, start, step, sums):
    bundle = build(STEPPING.format(start=start, step=step))
    names = [f"step {number}'s output 0" for number in range(3)]
    references = [bundle.expected(bundle.output_names.index(name)).reference for name in names]
    assert np.ravel(references).tolist() == sums
    assert sum(not call.reads_state for call in bundle.calls) == 3


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("self.state = torch.cat([self.state, x])", "state that grows"),
        ("self.calls += 1; self.state += x * self.calls", "counted in Python"),
        ("self.state = self.state * x", "allocated in the case"),
    ],
)
def test_state_that_one_function_cannot_serve_is_refused(build, step, words):
    with pytest.raises(CellError, match=words) as caught:
        build(STEPPING.format(start="x.new_ones(1)", step=step))
    assert caught.value.status == "unsupported"


def test_a_count_in_python_is_refused_only_if_the_steps_depend_on_it(build):
    source = """
        total = torch.zeros(1)
        class Model(torch.nn.Module):
            def forward(self, x):
                self.calls += 1
                self.last.data = self.last + x
                return total.add_(x) + self.last + self.calls * self.weight
        @harness.case
        def c(weight):
            model = Model()
            model.calls, model.weight, model.last = 0, weight, torch.zeros(1)
            return model, (harness.per_step(torch.ones(2, 1)),)
    """
    assert build(source, "f32", weight=0).expected(0).reference == [2]
    with pytest.raises(CellError, match="counted in Python"):
        build(weight=1)


def test_an_output_object_gives_its_tensors_and_a_cache_that_is_handed_back_its_changes(build):
    bundle = build("""
        import dataclasses, types
        class Cache:
            __slots__ = ("keys", "last", "untouched")
        class Scores:
            __slots__ = ("logits", "whole")
        @dataclasses.dataclass
        class Output:
            scores: Scores
            cache: Cache
            more: object
            kind: str = "decode"
        @harness.case
        def c():
            cache, layer = Cache(), torch.nn.Linear(1, 1)
            cache.keys, cache.last, cache.untouched = torch.zeros(2), None, torch.ones(2)
            def program(x):
                cache.keys += x
                cache.last, scores = x * 4, Scores()
                scores.logits, more = x * 2, types.SimpleNamespace(by=layer, n=1, of=[x * 3])
                scores.whole = Output(scores, cache, more)
                return scores.whole
            return program, (torch.ones(2),)
    """)
    kinds = [name.split()[0] for name in bundle.output_names]
    assert kinds == ["output", "output", "updated", "stored"]
    assert [bundle.expected(index).reference[0] for index in range(4)] == [2, 3, 1, 4]


def test_a_graph_is_taken_apart_whatever_its_operations_are_given(numerics, scripted):
    scripted(Fault("aten.cos"))
    file = numerics.write("""
        def program(x):
            y = x.T.clone(memory_format=torch.contiguous_format)
            return y.cos() + torch.ones_like(y, layout=torch.strided, device="cpu")
        @harness.case
        def c():
            return program, (torch.randn(4, 8),)
    """)
    assert "aten.cos" in numerics("bisect", "nodes", file, "--backend=cpu", "--variant=f16").out


def test_two_layers_that_torchao_quantises_as_they_run(numerics):
    file = numerics.write("""
        @harness.case
        def dynamic_int8():
            import torchao.quantization as q

            layer = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Linear(64, 16)).half()
            q.quantize_(layer, q.Int8DynamicActivationInt8WeightConfig())
            return layer, (torch.randn(20, 64).half(),)
    """)
    result = numerics.run(file).result
    assert (result["status"], result["unchecked_elements"]) == ("pass", 0)
