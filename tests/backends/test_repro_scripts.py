"""A reproducer on another machine, whose tools are shell scripts."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness.backends.base import Device
from harness.core.result import Result
from harness.core.status import Status
from harness.repro.scripts import Wanted, sign_of, write_scripts
from tests.toolchains import build_tree, miscompiling, when

COMMANDS = [["iree-compile", "program.mlir"], ["iree-run-module", "--device=vulkan"]]
HERE = "# --device=vulkan://GPU-aa\n#   Other\n# --device=vulkan://GPU-bb\n#   It's mine (Mesa 25)"
WRONG = 'echo "[FAILED] on $1"; exit 1'


def run_script(directory, *places, **env):
    env["PATH"] = os.pathsep.join(map(str, [*places, "/usr/bin", "/bin"]))
    return subprocess.run(["sh", directory / "repro.sh"], env=env, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("sign", "compiler", "listing", "runtime", "status"),
    [
        ("[FAILED] on --device=vulkan://GPU-bb", "", HERE, WRONG, 1),
        ("[FAILED]", "", HERE, "", 0),
        ("[FAILED]", "", "# --device=vulkan://GPU-aa\n#   Other", WRONG, 125),
        ("[FAILED]", "", HERE, "echo 'NOT_FOUND; no device'; exit 1", 125),
        ("[FAILED]", "exit 1", HERE, WRONG, 125),
        (None, "", HERE, "kill -SEGV $$", 1),
        (None, "kill -SEGV $$", HERE, "", 125),
        (None, "", HERE, "exit 1", 125),
    ],
)
def test_only_the_fault_counts_as_reproduced(tmp_path, sign, compiler, listing, runtime, status):
    runtime = when("--dump_devices=*", 'echo "$LISTING"; exit') + f"\n{runtime}"
    for name, script in (("iree-compile", compiler), ("iree-run-module", runtime)):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    wanted = Wanted.like(Device("vulkan://GPU-cc", "It's mine (Mesa 24)", "hardware"), HERE)
    write_scripts(COMMANDS, sign, wanted, tmp_path)
    assert run_script(tmp_path, tmp_path, LISTING=listing).returncode == status


def test_the_sign_of_an_error_holds_nothing_of_this_machine():
    signature = "INTERNAL: DISPATCH reads past the end of binding N"
    result = Result(
        case="", case_id="", backend="", variant="", status=Status.RUN_ERROR, signature=signature
    )
    log = "/src/a.c:7: INTERNAL; main_dispatch_3 reads past the end of binding 2"
    assert sign_of(result, log) == "reads past the end of binding"


@pytest.mark.parametrize("release", [None, "3.10.0"])
def test_the_script_finds_a_real_vulkan_device_without_its_uuid(numerics, vulkan_device, release):
    wrong = miscompiling("aten.cos", "aten.sin")
    bad = build_tree(numerics.directory / "bad", compiler=wrong, release=release)
    file = numerics.write("@harness.case\ndef c(): return torch.cos, (torch.randn(8),)")
    answer = numerics("repro", file, "--backend=vulkan", "--variant=f16", "--iree", bad, "--out=r")
    assert "fails as it should" in answer.out
    for name in ("repro.sh", "repro.ps1", "README.md"):
        text = Path("r", name).read_text().replace("-", "")
        assert vulkan_device.properties["uuid"] not in text
    places = bad / "tools", Path(sys.executable).parent
    assert run_script(Path("r"), *places, VK_DRIVER_FILES="/nowhere.json").returncode == 125
