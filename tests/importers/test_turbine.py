"""What the real iree-turbine exports."""

import importlib.util
import shutil
from pathlib import Path

from harness.iree.toolchain import SUBSTITUTES
from tests.conftest import SAMPLES, require
from tests.frontend.test_export_options import program_of


def test_prefill_and_decode_pass_with_their_weights_and_fail_with_another_layers(
    numerics, scripted, monkeypatch
):
    require(importlib.util.find_spec("iree.turbine"), "the extra `turbine`")
    file = Path(shutil.copy(SAMPLES / "shipped.py", ".")).name
    # One job writes the files and tries turbine's decompositions, since importing it is slow.
    resized = numerics.run(f"{file}::export", "--decompositions=turbine").result
    assert resized["status"] == "pass"
    assert "upsample_bilinear2d" not in program_of(resized)
    assert Path("llm.mlir").read_text().count("torch.overwrite.tensor.contents") == 2
    monkeypatch.delitem(SUBSTITUTES, None)  # the real IREE from here on

    right, wrong = numerics.run(f"{file}::s*", variant=None).results
    assert (right["status"], right["updates"], right["top1_agreement"]) == ("pass", "in-place", 100)
    assert [output["name"] for output in right["outputs"]] == [
        f"step {step}'s {name}" for step in range(4) for name in ("output 0", "updated cache")
    ]
    assert wrong["status"] == "mismatch"
    assert "its parameters may differ" in wrong["cause"]
