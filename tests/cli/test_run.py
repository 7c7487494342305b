import csv
import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from tests.conftest import SAMPLES
from tests.emulator.tools import required_emulator

SOUND = SAMPLES / "sound.py"
FIXED_FIELDS = {"case", "case_id", "params", "seed", "iree", "backend", "variant", "target"}
FIXED_FIELDS |= {
    "device",
    "flags",
    "status",
    "executed_on",
    "max_abs_error",
    "error_ratio",
    "cause",
}


def test_the_default_matrix(numerics, vulkan_device):
    required_emulator()
    answer = numerics.run("smoke_conv1x1", "--jobs=2", backend=None, variant=None)
    assert answer.status == 0
    frame = pd.read_json(answer.directory / "results.jsonl", lines=True)
    assert set(frame.columns) >= FIXED_FIELDS
    assert list(frame["variant"]) == ["f16"] * 4 + ["f32-upcast"] * 4
    assert list(frame["backend"][:4]) == ["llvm-cpu", "vulkan", "rocm:gfx942", "rocm:gfx1100"]
    assert set(frame["status"]) == {"pass"}
    assert list(frame["executed_on"][:2]) == ["hardware", vulkan_device.executed_on]
    assert set(frame["executed_on"][2:4]) <= {"emulated", "hardware"}
    assert frame["max_abs_error"].notna().all()
    assert frame["error_ratio"][0] == pytest.approx(1, abs=0.5)
    assert (
        max(len(line) for line in answer.out.splitlines() if str(answer.directory) not in line)
        <= 100
    )

    record = json.loads((answer.directory / "run.json").read_text())
    assert len(record["iree"]["commit"]) == 40
    assert record["backends"]["vulkan"]["driver"] == vulkan_device.driver
    assert len(pd.read_csv(answer.directory / "results.csv")) == 8
    assert "| smoke_conv1x1 " in (answer.directory / "results.md").read_text()


def test_backends_that_agree_bit_for_bit_are_marked(numerics, vulkan_device):
    answer = numerics.run("smoke_slot_write", backend="llvm-cpu,vulkan-spirv")
    assert answer.out.count("pass exact =") == 2


def test_a_compile_failure_shows_its_diagnostic_operation_and_line(numerics):
    (numerics.directory / "none").mkdir()
    answer = numerics.run("smoke_paged_write", "--baseline", "none")
    result = answer.result
    assert (answer.status, result["status"]) == (1, "compile-error")
    assert "write affecting operations on global resources" in result["cause"]
    assert result["operation"] == "linalg.generic"
    file, _, line = result["source"].rpartition(":")
    assert "cache[:, layer, 0]" in Path(file).read_text().splitlines()[int(line) - 1]
    assert result["cause"] in (answer.directory / result["files"] / "compile.log").read_text()
    assert len(answer.out.splitlines()) < 25


def test_a_failure_that_the_shipped_baseline_records_is_shown_and_exits_0(numerics):
    answer = numerics.run("smoke_paged_write")
    assert answer.status == 0
    assert "compile-error*" in answer.out


def test_a_sweep_and_the_command_that_reproduces_one_of_its_cells(numerics, scripted):
    file = numerics.write(
        """
        @harness.case
        def scaled(shape=(2, 2), k=1.5, note="a b"):
            return (lambda x: x * k), (torch.randn(*shape),)
        """,
        "déjà vu@1/Cases.PY",
    )
    answer = numerics.run(file, "--set", "shape=(2,3),(5,)", "--seed", "3", "--set", "note=x y")
    assert [result["params"]["shape"] for result in answer.results] == [[2, 3], [5]]
    last = answer.results[-1]
    assert last["case_id"] == "déjà vu@1/Cases.PY::scaled"
    again = numerics.run(*shlex.split(last["reproduce"])[2:], backend=None, variant=None).result
    assert (again["params"], again["output_hash"]) == (last["params"], last["output_hash"])


def test_a_cache_in_an_awkward_place(numerics, monkeypatch):
    monkeypatch.setenv("NUMERICS_CACHE", str(numerics.directory / "my cache@é=1"))
    assert numerics.run(f"{SOUND}::integers").result["status"] == "pass"


