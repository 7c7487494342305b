"""A bundle is made again when its case produces something else, and only then."""

import os
import py_compile
import tempfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from harness.core.bundle import Bundle
from harness.core.cell import Cell, Settings
from harness.core.errors import CellError
from harness.frontend import catalogue, environment
from harness.frontend.builder import Builder
from harness.frontend.cases import PythonCase, job_for
from harness.frontend.workers import Worker
from harness.system.cache import Cache
from harness.system.files import shipped
from tests.frontend.test_bundles import inputs_of
from tests.scripted import Fault, ScriptedToolchain

READ = "float(open('data').read())"


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(str(text))


@pytest.fixture
def work(monkeypatch):
    """Returns the work done since it was last asked: cases called, references, compilations."""
    done = []

    def note(owner, method, name, counts=lambda *_: True):
        real = getattr(owner, method)

        def noting(self, *arguments):
            done.extend([name] * counts(*arguments))
            return real(self, *arguments)

        monkeypatch.setattr(owner, method, noting)

    note(Worker, "identify", "call", lambda job, _: job["kind"] != "list")
    note(Worker, "write", "reference", lambda directory: directory.parent.name == "bundles")
    note(ScriptedToolchain, "compile", "compile")
    return lambda: [done.pop(0) for _ in list(done)]


@pytest.fixture
def new_builder(numerics, cache):
    return lambda: Builder(Cache(cache), Settings())


def job_of(file, kind="reference", function="c"):
    return job_for(kind, Cell(PythonCase("c", "c", str(Path(file).resolve()), function), "f16", ""))


def test_a_rerun_calls_the_case_once_and_repeats_no_reference_and_no_compile(
    numerics, scripted, work
):
    source = """
        import time
        @harness.case
        def c():
            print(time.time())
            layer = torch.nn.Linear(4, 4)
            torch.nn.init.constant_(layer.bias, float(open("data").read()))
            return layer, (torch.randn(2, 4),)
    """

    def run():
        answer = numerics.run(numerics.write(source), "--compile-only", backend="cpu,rocm:gfx942")
        return {result["bundle_hash"] for result in answer.results}, work()

    write("data", 1)
    first, done = run()
    assert done == ["call", "reference", "compile", "compile"]
    assert run() == (first, ["call"])
    write("data", 2)
    changed, done = run()
    assert (changed != first, done) == (True, ["call", "reference", "compile", "compile"])
    write("data", "1.0")
    source += "    # a comment"
    assert run() == (first, ["call"])


def test_new_data_gives_a_new_verdict_and_a_new_list_of_cases(numerics, scripted, monkeypatch):
    file = numerics.write("""
        import os, string
        scale = float(string.Template("$SCALE").substitute(os.environ))
        @harness.case
        def c():
            return (lambda x: x * 1.5), (torch.full((4,), scale),)
        if scale > 1:
            @harness.case
            def more():
                raise ValueError(scale)
    """)

    def statuses(scale):
        monkeypatch.setenv("SCALE", scale)
        return [result["status"] for result in numerics.run(file).results]

    assert statuses("1") == ["pass"]
    assert statuses("60000") == ["inconclusive", "case-error"]


@pytest.fixture
def shared_memory(numerics):
    with tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else ".") as place:
        yield Path(place, "data").resolve()


@pytest.mark.parametrize(
    "expression",
    [
        "open(FILE).read()",
        "(lambda file: (file.seek(0), file.read())[1])(open('data', 'a+'))",
        "subprocess.check_output('cat da*', shell=True)",
        "(c := ctypes.CDLL(None)).read(c.open(b'data', 0), b := ctypes.c_buffer(1), 1) and b.raw",
        "mmap.mmap(os.open('data', os.O_RDWR | os.O_CREAT), 0)[:]",
    ],
    ids=["shared memory", "append", "command", "C", "mmap"],
)
def test_data_is_seen_however_it_is_read(numerics, new_builder, shared_memory, expression):
    file = numerics.write(f"""
        import ctypes, mmap, os, subprocess
        FILE = {str(shared_memory)!r}
        @harness.case
        def c():
            return torch.neg, (torch.full((2,), float({expression})),)
    """)
    for number in (1, 2):
        write("data", number)
        write(shared_memory, number)
        assert inputs_of(Bundle.open(new_builder().run_job(job_of(file))))[0][0] == number


