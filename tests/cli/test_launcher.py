import shlex
from pathlib import Path

import pytest

from tests.toolchains import when

CASE = "smoke_slot_write"


def launcher(script=""):
    """Like a container, it passes on none of the environment."""
    path = Path("my tools/launch")
    path.parent.mkdir(exist_ok=True)
    log = shlex.quote(str(Path("launched").absolute()))
    path.write_text(f'#!/bin/sh\necho "$*" >> {log}\nshift\n{script}\nexec env -i "$@"\n')
    path.chmod(0o755)
    return "--launcher", f"{shlex.quote(str(path))} --gpus=1"


def test_cells_execute_under_the_launcher_with_their_environment(numerics, vulkan_device):
    answer = numerics.run(CASE, *launcher(), backend="llvm-cpu,vulkan")
    assert [result["status"] for result in answer.results] == ["pass", "pass"]
    calls = [line for line in Path("launched").read_text().splitlines() if "--module=" in line]
    assert len(calls) == 2
    assert all(call.startswith("--gpus=1 ") for call in calls)
    assert any("LP_NUM_THREADS=" in call for call in calls)
    on_cpu = answer.results[0]
    assert on_cpu["executed_on"] == "hardware"
    assert "my tools/launch" in on_cpu["driver"]
    again = numerics(*shlex.split(on_cpu["reproduce"])[1:], "--out=again")
    assert again.status == 0
    assert Path("launched").read_text().count("--function=") == 3


def test_an_emulator_is_named_as_one(numerics):
    words = CASE, *launcher(), "--launcher-emulates"
    assert numerics.run(*words).result["executed_on"] == "emulated"
    assert numerics.run(*words, "--require=hardware").status == 1
    Path("pyproject.toml").write_text(
        "[tool.numerics]\nlauncher = 'env'\nlauncher-emulates = true\n"
    )
    assert numerics.run(CASE).result["executed_on"] == "emulated"


def test_a_launcher_that_stops_working_is_a_fault_of_the_machine(numerics):
    gone = shlex.quote(str(Path("gone").absolute()))
    script = when("*--module=*", f"touch {gone}") + f"\n[ -e {gone} ] && echo no nodes && exit 1"
    answer = numerics.run(CASE, *launcher(script))
    assert (answer.status, answer.result["status"]) == (1, "unsupported")
    assert "the machine is at fault" in answer.result["cause"]
    assert "no nodes" in answer.result["cause"]


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("--launcher=true", "does not start the runtime"),
        ("--launcher=no-such-launcher", "No such file"),
        ("--launcher='open", "no closing quotation"),
        ("--launcher-emulates", "needs --launcher"),
    ],
)
def test_a_launcher_that_cannot_work_is_refused(numerics, option, said):
    answer = numerics.run(CASE, option)
    assert answer.status == 2
    assert said in answer.err
