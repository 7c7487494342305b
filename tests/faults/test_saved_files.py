"""Files as editors and shells save them, and files beyond the stated limits."""

from pathlib import Path

import pytest

from harness.system.files import MAX_TEXT_BYTES

FILES = {
    "cases.py": (
        "import harness, torch  # café\n@harness.case\ndef c():\n"
        "    return torch.neg, (torch.ones(2),)\n"
    ),
    "pyproject.toml": '[tool.numerics]  # café\nbackend = "cpu"\nvariant = "f32"\n',
    "flags.txt": "# café\n--iree-opt-level=O1\n",
    "accepted.toml": (
        'format = 1\n[[case]]  # café\nid = "cases.py::c"\nparams = "{}"\ncells = [{ variant = '
        '"f32", target = "llvm-cpu", flags = ["--iree-opt-level=O1"], status = "compiled" }]\n'
    ),
}


@pytest.fixture
def run(numerics):
    for name, text in FILES.items():
        Path(name).write_text(text, "utf-8")
    words = ["cases.py", "--flagfile=flags.txt", "--baseline=accepted.toml"]
    return lambda: numerics.run(*words, backend=None, variant=None)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_files_from_windows_give_the_same_result(run, encoding, newline):
    for name, text in FILES.items():
        Path(name).write_text(text.rstrip(), encoding, newline=newline)
    result = run().result
    assert (result["status"], result["variant"], result["baseline"]) == ("pass", "f32", "same")
    assert result["flags"] == ["--iree-opt-level=O1"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        *((name, lambda text: text.encode("latin-1"), "UTF-8") for name in list(FILES)[1:]),
        ("cases.py", lambda text: f"{text}x = 'é'".encode("latin-1"), "'utf-8' codec"),
        ("cases.py", lambda _: b"x = " + b"(" * 10_000, "too many nested"),
        ("pyproject.toml", lambda _: b"x = " + b"[" * 10_000, "nests too deeply"),
        ("accepted.toml", lambda _: b"x = " + b"[" * 10_000, "nests too deeply"),
        ("accepted.toml", lambda _: b"#" * (MAX_TEXT_BYTES + 1), "over the limit of 32 MiB"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(run, name, content, message):
    Path(name).write_bytes(content(FILES[name]))
    answer = run()
    assert (answer.status, answer.err.count("\n")) == (2, 1)
    assert name in answer.err
    assert message in answer.err
