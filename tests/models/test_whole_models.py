"""What whole models need, on small ones."""

import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from harness.iree import driver
from tests.conftest import SAMPLES

WHOLE = SAMPLES / "whole.py"


def test_each_step_is_judged_and_takes_irees_own_state(numerics):
    answer = numerics.run(f"{WHOLE}::decode", variant="f16,f32-upcast")
    assert answer.text.count("top-1 agreement 100 %") == 2
    for result in answer.results:
        assert (result["status"], result["top1_agreement"]) == ("pass", 100)
        assert 0 < result["kl_divergence"] < 1e-4
        assert [output["name"] for output in result["outputs"][5:8]] == [
            "step 0's updated layers.1.values",
            "step 1's output 0",
            "step 1's output 1",
        ]


def test_a_state_that_is_not_fed_back_is_wrong_from_the_second_step(numerics, monkeypatch):
    file = numerics.write("""
        @harness.case
        def counts():
            def program(x, total):
                total += x
            return program, (harness.per_step(torch.randn(3, 8)),), {"total": torch.randn(8)}
    """)
    assert numerics.run(file, "--updates=returned").result["status"] == "pass"
    source = driver.source

    def stale(bundle):  # each step is given the state that the first one started with
        return source(replace(bundle, calls=[replace(c, updates=()) for c in bundle.calls]))

    monkeypatch.setattr(driver, "source", stale)
    result = numerics.run(file, "--updates=returned").result
    assert result["status"] == "mismatch"
    assert "the exported graph is right when PyTorch evaluates it" in result["evidence"]
    assert result["signature"] == "; ".join(
        f"error too large in step {step}'s updated total" for step in (1, 2)
    )


def test_large_weights_travel_in_an_archive_and_one_module_serves_several_sizes(numerics):
    results = numerics.run(f"{WHOLE}::large_weights", "--set", "rows=2,5").results
    assert [result["status"] for result in results] == ["pass", "pass"]
    assert results[0]["program_hash"] == results[1]["program_hash"]
    assert results[0]["bundle_hash"] != results[1]["bundle_hash"]
    compile_command, run_command = results[0]["commands"]
    assert Path(compile_command.split()[1]).stat().st_size < 10_000
    assert "--parameters=model=" in run_command


def test_a_picture_gets_its_psnr_and_a_difference_image(numerics):
    answer = numerics.run(f"{WHOLE}::picture")
    result = answer.result
    # Clamping can only take error away.
    assert 0 <= result["psnr"] + 20 * np.log10(result["rms_error"] / 2) < 3
    data = (answer.directory / result["files"] / "difference.png").read_bytes()
    width, height = Image.open(io.BytesIO(data)).convert("RGB").size
    assert width / height == (3 * 6 + 2 * 4) / 4


def test_a_models_own_overflow_is_named_and_is_not_irees(numerics, scripted):
    result = numerics.run(f"{WHOLE}::picture", "--set", "gain=500").result
    assert result["status"] == "inconclusive"
    assert "convolution in shortcut at whole.py" in result["cause"]

    answer = numerics("ranges", f"{WHOLE}::picture", "--set", "gain=500")
    assert answer.status == 1
    assert "First to overflow: convolution in shortcut at whole.py" in answer.text
    report = json.loads(numerics("ranges", f"{WHOLE}::picture", "--set", "gain=500", "--json").out)
    assert [r["module"] for r in report["ranges"]] == ["first", "shortcut", "norm", "last"]
    assert f"reaches {report['first_overflow']['largest']:.6g}" in result["cause"]
    assert report["ranges"][-1]["largest"] < 10
    wide = numerics("ranges", f"{WHOLE}::picture", "--set", "gain=500", "--variant", "bf16")
    assert (wide.status, "Nothing overflows" in wide.text) == (0, True)


@pytest.mark.parametrize("options", [(), ("--activations",)])
def test_a_harvest_has_each_distinct_operation_once(numerics, scripted, options):
    answer = numerics("harvest", f"{WHOLE}::decode", "--out", "my cases", *options)
    assert "2 matmul, 1 norm, 1 scatter, 1 attention" in answer.out
    text = (numerics.directory / "my cases" / "harvested.py").read_text()
    assert (" = like(" in text) != bool(options)
    assert "and 3 more like it" in text  # two caches in each of two layers
    assert [r["status"] for r in numerics.run("my cases/harvested.py").results] == ["pass"] * 5
    assert numerics("harvest", f"{WHOLE}::decode", "--out", "my cases").status == 2


def test_a_saved_program_is_judged_against_its_own_graph(numerics):
    script = numerics.write(
        """
        class Model(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.linear = torch.nn.Linear(8, 8)

            def forward(self, x, *, keep):
                return {"y": self.linear(x.to(torch.float32) * keep.to(torch.float32))}

        @harness.case
        def saves():
            given = (torch.randn(5, 8),), {"keep": torch.rand(8) > 0.3}
            shapes = {0: torch.export.Dim.DYNAMIC}, None
            exported = torch.export.export(Model(), *given, dynamic_shapes=shapes)
            torch.export.save(exported, "model.pt2")
            return torch.neg, given[0]
        """
    )
    assert numerics("ranges", script).status == 0  # in the worker, which has torch loaded
    answer = numerics.run("model.pt2", variant="f16,as-is")
    assert [result["status"] for result in answer.results] == ["pass", "pass"]
    assert "the saved graph" in answer.text
    report = json.loads(numerics("ranges", "model.pt2", "--json").out)
    assert (report["ranges"][-1]["module"], report["ranges"][-1]["dtype"]) == ("linear", "float16")

    saved = numerics.directory / "model.pt2"
    saved.write_bytes(saved.read_bytes()[:500])
    assert "is not a whole file" in numerics.run("model.pt2").result["cause"]


def test_a_model_that_cannot_be_had_gets_one_message(numerics, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    answer = numerics.run("sdxl_vae_decoder", backend="llvm-cpu,rocm:gfx942")
    assert (answer.status, {r["status"] for r in answer.results}) == (1, {"unsupported"})
    assert answer.text.count("stabilityai/sdxl-vae is not in the Hugging Face cache") == 1
    assert "Traceback" not in answer.out + answer.err