@pytest.mark.parametrize(
    ("kind", "returned"),
    [
        ("reference", "(lambda x: x * (1 + N * 1e-9)), (x,)"),
        ("reference", "(lambda x: x + 1e-9 * torch.tensor([N, 1])), (x,)"),
        ("reference", "(lambda x: x + 1e-9 * w), (x,)"),
        ("reference", "(lambda x: (y := x * 0, z := x * 1e-9) and x + [y, z][int(N) - 1]), (x,)"),
        ("reference", "(lambda x: (y := x + 1).numpy().fill(N) or y), (x,)"),
        ("reference", "(lambda x, unused: -x), (x, w)"),
        ("reference", "(lambda x: x * 0), (harness.per_step(torch.tensor([[1], [N]])),)"),
        ("bundle", "(lambda x: x * (N if exporting() else 1)), (x,)"),
        ("bundle", "(lambda x: x * torch.tensor([N, 1]) if exporting() else -x), (x,)"),
        ("bundle", "(lambda x: x * w if exporting() else x * len(w)), (x,)"),
        ("bundle", "(lambda x: x * (1 if exporting() else 1 + N * 1e-9)), (x,)"),
        ("bundle", "torch.neg, (harness.dynamic(x, 0) if N > 1 else x,)"),
    ],
    ids=[
        *("tiny scalar", "tiny constant", "tiny weight", "other operand", "through numpy"),
        *("unused input", "later step", "exported scalar", "exported constant"),
        *("exported weight", "eager scalar", "dynamic size"),
    ],
)
def test_each_part_of_a_case_is_in_its_identity(numerics, new_builder, kind, returned):
    file = numerics.write(f"""
        N, exporting = {READ}, torch.compiler.is_exporting
        @harness.case
        def c():
            x, w = torch.ones(2), torch.tensor([N, 1])
            return {returned}
    """)

    def content(number):
        write("data", number)
        return Bundle.open(new_builder().run_job(job_of(file, kind))).content_hash

    assert content(1) != content(2)


def test_uninitialised_memory_is_not_in_the_identity(numerics, new_builder):
    file = numerics.write(f"""
        @harness.case
        def c():
            torch.full([999], {READ}, dtype=torch.half)
            return (lambda x: (-x, x.new_empty(999))), (torch.ones(2),)
    """)
    write("data", 1)
    first = new_builder().run_job(job_of(file))
    write("data", 2)
    assert new_builder().run_job(job_of(file)) == first


def test_a_helper_is_read_from_its_source_and_not_from_old_bytecode(numerics, new_builder):
    write("helper.py", "def f(): return 1")
    py_compile.compile("helper.py", invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    then = Path("helper.py").stat().st_mtime_ns
    write("helper.py", "def f(): return 2")
    os.utime("helper.py", ns=(then, then))
    file = numerics.write("import helper\n@harness.case\ndef c(n=helper.f()): ...")
    assert new_builder().declared_in(Path(file))["c"].defaults == {"n": 2}


def test_each_call_of_assert_matches_reads_afresh(numerics, scripted, inner_pytest, pytester, work):
    scripted(Fault("aten.cos"))
    pytester.makepyfile("""
        import pathlib, harness, pytest, torch

        def program(x):
            return getattr(torch, pathlib.Path("data").read_text())(x)

        @pytest.mark.parametrize("name", ["sin", "cos", "sin"])
        def test_it(name):
            pathlib.Path("data").write_text(name)
            harness.assert_matches(program, (torch.ones(9),))
    """)
    inner_pytest().assert_outcomes(passed=2, failed=1)
    assert work()[-1] == "call"


def test_the_catalogues_pure_cases_are_not_called_again(new_builder, monkeypatch):
    assert all(Path(file).is_file() for file in catalogue.pure_files())
    (case,) = catalogue.in_catalogue("smoke_slot_write")
    job = job_for("bundle", Cell(case, "f16", ""))
    first = new_builder().run_job(job)
    new_builder().declared_in(Path(case.file))
    monkeypatch.delattr(Worker, "identify")
    assert new_builder().run_job(job) == first
    assert case.function in new_builder().declared_in(Path(case.file))
    assert not new_builder().is_pure({"file": str(shipped("cases") / "models.py")})


def test_a_pure_case_follows_its_sources_and_loses_the_shortcut_by_reading_data(
    numerics, new_builder, work, monkeypatch
):
    file = numerics.write("""
        import helper
        @harness.case
        def c():
            return torch.neg, (torch.full((2,), helper.N),)
    """)
    monkeypatch.setattr(environment, "pure_files", lambda: {job_of(file)["file"]})

    def value():
        return inputs_of(Bundle.open(new_builder().run_job(job_of(file))))[0][0]

    for number in (1, 2):
        write("helper.py", f"N = {number}")
        assert (value(), value(), work()) == (number, number, ["call", "reference"])
    write("helper.py", f"N = {READ}")
    for number in (3, 4):
        write("data", number)
        assert value() == number


def test_what_a_case_reads_is_listed_for_a_cluster_and_changes_nothing(numerics, new_builder):
    write("helper.py", "")
    write("appended", "")
    safetensors.numpy.save_file({"n": np.float32([1])}, "weights")
    file = numerics.write("""
        import os, sys, tempfile, helper
        from safetensors import safe_open
        from safetensors.torch import load_file
        @harness.case
        def c(handle: safe_open | None = None):
            sys.stdout.close()
            open("log", "a"), open("appended", "a+"), os.environ.get("SCALE")
            with tempfile.TemporaryDirectory() as place:
                torch.save(load_file("weights")["n"], f"{place}/x.pt")
                return torch.neg, (torch.load(f"{place}/x.pt"),)
    """)
    found = new_builder().identify(job_of(file))
    assert [Path(name).name for name in found.files] == ["appended", "helper.py", file, "weights"]
    assert found.variables == ["SCALE"]
    assert new_builder().run_job(job_of(file), program=found.program).is_dir()
    with pytest.raises(CellError, match="another program"):
        new_builder().run_job(job_of(file), program=found.result)


def test_a_long_message_from_the_worker_arrives_whole(numerics):
    file = numerics.write("@harness.case\ndef c():\n    raise ValueError('é' * 9000)")
    assert numerics.run(file).result["cause"] == f"ValueError: {'é' * 300}"
