"""Runs each page's `sh` blocks in an empty directory, beside the files that the page shows."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import tomllib
from dataclasses import fields
from pathlib import Path

import pytest

from harness.cli.bisect import KINDS
from harness.core.result import Result
from harness.iree import releases
from harness.iree.toolchain import SUBSTITUTES, find_toolchain
from tests.scripted import Fault, ScriptedToolchain, is_wider_than

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# CI itself is the test command, which runs the smoke suite too.
SET_UP = ("python3 noxfile.py", "pip install")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@contextlib.contextmanager
def scripted_fault():
    """All five searches at once take a hundred compilations. Each has a real test of its own."""
    real = find_toolchain(None)
    fault = Fault("attention", when=lambda program: is_wider_than(2, program))
    with pytest.MonkeyPatch.context() as patch:
        for version, faults in ((None, [fault]), ("3.10.0", []), ("3.11.0", [fault])):
            patch.setitem(
                SUBSTITUTES, version, ScriptedToolchain.like(real, *faults, version=version)
            )
        patch.setattr(releases, "released", lambda **_: ["3.10.0", "3.11.0"])
        yield


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh")], ids=lambda page: page.name)
def test_the_commands(inner_pytest, numerics, page, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for source in blocks(page, "python") + blocks(page, "mlir"):
        Path(source.partition("\n")[0].lstrip("#/ ")).write_text(source)
    printed = ""
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        if line.startswith(("#", *SET_UP)):
            continue
        tool, *words = shlex.split(line, comments=True)
        if tool == "numerics":
            with contextlib.ExitStack() as stack:
                if words[0] == "bisect" and words[1] not in KINDS:
                    stack.enter_context(scripted_fault())
                answer = numerics(*words)
            status, output = answer.status, answer.out + answer.err
        elif tool == "pytest":
            run = inner_pytest(*words)
            status, output = run.ret, str(run.stdout)
        else:
            done = subprocess.run(line, shell=True, capture_output=True, text=True)
            status, output = done.returncode, done.stdout + done.stderr
        assert "No such file" not in output
        assert status == int(line.endswith("# exits 1")), f"{line}\n{output}"
        printed += output
    if page.name == "README.md":
        (shown,) = blocks(page, "text")
        assert_shows(printed, shown)
    if page.name == "changes.md":
        assert "new code, same bits" in printed
        assert "No effect on the code" not in printed


def assert_shows(printed, shown):
    """Word for word. A figure may be off by half, since it depends on the CPU."""
    figure = r"(?<![\w.=])\d[\d,]*(?:\.\d+|e-\d+|(?=×))"
    pattern = r"([\d.,e-]+)".join(map(re.escape, re.split(figure, " ".join(shown.split()))))
    found = re.search(pattern, " ".join(printed.split()))
    assert found, printed
    sides = found.groups(), re.findall(figure, shown)
    actual, expected = ([float(text.replace(",", "")) for text in side] for side in sides)
    assert actual == pytest.approx(expected, rel=0.5)


def test_the_settings_example(numerics):
    (settings,) = blocks(ROOT / "docs/running.md", "toml")
    Path("pyproject.toml").write_text(settings)
    results = numerics.run("smoke_conv1x1", backend=None, variant=None).results
    assert [len(result["flags"]) for result in results] == [1, 3]


def test_the_format_examples(numerics):
    Path("example.toml").write_text(*blocks(ROOT / "docs/baselines.md", "toml"))
    assert numerics.run("smoke_slot_write", "--baseline", "example.toml").status == 0
    ((name, table),) = tomllib.loads(*blocks(ROOT / "docs/cases.md", "toml")).items()
    assert tomllib.loads((ROOT / "cases/sdxl_vae.toml").read_text())[name] == table


def test_every_field_of_a_result_is_described():
    page = (ROOT / "docs/results.md").read_text()
    assert [field.name for field in fields(Result) if f"`{field.name}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, _, anchor in re.findall(r"\]\((?!http)([^)#]*)(#([^)]+))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
