import random
import re

import torch

import harness
from harness.hunt import graphs, sources, tensors


def called(source):
    scope = {"torch": torch, "F": torch.nn.functional, "harness": harness}
    exec(source, scope)
    program, inputs = scope["graph"]()
    return program(*inputs), inputs


class Checking(tensors.Builder):
    """Makes the program assert each shape that the generator believes."""

    def let(self, expression, shape):
        result = super().let(expression, shape)
        if shape:
            self.do(f"assert {result}.shape == {tuple(shape)}, {expression!r}")
        return result


def test_generated_programs_are_valid_and_finite(monkeypatch):
    monkeypatch.setattr(graphs, "Builder", Checking)
    for seed in range(200):
        source = graphs.graph_source("graph", random.Random(seed), is_bare=seed % 5 == 0)
        outputs, inputs = called(source)
        results = [*torch.utils._pytree.tree_leaves(outputs), *inputs]
        assert all(t.isfinite().all() for t in results if t is not None), source


def test_a_seed_decides_the_program_and_seeds_cover_what_breaks_compilers():
    texts = [graphs.graph_source("graph", random.Random(seed)) for seed in range(1000)]
    assert texts[7] == graphs.graph_source("graph", random.Random(7))
    wanted = (
        *(r"F\.pad\(.*\n.*conv2d", r"\.permute\(.*\n.* @ ", r"129\]\).*attention", r"\.dynamic\("),
        *(r"x\d+\.(add|copy)_\(", r"x\d+\[(:, )*x\d+\] = ", r"\.sum\(", r"    w\d+ = "),
    )
    assert [p for p in wanted if not any(re.search(p, s, re.DOTALL) for s in texts)] == []


def test_a_hunt_starts_with_short_programs_and_goes_on_to_long_ones():
    def long_ones(start):
        texts = (sources.generated(0, number) for number in range(start, start + 100))
        return sum("y2 = " in text for text in texts)

    assert 10 < long_ones(0) < long_ones(1000) / 1.5
