import json
import shlex
import subprocess
from pathlib import Path

import pytest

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
    assert "last in 3.6" in advice["flags"]["notes"][-2]
    assert "dropped gfx940, so the target is gfx942" in advice["flags"]["notes"][-1]
    first, second = (shlex.split(command)[1:] for command in advice["commands"][:2])
    flags = [f"--flag={flag}" for flag in advice["flags"]["today"]]
    assert first == ["run", "./m.mlir" if form == "powershell" else "m.mlir", *second[3:5], *flags]
    assert second[:5] == ["bisect", "flags", "unet_conv3x3_640", "--backend", "rocm:gfx942"]


@pytest.mark.parametrize(
    "text", [f"iree-compile --a=1 {PIPELINE[:-9]}", f"['--a=1', '{PIPELINE[:40]}"]
)
def test_a_flag_that_was_cut_short_is_left_out(text):
    (command,) = commands_in(text)
    assert (command.flags, len(command.truncated)) == (("--a=1",), 1)


def test_neither_an_escaped_quote_nor_an_attribute_ends_a_flag():
    (command,) = commands_in(r'arguments: iree-compile "--a=<\"b\", #c.d<1>>" --e # --f')
    assert command.flags == ('--a=<"b", #c.d<1>>', "--e")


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


def test_a_command_with_only_a_target_is_a_command(numerics):
    Path("log").write_text("iree-compile --iree-hip-target=gfx1100\n")
    answer = numerics("triage", "log")
    assert (answer.status, "rocm:gfx1100" in answer.out) == (0, True)


def test_the_operation_is_written_and_its_next_step_runs(numerics):
    operation = "linalg.matmul ins(%x, %y : tensor<5x7xf32>, tensor<7x3xf32>) "
    operation += "outs(%z : tensor<5x3xf32>) -> tensor<5x3xf32>"
    command = "iree-compile - --iree-hal-target-backends=llvm-cpu"
    Path("log").write_text(f"{command}\n<stdin>:2:8: error: no luck\n  %r = {operation}\n  ^\n")
    advice = json.loads(numerics("triage", "log", "--json", "--out", "à part").out)
    assert operation in Path(advice["operation_file"]).read_text()
    words = shlex.split(advice["commands"][0])
    assert words[:3] == ["numerics", "run", advice["operation_file"]]
    assert numerics.run(*words[2:], backend=None, variant=None).result["status"] == "pass"


def test_an_operation_that_does_not_parse_is_not_offered(numerics):
    Path("log").write_text("%r = linalg.bygone ins(%x : tensor<2xf32>) -> tensor<2xf32>")
    assert "not written as a program: does not parse" in numerics("triage", "log").text
    assert not Path("reports").exists()
