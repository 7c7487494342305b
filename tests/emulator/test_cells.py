"""Emulated cells through the command line, with IREE's own compiler and HIP driver."""

import json
import re
import shlex
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from harness.backends import emulated
from harness.backends.registry import parse_backend
from harness.cli import crosscheck
from harness.core.result import Result
from harness.core.status import Status
from harness.emulator import build
from harness.iree.toolchain import find_toolchain
from harness.pipeline import steps
from tests.emulator.assembly import CDNA, CDNA4, RDNA, RDNA4
from tests.emulator.tools import disassembly, required_emulator
from tests.toolchains import build_tree, gpu_listing

PROGRAMS = Path(__file__).with_name("programs.py")
ADD, PRODUCT, QUIET = (f"{PROGRAMS}::{name}" for name in ("add", "product", "quiet_last_rows"))
TILED, FP8 = (f"{PROGRAMS}::{name}_product" for name in ("tiled", "fp8"))
NOP = 0xBF800000
EMULATED = ["--device", emulated.URI]
CELL = ["--backend", f"rocm:{RDNA}", "--variant", "f32", *EMULATED]
FLUSH = "--iree-rocm-denormal-fp-math-f32=preserve-sign"


@pytest.fixture(autouse=True)
def emulator():
    return required_emulator()


def run(numerics, case, *words, chip=RDNA, variant="f32"):
    return numerics.run(case, *EMULATED, *words, backend=f"rocm:{chip}", variant=variant)


@pytest.fixture
def tamper(monkeypatch, tmp_path):
    """From then on, the first instruction of that name has another first dword in every binary."""
    compile_it = steps.compile_program

    def start(mnemonic, changed, everywhere=False):
        def compile_and_change(program, program_hash, flags, toolchain, cache, settings):
            compiled = compile_it(program, program_hash, flags, toolchain, cache, settings)
            module = compiled.module.read_bytes()
            word = re.search(rf"\t{mnemonic}.*// \w+: (\w+)", disassembly(module, tmp_path))[1]
            old, new = (n.to_bytes(4, "little") for n in (int(word, 16), changed(int(word, 16))))
            assert everywhere or module.count(old) == 1
            copy = cache.scratch / f"{tmp_path.name}.vmfb"
            copy.write_bytes(module.replace(old, new))
            return replace(compiled, module=copy)

        monkeypatch.setattr(steps, "compile_program", compile_and_change)

    return start


@pytest.mark.parametrize(("chip", "form"), [(CDNA, "e4m3fnuz"), (CDNA4, "e5m2"), (RDNA4, "e4m3fn")])
def test_a_product_of_fp8(numerics, chip, form):
    result = run(numerics, FP8, f"--set=form={form}", chip=chip).result
    assert (result["status"], result["device"]) == ("pass", f"emulated {chip}")


@pytest.mark.parametrize("chip", [CDNA, RDNA])
def test_a_product_with_a_dynamic_dimension(numerics, chip):
    result = run(numerics, PRODUCT, chip=chip, variant="f16").result
    assert (result["status"], result["device"]) == ("pass", f"emulated {chip}")


def test_emulated_shows_in_the_table_the_baseline_and_the_dashboard(numerics):
    answer = run(numerics, ADD)
    assert f"rocm:{RDNA} (emulated)" in answer.out
    assert "emulated" in (answer.directory / "results.md").read_text()
    assert run(numerics, ADD, "--require=hardware").status == 1

    assert numerics("golden", "update", answer.directory).status == 0
    (case,) = tomllib.loads(Path("golden/baseline.toml").read_text())["case"]
    assert [cell["executed_on"] for cell in case["cells"]] == ["emulated"]

    assert numerics("nightly", "--history", "nights", ADD, *CELL).status == 0
    (page,) = Path("nights").glob("**/site/index.html")
    assert '<span class="place emulated">emulated</span>' in page.read_text()


@pytest.fixture
def disassembler_on_the_path(monkeypatch):
    """pytester moves the home directory, where a private copy lies."""
    monkeypatch.setenv("PATH", str(Path(emulated.find_disassembler()).parent), prepend=":")


def test_emulated_shows_in_pytest(disassembler_on_the_path, pytester, inner_pytest):
    settings = f"backend = 'rocm:{RDNA}'\nvariant = 'f32'\ndevice = '{emulated.URI}'"
    pytester.makepyprojecttoml(f"[tool.numerics]\n{settings}")
    pytester.makepyfile(my_cases=PROGRAMS.read_text())
    answer = inner_pytest("my_cases.py", "-k", "add", "--junitxml=j.xml")
    answer.assert_outcomes(passed=1)
    answer.stdout.fnmatch_lines(["*= numerics =*", "*emulated*"])
    assert 'name="executed_on" value="emulated"' in (pytester.path / "j.xml").read_text()


