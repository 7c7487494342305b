"""--updates, --weights and --decompositions."""

import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from harness.history.series import read_history
from harness.runs import request
from tests.scripted import Fault

CELL = "--backend=llvm-cpu", "--variant=f16"
STATEFUL = """
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = torch.nn.Parameter(torch.randn(8))
            self.register_buffer("levels", torch.arange(8, dtype=torch.int8))
            self.register_buffer("total", torch.randn(8))
            self.register_buffer("count", torch.tensor(0))

        def forward(self, x, cache):
            self.total += x * self.gain
            self.count = self.count + 1
            cache.sub_(self.levels)
            return self.total

    @harness.case
    def model():
        return Model(), (harness.per_step(torch.randn(2, 8)), torch.randn(8))
"""


def program_of(result):
    return Path(shlex.split(result["commands"][0])[1]).read_text()


def test_inputs_are_overwritten_and_buffers_are_globals_that_an_archive_can_fill(numerics):
    result = numerics.run(numerics.write(STATEFUL), "--weights=parameters").result
    assert (result["status"], result["updates"], result["weights"]) == (
        "pass",
        "in-place",
        "parameters",
    )
    names = "output 0", "updated cache", "updated total", "updated count"
    assert [o["name"] for o in result["outputs"]] == [
        f"step {step}'s {name}" for step in (0, 1) for name in names
    ]
    program = program_of(result)
    assert "%arg1: !torch.tensor<[8],f16>" in program
    assert program.count("util.global private mutable") == 2
    assert program.count("parameter.named") == 3  # all but the scalar
    assert "aten.clone" not in program


def test_each_choice_is_a_cell_of_its_own_and_a_fault_in_place_is_named(numerics, scripted):
    scripted(Fault("aten.sub", when=lambda program: "overwrites" in program.text))
    file = numerics.write(STATEFUL)
    plain = numerics.run(file)
    assert (plain.result["cause_kind"], plain.result["weights"]) == ("in-place", "constants")
    assert plain.result["cause"].endswith("; right when the update is returned")
    assert numerics("golden", "update", plain.directory).status == 0

    assert "gone with --updates returned" in numerics("bisect", "nodes", file, *CELL).text

    both = numerics.run(file, "--updates=in-place,returned")
    assert [(r["updates"], r["status"], r["baseline"]) for r in both.results] == [
        ("in-place", "mismatch", "unrecorded"),
        ("returned", "pass", "unrecorded"),
    ]
    assert "model(updates=returned)" in both.text
    assert "--updates=returned" in both.results[1]["reproduce"]
    assert "torch.tensor<" not in program_of(both.results[1])
    assert len(read_history(numerics.directory).series) == 3

    assert numerics("golden", "update", both.directory).status == 0
    assert Path("golden/baseline.toml").read_text().count("export_options") == 2
    assert numerics.run(file).result["baseline"] == "known"
    returned = numerics.run(file, "--updates=returned").directory
    assert "mended" in numerics("compare", plain.directory, returned).text


def test_pytest_takes_the_options(numerics, scripted, inner_pytest):
    file = numerics.directory / numerics.write(STATEFUL, "test_model.py")
    cell = "--numerics-backend=llvm-cpu", "--numerics-variant=f16"
    ran = inner_pytest(file, *cell, "--numerics-weights=constants,parameters", "--co", "-q")
    ran.stdout.fnmatch_lines(["*model?llvm-cpu-f16-constants?", "*model?llvm-cpu-f16-parameters?"])


def test_the_project_can_set_them(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.numerics]\nweights = "parameters"\n')
    settled = request.make_request({}, tmp_path)
    assert settled.export_choices == {"weights": ["parameters"]}
    assert replace(settled, weights=()).export_choices == {}


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("--updates=inplace", "must be in-place or returned, not 'inplace'. Did you mean"),
        ("--decompositions=turbine", "pip install 'numerics-harness[turbine]'"),
        ("--weights=constants", "MLIR is compiled as it is written, and --weights is for"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(numerics, monkeypatch, option, said):
    monkeypatch.setattr(request, "installed_version", lambda _: None)
    Path("empty.mlir").write_text("func.func @main() { return }")
    answer = numerics.run("empty.mlir", option, variant=None)
    assert answer.status == 2
    assert said in " ".join(answer.err.split())
