import base64
import hashlib
import json
import zipfile

import pytest

from harness.core.errors import UsageError
from harness.iree import index, releases
from harness.iree.toolchain import find_toolchain
from harness.system.processes import Finished
from tests.scripted import Fault

TOOL, CONTENT = "iree/_runtime_libs/iree-run-module", b"the whole tool"
COMPILER = "iree/compiler/_mlir_libs/iree-compile"
NIGHTS = [f"9.9.0rc2030010{day}" for day in range(1, 8)]
RELEASED = releases.released


def write_wheel(directory, name, files, version="9.9.0"):
    about = f"{name}-{version}.dist-info"
    files = files | {
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n".encode(),
        f"{about}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = ""
    with zipfile.ZipFile(directory / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, data in files.items():
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            record += f"{path},sha256={digest},{len(data)}\n"
            member = zipfile.ZipInfo(path)
            member.external_attr = 0o100755 << 16
            wheel.writestr(member, data)
        wheel.writestr(f"{about}/RECORD", f"{record}{about}/RECORD,,\n")


@pytest.mark.parametrize("damage", [CONTENT[:-1], CONTENT.upper(), None])
def test_a_damaged_release_is_fetched_again(tmp_path, monkeypatch, capsys, damage):
    write_wheel(tmp_path, "iree_base_compiler", {})
    write_wheel(tmp_path, "iree_base_runtime", {TOOL: CONTENT})
    monkeypatch.setenv("NUMERICS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    tool = releases.fetch("9.9") / TOOL
    tool.touch()
    releases.fetch("9.9")
    assert capsys.readouterr().err.count("Fetching") == 1

    tool.write_bytes(damage) if damage else tool.unlink()
    assert (releases.fetch("9.9") / TOOL).read_bytes() == CONTENT


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """A local index. The runtime of its last night was not built."""
    (directory := tmp_path / "nightly wheels é").mkdir()
    for night in NIGHTS:
        script = f"#!/bin/sh\necho IREE compiler version {night} @ c0ffee\n".encode()
        write_wheel(directory, "iree_base_compiler", {COMPILER: script}, night)
    for night in NIGHTS[:-1]:
        write_wheel(directory, "iree_base_runtime", {TOOL: CONTENT}, night)
    monkeypatch.setenv("NUMERICS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv(index.VARIABLE, str(directory))
    return directory


def test_nightly_builds_come_from_the_index_that_is_named(wheels):
    toolchain = find_toolchain("latest-nightly")
    assert (toolchain.version, toolchain.runtime.read_bytes()) == (NIGHTS[-2], CONTENT)
    assert find_toolchain(NIGHTS[-2].replace("9.9.0", "9.9")) == toolchain
    with pytest.raises(UsageError, match=f"The nearest: {NIGHTS[-3]}, {NIGHTS[-2]}\\.$"):
        find_toolchain(NIGHTS[-1])


@pytest.fixture
def asked(monkeypatch, tmp_path):
    """The commands given to a pip that lists the nights if it may, and installs nothing."""
    commands = []

    def run(command, timeout):
        commands.append(command)
        if "install" in command:
            return Finished(1, "ERROR: Could not find (from versions: 9.8.0)", 0, False)
        versions = ["9.9.0", *NIGHTS * ("--pre" in command), "9.8.0"]
        return Finished(0, f"Available versions: {', '.join(versions)}", 0, False)

    monkeypatch.setattr(index, "processes", type("Processes", (), {"run": run}))
    monkeypatch.delenv(index.VARIABLE, raising=False)
    return commands


def test_irees_index_is_asked_only_for_a_nightly_build(asked, monkeypatch):
    with pytest.raises(UsageError, match=r"The releases: 9\.8\.0"):
        find_toolchain("9.7")
    with pytest.raises(UsageError, match=f"cannot be reached.* set {index.VARIABLE}"):
        find_toolchain(NIGHTS[0])
    assert [f"--find-links={index.IREE_INDEX}" in command for command in asked] == [False, True]
    monkeypatch.setenv(index.VARIABLE, "no such place")
    with pytest.raises(UsageError, match="no such place, which does not exist"):
        find_toolchain(NIGHTS[0])


@pytest.mark.parametrize(
    ("options", "ends"),
    [
        (["--old=9.8", "--new=9.9"], ["9.8.0", "9.9.0"]),
        (["--old=9.8", "--new=9.9", "--nightlies"], NIGHTS[3:5]),
        (["--old=9.8", "--new=latest-nightly"], NIGHTS[3:5]),
    ],
)
def test_the_night_that_broke_it(numerics, scripted, asked, monkeypatch, options, ends):
    for position, version in enumerate(["9.8.0", *NIGHTS, "9.9.0"]):
        scripted(*[Fault("conv")] * (position > 4), version=version)
    monkeypatch.setattr(releases, "released", RELEASED)
    cell = ["smoke_conv1x1", "--backend=llvm-cpu", "--variant=f16"]
    found = json.loads(numerics("bisect", "versions", *cell, *options, "--json").out)
    assert [found["before"], found["after"]] == ends
