import json
import subprocess
import sys
from pathlib import Path

from tests.conftest import SAMPLES
from tests.scripted import Fault, has_flags
from tests.toolchains import build_tree, miscompiling, when

FAULTS = SAMPLES / "faults.py"
REASSOCIATE = "--iree-llvmcpu-reassociate-fp-reductions"
HARMLESS = [
    "--iree-opt-const-eval=false",
    "--iree-opt-data-tiling=false",
    "--iree-opt-outer-dim-concat=true",
    "--iree-opt-aggressively-propagate-transposes=true",
    "--iree-opt-strip-assertions=true",
    "--iree-opt-const-expr-hoisting=false",
    "--iree-global-opt-propagate-transposes=true",
    "--iree-vm-target-truncate-unsupported-floats",
    "--iree-flow-inline-constants-max-byte-length=1",
    "--iree-dispatch-creation-enable-aggressive-fusion",
    "--iree-dispatch-creation-enable-fuse-horizontal-contractions=true",
    "--iree-llvmcpu-debug-symbols=false",
    "--iree-llvmcpu-enable-ukernels=none",
    "--iree-llvmcpu-loop-unrolling=true",
]


def bisect(numerics, kind, selector, *words, flags=(), backend="llvm-cpu"):
    cell = ["--backend", backend, "--variant", "f16", *(f"--flag={flag}" for flag in flags)]
    answer = numerics("bisect", kind, selector, *cell, *words, "--json")
    assert answer.status in (0, 1), answer.err
    found = json.loads(answer.out)
    assert found["found"] == (answer.status == 0)
    return found


def test_the_culprit_among_fifteen_flags(numerics, scripted):
    scripted(Fault("layer_norm", when=has_flags(f"{REASSOCIATE}=false")))
    flags = [*HARMLESS[:9], f"{REASSOCIATE}=false", *HARMLESS[9:]]
    found = bisect(numerics, "flags", f"{FAULTS}::layer_norm", "--jobs=2", flags=flags)
    assert found["culprit"] == found["removal"] == [f"{REASSOCIATE}=false"]
    assert found["after_removal"] == "passes"
    assert found["probes"] <= 12


def test_the_flag_that_cures(numerics, scripted):
    scripted(Fault("layer_norm", when=lambda program: f"{REASSOCIATE}=true" not in program.flags))
    found = bisect(numerics, "flags", f"{FAULTS}::layer_norm")
    assert (found["culprit"], found["cure"]) == ([], [f"{REASSOCIATE}=true"])


def test_a_pair_a_pass_and_a_failure_behind_the_failure(numerics, scripted):
    passes = "builtin.module(canonicalize, util.func(cse, iree-global-opt-raise-special-ops))"
    flags = [*HARMLESS[:3], f"--iree-preprocessing-pass-pipeline={passes}"]
    scripted(
        Fault("aten", when=has_flags("const-eval", "cse"), diagnostic="no layout"),
        Fault("aten", when=has_flags("outer-dim"), diagnostic="no registers"),
    )
    found = bisect(numerics, "flags", "smoke_slot_write", flags=flags)
    assert (found["culprit"], found["passes"]) == ([flags[0], flags[3]], ["cse"])
    assert found["after_removal"] == "fails differently"


def test_a_flaky_cell_and_a_sound_one_have_no_answer(numerics):
    mark = numerics.directory / "failed"
    script = when("*--module=*", f"[ -e {mark} ] || {{ touch {mark}; kill -SEGV $$; }}")
    tree = build_tree(Path("build"), runtime=script)
    for words, explanation in (
        (["--iree", tree, f"--flag={HARMLESS[0]}"], "is flaky"),
        ([], "nothing to find"),
    ):
        found = bisect(numerics, "flags", "smoke_slot_write", *words)
        assert not found["found"]
        assert explanation in found["explanation"][0]


