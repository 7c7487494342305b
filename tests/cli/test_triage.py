import json
import shlex
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.iree.toolchain import find_toolchain
from harness.triage.advice import advise
from harness.triage.commands import commands_in

PIPELINE = "--iree-preprocessing-pass-pipeline=builtin.module(canonicalize, util.func(cse))"
OLD = ["--iree-hal-target-backends=rocm", "--iree-rocm-target-chip=gfx940", PIPELINE]
OLD += ["--iree-flow-enable-aggressive-fusion", "--iree-codegen-gpu-native-math-precision=true"]
LOG = """The UNet stopped compiling.

m.mlir:9:4: error: failed to run translation of source executable to target executable
m.mlir:9:4: error: 'func.func' op uses too many registers
  %7 = torch.aten.convolution %4, %5 : !torch.vtensor<[1,640,32,32],f16>, !torch.vtensor<[640,640,3,3],f16> -> !torch.vtensor<[1,640,32,32],f16>

"""  # noqa: E501
FORMS = {
    "posix": "iree-compile m.mlir \\\n  " + " \\\n  ".join(map(shlex.quote, OLD)),
    "unquoted": "Invoked with:\n iree-compile /opt/iree-compile - " + " ".join(OLD),
    "powershell": "PS C:\\> iree-compile.exe .\\m.mlir `\n  "
    + " `\n  ".join(f'"{f}"' for f in OLD),
    "python": f"subprocess.CalledProcessError: Command '{['iree-compile', *OLD]}' returned 1",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_report_in_each_form(numerics, form):
    encoding = "utf-16" if form == "powershell" else "utf-8"
    Path("log.txt").write_text(LOG + FORMS[form], encoding, newline="\r\n")
    advice = json.loads(numerics("triage", "log.txt", "--json").out)
    assert [p["message"] for p in advice["problems"]] == ["'func.func' op uses too many registers"]
    assert advice["operation"]["shapes"] == ["1x640x32x32xf16", "640x640x3x3xf16"]
    assert (advice["backend"], advice["case"]) == ("rocm:gfx942", "unet_conv3x3_640")
    assert advice["flags"]["today"] == [
        PIPELINE,
        "--iree-dispatch-creation-enable-aggressive-fusion",
    ]
    assert "last in 3.6" in advice["flags"]["notes"][-1]
    assert shlex.split(advice["commands"][0])[1:4] == ["bisect", "flags", "unet_conv3x3_640"]


@pytest.mark.parametrize(
    "text", [f"iree-compile --a=1 {PIPELINE[:-9]}", f"['--a=1', '{PIPELINE[:40]}"]
)
def test_a_flag_that_was_cut_short_is_left_out(text):
    (command,) = commands_in(text)
    assert (command.flags, len(command.truncated)) == (("--a=1",), 1)


def test_a_known_trap(numerics):
    Path("log").write_text("conv gives NaN\niree-run-module --module=m --input=2x3xf16=@x.npy\n")
    answer = numerics("triage", "log")
    assert "wrong numbers" in answer.out
    assert "Write --input=@x.npy" in answer.text


def test_pasted_text_stays_text_in_the_next_command(numerics):
    flags = "'--iree-opt-level=$(touch made)' --iree-llvmcpu-system-linker-path=sh"
    Path("log").write_text(f"{LOG}iree-compile {flags}")
    command = json.loads(numerics("triage", "log", "--json").out)["commands"][0]
    echoed = subprocess.check_output(["sh", "-c", f"echo {command}"], text=True)
    assert "$(touch made)" in echoed
    assert "linker" not in echoed
    assert not Path("made").exists()


def test_text_about_something_else_is_refused(numerics):
    Path("log").write_text("Shopping: eggs")
    assert numerics("triage", "log").status == 2


@given(st.sampled_from(list(FORMS.values())), st.data())
def test_any_piece_of_a_report_can_be_read(form, data):
    text = LOG + form
    start, end = sorted(data.draw(st.integers(0, len(text))) for _ in range(2))
    advice = advise(text[start:end] + data.draw(st.text(max_size=5)), find_toolchain(None))
    assert all(flag.startswith("--iree-") for flag in advice.flags.today)
