import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.core.errors import UsageError
from harness.iree.flags import fingerprint, named_files, parse_flag_line, read_flagfile
from harness.iree.spellings import respell

PIPELINE = "--iree-preprocessing-pass-pipeline=builtin.module(a, util.func(b{c=1 d=2}))"
values = st.text("abcXYZ019(){},.= _/é", min_size=1).map(str.strip).filter(lambda v: "//" not in v)
flags = st.builds("--{}={}".format, st.from_regex(r"[a-z][a-z-]{0,12}", fullmatch=True), values)


@given(st.lists(flags, min_size=1, max_size=4))
def test_flags_survive_as_iree_or_a_shell_would_write_them(given_flags):
    assert [parse_flag_line(flag) for flag in given_flags] == [[flag] for flag in given_flags]
    assert parse_flag_line(f"  {shlex.join(given_flags)} \\") == given_flags


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_flag_file_as_people_save_it(tmp_path, encoding):
    text = f'# fast\r\n\r\n--a=1  # why\r\n{PIPELINE}\r\n  --b="C:\\my é\\x.mlir" `\r\n--c --d=2'
    (tmp_path / "flags").write_bytes(text.encode(encoding))
    wanted = ["--a=1", PIPELINE, "--b=C:\\my é\\x.mlir", "--c", "--d=2"]
    assert read_flagfile(tmp_path / "flags") == wanted


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"--a\niree-compile model.mlir\n", r"flags:2: 'iree-compile model.mlir' is not a flag"),
        (b"--a='open\n", "flags:1: No closing quotation"),
        (b"\xff\x00\xfe", "not UTF-8"),
        (b"--a\n" * 300_000, "over the limit of 1 MiB"),
    ],
    ids=["word", "quote", "binary", "huge"],
)
def test_a_bad_flag_file_is_refused(tmp_path, content, message):
    (tmp_path / "flags").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        read_flagfile(tmp_path / "flags")


@pytest.mark.parametrize(
    ("flag", "known", "spelled"),
    [
        ("--iree-rocm-target=gfx942", "iree-hip-target", "--iree-hip-target=gfx942"),
        ("--iree-hip-target=gfx942", "iree-rocm-target-chip", "--iree-rocm-target-chip=gfx942"),
        ("--iree-hip-waves-per-eu=2", "iree-rocm-waves-per-eu", "--iree-rocm-waves-per-eu=2"),
        ("--iree-flow-fuse", "iree-dispatch-creation-fuse", "--iree-dispatch-creation-fuse"),
        (
            "--iree-llvmgpu-enable-prefetch",
            "iree-llvmgpu-prefetch-num-stages",
            "--iree-llvmgpu-prefetch-num-stages=2",
        ),
        ("--iree-llvmgpu-prefetch-num-stages=3", "iree-llvmgpu-enable-prefetch", None),
        ("--iree-opt-level=O3", "iree-opt-data-tiling", None),
    ],
)
def test_a_flag_is_respelled_for_the_compiler_at_hand(flag, known, spelled):
    assert respell(flag, frozenset([known])) == spelled


@pytest.mark.parametrize(
    "form",
    ["--spec={}", "--library={}@entry", "--p=builtin.module(t{{path='{}' x=1}})", "--s=a$b={},c=d"],
)
def test_a_file_that_a_flag_names_is_fingerprinted_by_content(tmp_path, form):
    (tmp_path / "my").mkdir()
    spec = tmp_path / "my spec@2 (1).mlir"
    spec.write_text("one")
    before = named_files(form.format(spec))
    spec.write_text("two")
    assert before.keys() == {str(spec)}
    assert named_files(form.format(spec)) != before


def test_so_is_a_program_that_it_names_on_the_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    program, flag = tmp_path / "tune", "--iree-hal-preprocess-executables-with=tune --fast"
    program.touch(0o755)
    before = fingerprint(flag)
    program.write_text("rebuilt")
    assert fingerprint(flag) != before