def test_the_release_that_broke_it(numerics, scripted):
    for minor in range(20, 28):
        scripted(*[Fault("attention")] * (minor >= 23), version=f"3.{minor}.0")
    found = bisect(
        numerics, "versions", f"{FAULTS}::wide_attention", "--old=3.20", "--new=3.27.0", "--jobs=2"
    )
    assert (found["before"], found["after"], found["change"]) == ("3.22.0", "3.23.0", "broke")
    assert found["link"].startswith("https://github.com/iree-org/iree/compare/")


def test_the_release_that_fixed_it(numerics, scripted):
    for minor in range(20, 25):
        scripted(
            *[Fault("attention", diagnostic="no tiling")] * (minor < 22), version=f"3.{minor}.0"
        )
    ends = ["--old=3.20.0", "--new=3.24.0"]
    found = bisect(numerics, "versions", f"{FAULTS}::wide_attention", *ends)
    assert (found["before"], found["after"], found["change"]) == ("3.21.0", "3.22.0", "mended")


def test_a_fix_between_two_real_releases(numerics):
    found = bisect(numerics, "versions", f"{FAULTS}::long_linear", "--old=3.10", "--new=3.11")
    assert (found["before"], found["after"], found["change"]) == ("3.10.0", "3.11.0", "mended")
    assert found["link"].startswith("https://github.com/iree-org/iree/compare/")


def test_a_flag_that_a_release_lacks_is_not_the_fault(numerics):
    flags = ["--iree-llvmgpu-prefetch-num-stages=3"]
    found = bisect(
        numerics, "versions", "smoke_slot_write", "--old=3.10", "--new=3.11", flags=flags
    )
    assert not found["found"]


def test_git_bisect_run_lands_on_the_commit(numerics):
    frozen, fault = numerics.directory / "frozen", miscompiling("aten.cos", "aten.sin")
    bad = build_tree(Path("bad"), compiler=fault)
    assert bisect(numerics, "versions", f"{FAULTS}::cosine", "--iree", bad, "--freeze", frozen)[
        "found"
    ]
    Path("source").mkdir()

    def git(*words):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        done = subprocess.run(["git", *who, *words], cwd="source", capture_output=True, text=True)
        return done.stdout + done.stderr

    git("init", "-q")
    for number, script in enumerate(["", "", "", "exit 127", "", fault, fault, fault]):
        build_tree(Path("source"), compiler=f"# {number}\n{script}")
        git("add", ".")
        git("commit", "-q", "-m", f"commit {number}")
    step = [sys.executable, "-m", "harness", "bisect", "step", str(frozen), "--iree"]
    git("bisect", "start", "HEAD", "HEAD~7")
    assert "bisect run failed" in git("bisect", "run", *step, "no_such_build")
    log = git("bisect", "run", *step, ".", "--build", "true")
    assert "commit 5" in log.partition("is the first bad commit")[2]

    step = ["bisect", "step", frozen, "--iree"]
    broken = build_tree(Path("broken"), compiler="exit 127")
    assert numerics(*step, broken).status == 125
    assert numerics(*step, "source", "--build", "false").status == 125
    assert numerics(*step, "source", "--no-such-option").status == 255


def test_a_fault_of_the_machine_is_never_taken_for_an_answer(numerics):
    guilty, innocent = HARMLESS[:2]
    short = numerics.directory / "short"
    script = when(f"*program.mlir*{innocent}*", "OTHER=1") + "\n"
    script += when(
        f"*program.mlir*{guilty}*",
        f'[ -z "$OTHER" ] && [ -s {short} ] && sed -i 1d {short} && echo std::bad_alloc; exit 1',
    )
    words = ["smoke_slot_write", "--iree", build_tree(Path("build"), compiler=script)]
    short.write_text("once\ntwice\n")
    stopped = bisect(numerics, "flags", *words, flags=[guilty, innocent])
    assert (stopped["found"], "the machine is at fault" in str(stopped)) == (False, True)
    short.write_text("once\n")
    assert bisect(numerics, "flags", *words, flags=[guilty, innocent])["culprit"] == [guilty]
