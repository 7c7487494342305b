"""Shared and failing GPUs, played by a scripted runtime."""

import json
import stat
import struct
import subprocess
import sys
import uuid
from dataclasses import replace
from pathlib import Path

import pytest

from harness.backends.base import Device
from harness.backends.vulkan import Vulkan
from harness.iree.toolchain import find_toolchain
from harness.pipeline import gpus
from tests.system.test_processes import eventually
from tests.toolchains import gpu_listing, when

CASE = "smoke_slot_write"
CHECKING, EXECUTING = "*--expected_output*", "*--module=*"
BLAMED = "the machine is at fault: "


def amd_build(with_runtime, cell, check):
    """One card of its own, with a script for a cell and one for the trivial program."""
    card = uuid.uuid4().hex
    script = gpu_listing("hip", [card]) + when(CHECKING, check) + "\n" + when(EXECUTING, cell)
    return with_runtime(script), card


@pytest.mark.parametrize(
    ("cell", "check", "status", "cause"),
    [
        ("kill -SEGV $$", "exit 0", "crash", "the runtime crashed"),
        ("kill -SEGV $$", "echo 'INTERNAL; gone'; exit 1", "unsupported", "too (INTERNAL: gone)"),
        ("echo 'INTERNAL; DEVICE_LOST'; exit 1", "exit 1", "unsupported", "a trivial program"),
        ("echo 'INVALID_ARGUMENT; bad'; exit 1", "exit 1", "run-error", "bad"),
        ("echo hipErrorOutOfMemory; exit 1", "exit 0", "unsupported", "memory ran short"),
        ("echo hipErrorOutOfMemory; exit 1", "exit 1", "unsupported", "a trivial program"),
    ],
)
def test_the_device_is_checked_before_a_cell_is_blamed(
    with_runtime, numerics, cell, check, status, cause
):
    answer = numerics.run(CASE, "--iree", amd_build(with_runtime, cell, check)[0], backend="rocm")
    assert (answer.status, answer.result["status"]) == (1, status)
    assert cause in answer.result["cause"]
    assert (BLAMED in answer.err) == (status == "unsupported")


def test_a_card_that_hangs_and_stays_dead_is_given_no_more_cells_until_it_recovers(
    with_runtime, numerics
):
    log, dead = numerics.directory / "log", numerics.directory / "dead"
    cell = f"printf x >> {log}; [ -e {dead} ] && sleep 600; echo 'INTERNAL; fine'; exit 1"
    build, _ = amd_build(with_runtime, cell, f"printf c >> {log}; [ ! -e {dead} ]; exit")
    words = [CASE, "--iree", build, "--seed=0,1"]
    numerics.run(*words, backend="rocm")  # so that the short limit meets only the runtime
    log.write_text("")
    dead.touch()
    hung = numerics.run(*words, "--timeout=1", backend="rocm")
    assert ([r["status"] for r in hung.results], log.read_text()) == (["unsupported"] * 2, "xcc")
    dead.unlink()
    assert [r["status"] for r in numerics.run(*words, backend="rocm").results] == ["run-error"] * 2


def test_the_trivial_program_runs_on_a_real_driver_and_a_broken_build_is_not_the_machine(
    with_runtime, numerics, vulkan_device, monkeypatch
):
    card = replace(vulkan_device, executed_on="hardware")
    monkeypatch.setattr(Vulkan, "devices", lambda *_: [card])
    build = with_runtime(when(EXECUTING, "kill -SEGV $$"))
    assert numerics.run(CASE, "--iree", build, backend="vulkan").result["status"] == "crash"


def test_another_process_waits_for_the_card_outside_its_time_limit(
    with_runtime, numerics, tmp_path
):
    ran = numerics.directory / "ran"
    build, card = amd_build(with_runtime, f"touch {ran}; echo 'INTERNAL; ran'; exit 1", "exit 0")
    numerics.run(CASE, "--iree", build, backend="rocm")
    ran.unlink()
    words = ["run", CASE, "--backend=rocm", "--variant=f16", f"--iree={build}", "--timeout=1"]
    with gpus.reserved(Device(f"vulkan://{card}", "the same card", "hardware")):
        other = subprocess.Popen([sys.executable, "-m", "harness", *words, "--out=o"])
        assert eventually(Path("o/run.json").exists)
        with pytest.raises(subprocess.TimeoutExpired):
            other.wait(3)
        assert not ran.exists()
    other.wait()
    assert json.loads(Path("o/results.jsonl").read_text())["cause"] == "INTERNAL: ran"
    locks = tmp_path / "gpu-locks"
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (locks, *locks.iterdir())]
    assert modes == [0o777, 0o666]


def test_the_variables_reach_the_driver_that_lists_the_cards(with_runtime, numerics, monkeypatch):
    asked = numerics.directory / "asked"
    script = f'if [ "$HIP_VISIBLE_DEVICES" = 1 ]; then\n{gpu_listing("hip", ["bb"])}else\n'
    script += f"{gpu_listing('hip', ['aa', 'bb'])}fi\n"
    script += when(EXECUTING, f'echo "$HIP_VISIBLE_DEVICES $1" > {asked}; exit 1')
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1")
    numerics.run(CASE, "--iree", with_runtime(script), backend="rocm")
    assert asked.read_text() == "1 --device=hip://GPU-bb\n"


@pytest.mark.parametrize(("shown", "status"), [("b" * 32, "run-error"), ("c" * 32, "compiled")])
def test_vulkan_keeps_off_a_card_that_is_hidden(
    with_runtime, numerics, vulkan_device, monkeypatch, shown, status
):
    card = replace(vulkan_device, name="NVIDIA L4", executed_on="hardware")
    cards = [replace(card, uri=f"vulkan://{letter * 32}") for letter in "ab"]
    monkeypatch.setattr(Vulkan, "devices", lambda *_: cards)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", f"GPU-{shown}")
    script = gpu_listing("cuda", [shown]) + when(EXECUTING, 'echo "$1"; exit 1')
    build = with_runtime(script)
    result = numerics.run(CASE, "--iree", build, backend="vulkan").result
    assert result["status"] == status
    assert (shown if status == "run-error" else "CUDA_VISIBLE_DEVICES=GPU-c") in result["cause"]
    named = numerics.run(CASE, "--iree", build, "--device=vulkan://0", backend="vulkan").result
    assert "a" * 32 in named["cause"]


def test_an_amd_card_has_one_name_in_hip_and_vulkan(with_runtime, tmp_path, monkeypatch):
    monkeypatch.setattr(gpus, "PCI_DEVICES", tmp_path)
    (tmp_path / "0000:c3:00.0").mkdir()
    (tmp_path / "0000:c3:00.0/unique_id").write_text("4db4fc321535aec\n")
    hip = Device(f"hip://GPU-{uuid.UUID(bytes=b'04db4fc321535aec')}", "AMD", "hardware")
    vulkan = Device(f"vulkan://{struct.pack('<4I', 0, 0xC3, 0, 0).hex()}", "AMD", "hardware")
    assert gpus.card_of(vulkan) == gpus.card_of(hip)
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "0")
    build = with_runtime(gpu_listing("hip", [gpus.card_of(hip)]))
    assert gpus.permitted(vulkan, find_toolchain(str(build))) == vulkan