def test_a_fault_in_an_updated_cache_is_seen_in_both_variants(numerics):
    file = numerics.write("""
        @harness.case
        def loses_its_write():
            def program(cache, x):
                cache[1 if torch.compiler.is_exporting() else 2] = x
                return x + 1
            return program, (torch.randn(4, 8), torch.randn(8))
    """)
    answer = numerics.run(file, f"{SOUND}::updates_a_cache", variant=None)
    assert [r["status"] for r in answer.results] == ["mismatch"] * 2 + ["pass"] * 2
    assert answer.results[1]["max_abs_at"].startswith("updated cache")
    assert answer.results[1]["cause_kind"] == "export"


def test_users_text_stays_text(numerics, scripted):
    file = numerics.write("""
        @harness.case(atol=0.5, reason="=1+1 | <b>[red]fast\\x1b[2J")
        def loose():
            return torch.neg, (torch.randn(4),)
    """, "=cmd.py")  # fmt: skip
    answer = numerics.run(file)
    assert "=1+1 | <b>[red]fast [2J" in answer.out
    with (answer.directory / "results.csv").open() as table:
        assert next(csv.DictReader(table))["case_id"] == "'=cmd.py::loose"
    assert r"\| \<b\>\[red\]" in (answer.directory / "results.md").read_text()


def test_settings_and_presets_come_from_pyproject(numerics):
    Path("pyproject.toml").write_bytes(
        b'\xef\xbb\xbf[tool.numerics]\r\nbackend = ["llvm-cpu", "hip:gfx1100"]\r\n'
        b'variant = "F32"\r\n'
        b'preset = "mine"\r\n[tool.numerics.presets.mine]\r\nflags = ["--iree-opt-level=O1"]\r\n'
        b'rocm = ["--iree-hip-waves-per-eu=2"]\r\n"rocm:gfx942" = ["--iree-opt-level=O3"]\r\n'
    )
    cpu, amd = numerics.run("smoke_slot_write", backend=None, variant=None).results
    assert (cpu["variant"], cpu["flags"]) == ("f32", ["--iree-opt-level=O1"])
    assert amd["flags"] == ["--iree-opt-level=O1", "--iree-hip-waves-per-eu=2"]
    assert "--iree-rocm-waves-per-eu=2" in amd["commands"][0]


@pytest.mark.checks_flags
@pytest.mark.parametrize("preset", ["sdxl-mfma", "sdxl-wmma", "sdxl-vae"])
def test_the_reports_flag_sets_compile(numerics, preset):
    answer = numerics.run("smoke_conv1x1", "--preset", preset, "--compile-only", backend="rocm")
    assert (answer.result["status"], answer.result["target"]) == ("compiled", "gfx942")
    assert len(answer.result["flags"]) >= 4


def test_each_flag_tries_none_all_each_alone_and_all_but_each(numerics, scripted):
    a, b, c = flags = [
        f"--iree-opt-{name}=false" for name in ("const-eval", "data-tiling", "strip-assertions")
    ]
    answer = numerics.run(f"{SOUND}::integers", "--each-flag", *(f"--flag={f}" for f in flags))
    tried = [result["flags"] for result in answer.results]
    assert tried == [[], flags, [a], [b], [c], [b, c], [a, c], [a, b]]
    assert answer.out.count("pass exact") == 8


def test_a_run_where_nothing_is_supported_is_not_green(numerics):
    file = numerics.write("@harness.case\ndef c():\n    return torch.rand_like, (torch.ones(3),)")
    answer = numerics.run(file)
    assert (answer.status, answer.result["status"]) == (1, "unsupported")


def test_a_case_that_returns_the_wrong_thing_gets_one_message(numerics):
    file = numerics.write("@harness.case\ndef c():\n    return torch.ones(3)")
    answer = numerics.run(file, backend=None, variant=None)
    assert answer.status == 1
    assert answer.text.count("c returned a Tensor") == 1
    assert "my_cases.py:2" in answer.out


def test_list(numerics):
    assert len(numerics("list").out.splitlines()) >= 150
    listed = numerics("list", "conv", "--suite", "reported", "--long").out
    assert re.findall(r"^\w+", listed, re.MULTILINE) == ["unet_conv", "vae_conv"]
    assert re.findall(r"a pass means: (not reproduced|fixed)", listed) == [
        "not reproduced",
        "fixed",
    ]
    assert "terms=8192" in numerics("list", f"{SOUND}::long*", "--long").out


def test_doctor_tries_each_backend(numerics, vulkan_device):
    answer = numerics("doctor")
    assert answer.status == 0
    assert "llvm-cpu compiles for host and executes on hardware" in answer.text
    assert f"--device {vulkan_device.uri}" in answer.out