@pytest.mark.parametrize("chip", [CDNA, RDNA])
def test_one_changed_instruction_turns_a_pass_into_a_mismatch(numerics, tamper, chip):
    assert run(numerics, ADD, chip=chip).result["status"] == "pass"
    tamper("v_add_f32_e32", lambda word: word + (1 << 25))  # the next opcode subtracts
    assert run(numerics, ADD, chip=chip).result["status"] == "mismatch"


def test_an_unknown_instruction_is_unsupported_and_named(numerics, tamper):
    tamper("v_add_f32_e32", lambda _: 0x7E001D00)
    result = run(numerics, ADD).result
    assert result["status"] == "unsupported"
    assert result["cause"].startswith("the emulator lacks the instruction v_cvt_off_f32_i4")
    assert run(numerics, ADD, "--require=executed").status == 1


def test_an_output_that_is_never_written_is_nan(numerics, tamper):
    tamper("v_add_f32_e32", lambda _: 0xBFB00000)  # s_endpgm
    result = run(numerics, ADD).result
    assert (result["status"], result["nan_count"]) == ("mismatch", 64)


def test_an_access_out_of_bounds_names_its_dispatch(numerics, tamper):
    tamper("s_load_b", lambda word: word + 1)  # the arguments' address comes from other registers
    result = run(numerics, ADD).result
    assert result["status"] == "run-error"
    assert re.fullmatch(r"out-of-bounds access to .*, in \S*dispatch_0\w*", result["cause"])


def test_a_kernel_without_its_barriers_has_a_race(numerics, tamper):
    tamper("s_barrier", lambda _: NOP, everywhere=True)
    result = run(numerics, TILED, chip=CDNA, variant="f16").result
    assert (result["status"], result["cause_kind"]) == ("mismatch", "race")
    both = r"`ds_write.*` at 0x\w+ writes byte \d+ of LDS, and in another wave `ds_read.*` at 0x"
    assert re.match(rf"race in \S*dispatch_0\w*: {both}", result["cause"])


def test_stores_that_duplicate_indices_aim_at_one_place_are_no_race(numerics):
    kept, read = run(numerics, f"{PROGRAMS}::duplicate_rows", "--set=is_read=false,true").results
    assert (kept["status"], read["status"]) == ("pass", "inconclusive")
    assert "duplicate indices wrote, which may explain this race" in read["cause"]


def test_a_missing_wait_fails_a_cell_whose_numbers_are_right(numerics, tamper, monkeypatch):
    monkeypatch.setenv("NUMERICS_EMULATOR_CHECKS", "0")  # only the benchmark can turn them off
    tamper("s_waitcnt vmcnt", lambda _: NOP)
    result = run(numerics, ADD).result
    assert (result["status"], result["cause_kind"]) == ("mismatch", "missing-wait")
    assert re.search(
        r"dispatch_0.*`v_add_f32.*` at 0x\w+ uses v\d, though `\w+_load", result["cause"]
    )
    assert result["evidence"] == ["the numbers of this execution: right"]
    assert numerics("repro", ADD, *CELL, "--out", "repro").status != 2
    assert "the script may get right numbers" in Path("repro/README.md").read_text()


def test_the_default_limit_is_on_instructions(numerics, monkeypatch):
    monkeypatch.setattr(emulated, "DEFAULT_LIMIT", 10)
    result = run(numerics, ADD).result
    assert (result["status"], result["executed_on"]) == ("compiled", None)
    assert "than the emulator's budget" in result["cause"]
    assert run(numerics, ADD, "--budget=inf").result["status"] == "pass"


def test_the_budget_and_how_to_lift_it(numerics):
    over = run(numerics, PRODUCT, "--budget=0.0001", variant="f16").result
    assert (over["status"], over["executed_on"]) == ("compiled", None)
    assert "is over the budget of 0.0001 for the emulator" in over["cause"]
    option = re.search(r"(--budget \d+) lifts it", over["cause"])[1]
    assert run(numerics, PRODUCT, *option.split(), variant="f16").result["status"] == "pass"


def test_a_kernel_that_outgrows_its_estimate_is_stopped(numerics, tamper):
    tamper("v_add_f32_e32", lambda _: 0xBFA0FFFF)  # a branch to itself
    result = run(numerics, ADD, "--budget=0.01").result
    assert (result["status"], result["executed_on"]) == ("compiled", None)
    assert result["cause"].endswith("than the emulator's budget; --budget inf lifts it")


