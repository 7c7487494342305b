from pathlib import Path

import pytest

from harness.backends import lavapipe
from tests.toolchains import build_tree, when

CASE = "smoke_batched_matmul"


@pytest.fixture
def amd_machine(numerics):
    """A runtime that lists two AMD GPUs, and notes what it is asked to execute on them."""
    Path("dump").write_text(
        "".join(
            f"# --device=hip://GPU-{n}{n}\n#   Card {n}\n\n- gpu-arch-name: {chip}:xnack-\n"
            for n, chip in enumerate(["gfx1100", "gfx90a"])
        )
    )
    here = numerics.directory
    script = when("--dump_devices=hip", f"cat {here}/dump; exit") + "\n"
    script += when("*--device=hip*", f'echo "$*" > {here}/asked; echo "INTERNAL; no card"; exit 1')
    return build_tree(here / "build", runtime=script)


def test_rocm_goes_to_the_chip_that_is_present(numerics, amd_machine):
    backends = "rocm,rocm:mi250,rocm:gfx908"
    plain, product, absent = numerics.run(CASE, "--iree", amd_machine, backend=backends).results
    assert (plain["target"], plain["device"], plain["status"]) == ("gfx1100", "Card 0", "run-error")
    assert product["device"] == "Card 1"
    assert absent["status"] == "compiled"
    assert absent["cause"].startswith("no gfx908 here, only gfx1100, gfx90a, and the emulator has")


def test_device_chooses_and_compile_only_touches_none(numerics, amd_machine):
    quiet = numerics.run(CASE, "--iree", amd_machine, "--compile-only", backend="rocm,llvm-cpu")
    assert [result["status"] for result in quiet.results] == ["compiled"] * 2
    assert not Path("asked").exists()
    result = numerics.run(CASE, "--iree", amd_machine, "--device", "hip://1", backend="hip").result
    assert result["target"] == "gfx90a"
    assert "--device=hip://GPU-11" in Path("asked").read_text()


def test_named_targets_compile(numerics):
    answer = numerics.run(CASE, "--compile-only", backend="vulkan:rdna3,cuda:sm_80,rocm:gfx1103")
    found = [(result["target"], result["status"]) for result in answer.results]
    assert found == [(target, "compiled") for target in ("rdna3", "sm_80", "gfx1103")]


def test_a_lost_device_shows_only_when_one_is_required(numerics, monkeypatch):
    monkeypatch.setenv("VK_DRIVER_FILES", "/nowhere.json")
    answer = numerics.run(CASE, backend="vulkan")
    assert (answer.status, answer.result["status"]) == (0, "compiled")
    assert lavapipe.BY_HAND in answer.text
    assert numerics.run(CASE, "--require", "executed", backend="vulkan").status == 1


def test_a_software_driver_is_named_budgeted_and_not_hardware(numerics, vulkan_device):
    if vulkan_device.executed_on == "hardware":
        pytest.skip("this machine has a real GPU")
    assert numerics.run(CASE, "--require", "executed", backend="vulkan").status == 0
    answer = numerics.run(CASE, "--require", "hardware", backend="vulkan")
    assert (answer.status, answer.result["status"]) == (1, "pass")
    assert "vulkan (software)" in answer.out
    result = numerics.run(CASE, "--budget", "0.001", backend="vulkan").result
    assert result["status"] == "compiled"
    assert "--budget 1 lifts it" in result["cause"]


def test_an_older_release_executes_on_vulkan(numerics, vulkan_device):
    result = numerics.run(CASE, "--iree", "3.10", backend="vulkan").result
    assert (result["status"], result["iree"]) == ("pass", "3.10.0")