def test_doctor_says_how_to_get_each_missing_tool(numerics, monkeypatch):
    monkeypatch.setattr("harness.cli.doctor.BACKENDS", [parse_backend("rocm")[0]])
    monkeypatch.setattr("harness.backends.rocm.listed_devices", lambda *_: [])
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "needs a C compiler (install gcc or clang, or set CC)." in numerics("doctor").text
    monkeypatch.setenv("CC", "false")
    assert "cannot build the emulator (exit status 1)" in numerics("doctor").text
    monkeypatch.setattr("harness.emulator.build.OLDEST_LLVM", 99)
    monkeypatch.setattr(emulated, "_supports_amdgpu", emulated._supports_amdgpu.__wrapped__)
    answer = numerics("doctor")
    assert answer.status == 0
    assert "llvm-objdump 99 or later (run `numerics doctor --install-disassembler`" in answer.text


def test_the_emulator_never_counts_as_a_card(emulator, monkeypatch):
    for name, value in emulator.environment(CDNA).items():
        monkeypatch.setenv(name, value)
    assert parse_backend("rocm")[0].devices(find_toolchain(None)) == [emulated.ANY_CHIP]


def bisected(numerics, kind, case, flags=()):
    answer = numerics("bisect", kind, case, *CELL, *(f"--flag={flag}" for flag in flags), "--json")
    assert answer.status == 0, answer.out + answer.err
    return json.loads(answer.out)


def test_a_damaged_emulator_is_built_again(tmp_path):
    builds = []

    def compiler(command):
        if "-o" in command:
            builds.append(Path(command[command.index("-o") + 1]).write_text("whole"))
        return 0, ""

    for damaged in (None, None, "library", "decoder"):
        made = build.build(tmp_path, ["cc"], "objdump", ["decode"], compiler)
        if damaged:
            getattr(made, damaged).write_text("who")
    build.build(tmp_path, ["cc"], "objdump", ["decode"], compiler)
    assert (len(builds), made.library.read_text()) == (2, "whole")
    assert "objdump" in made.decoder.read_text()


def test_flag_bisection(numerics):
    flags = ["--iree-opt-const-eval=false", FLUSH]
    assert bisected(numerics, "flags", f"{PROGRAMS}::denormal_products", flags)["culprit"] == [
        FLUSH
    ]


def test_node_bisection(numerics):
    assert "rms_norm" in bisected(numerics, "nodes", QUIET)["culprit"]["op"]


def test_shape_bisection(numerics):
    assert "rows passes at 2, fails at 3." in bisected(numerics, "shapes", QUIET)["explanation"][0]


def test_a_reproducer_says_where_the_fault_was_seen(numerics):
    answer = numerics("repro", QUIET, *CELL, "--out", "repro")
    assert "was run, and fails as it should" in answer.text
    assert f"Seen on an emulator, not on a card. The script needs a {RDNA}." in (
        Path("repro/README.md").read_text()
    )
    assert "iree-run-module --device=hip " in Path("repro/repro.sh").read_text()


def test_crosscheck_needs_a_card(numerics, monkeypatch):
    monkeypatch.setattr("harness.backends.rocm.listed_devices", lambda *_: [])
    answer = numerics("crosscheck", ADD)
    assert answer.status == 2
    assert "there is no AMD GPU here to compare the emulator with" in answer.err


def test_crosscheck_against_a_pretended_card(numerics, emulator):
    """The card is the emulator in disguise, so this checks the command and not the emulator."""
    settings = shlex.join(f"{name}={value}" for name, value in emulator.environment(RDNA).items())
    script = gpu_listing("hip", ["00"])
    script += f'case "$1" in --device=hip://GPU-*) shift; [ -e {Path.cwd()}/broken ] && exit 1\n'
    script += f'exec env {settings} "$REAL" --device=hip://0 "$@";; esac'
    words = [ADD, "--variant=f32", "--iree", build_tree(Path("build"), runtime=script)]
    answer = numerics("crosscheck", *words)
    assert (answer.status, answer.out.splitlines()[-1]) == (0, "1 cell: 1 same bits.")
    Path("broken").touch()
    assert numerics("crosscheck", *words).status == 1


@pytest.mark.parametrize(
    ("emulated_result", "finding"),
    [
        ({}, crosscheck.SAME_BITS),
        ({"output_hash": "b", "rms_error": 1.2}, crosscheck.AGREE),
        ({"output_hash": "b", "rms_error": 0.5}, crosscheck.DIFFER),
        ({"output_hash": "b", "status": Status.MISMATCH}, crosscheck.DIFFER),
        ({"output_hash": None, "status": Status.UNSUPPORTED}, crosscheck.NOT_COMPARED),
        ({"executed_on": None, "status": Status.COMPILED}, crosscheck.NOT_COMPARED),
    ],
)
def test_what_crosscheck_makes_of_two_results(emulated_result, finding):
    names = dict.fromkeys(("case", "case_id", "iree", "backend", "variant", "target", "family"), "")
    outcome = {"executed_on": "hardware", "output_hash": "a", "rms_error": 1.0}
    card = Result(**names, params={}, seed=0, status=Status.PASS, **outcome)
    assert crosscheck.finding(card, replace(card, **emulated_result)) == finding
