import json
from pathlib import Path

import pytest

from harness.backends import vulkan
from harness.backends.gpu_names import vulkan_targets
from harness.core.cell import NO_CASE, Cell, Settings
from harness.iree.toolchain import SUBSTITUTES, Toolchain, find_toolchain
from harness.pipeline.preparation import Preparer
from harness.system.cache import Cache
from harness.system.processes import Finished
from tests.backends.machines import NO_LIBRARY, Machine, failing, listing, probed
from tests.importers.test_suites import config, torch_case
from tests.scripted import Fault

CASE = "smoke_batched_matmul"
RADEON, GEFORCE = "AMD Radeon RX 7900 XTX (RADV NAVI31)", "NVIDIA GeForce RTX 4090"
TWO_CARDS = listing("hip", ("aa", "First", "gfx1100"), ("bb", "Second", "gfx1100"))


@pytest.fixture
def machine(scripted, monkeypatch, tmp_path):
    monkeypatch.setenv("NUMERICS_GPU_LOCKS", str(tmp_path / "locks"))

    def install(*faults, version=None, unknown=(), vulkan_cards=(), **listings):
        plain = scripted(*faults, version=version)
        listings.setdefault("vulkan", listing("vulkan", *(card[:2] for card in vulkan_cards)))
        own = Machine(**vars(plain), listings=listings, unknown_targets=unknown)
        monkeypatch.setitem(SUBSTITUTES, version, own)
        monkeypatch.setattr(vulkan, "probe", lambda _: [probed(*card) for card in vulkan_cards])
        return own

    return install


@pytest.fixture
def prepare(cache):
    def prepared(backend, *flags, devices=(), toolchain=None):
        cell = Cell(NO_CASE, "", backend, flags, toolchain=toolchain)
        return Preparer(Cache(cache), Settings(devices=devices)).prepare(cell)

    return prepared


@pytest.mark.parametrize(
    ("card", "target"),
    [
        (RADEON, "rdna3"),
        ("AMD Radeon Graphics (RADV GFX1103_R1)", "rdna3"),
        ("AMD Radeon(TM) 780M", "rdna3"),
        ("AMD Radeon RX 9070 XT", "rdna4"),
        ("AMD Radeon PRO W6800", "rdna2"),
        ("AMD Radeon RX 580 Series (RADV POLARIS10)", None),
        ("NVIDIA RTX 4000 SFF Ada Generation", "sm_89"),
        ("Quadro RTX 4000", "sm_75"),
        ("NVIDIA RTX A4000", "sm_86"),
        ("NVIDIA A100-SXM4-80GB", "sm_80"),
        ("NVIDIA A10G", "sm_86"),
        ("Tesla T4", "sm_75"),
        ("Mali-G715", "valhall4"),
        ("Adreno (TM) 740", "adreno"),
        ("Intel(R) Arc(tm) A770 Graphics (DG2)", None),
    ],
)
def test_a_vulkan_card_is_known_by_its_name(card, target):
    assert next(iter(vulkan_targets(card)), None) == target


def test_vulkan_compiles_for_the_card(numerics, machine, prepare):
    own = machine(vulkan_cards=[("aa", RADEON)])
    plain, same, other = numerics.run(CASE, backend="vulkan,vulkan:rdna3,vulkan:ampere").results
    assert (plain["target"], plain["family"], plain["device"]) == ("rdna3", "vulkan", RADEON)
    assert "--iree-vulkan-target=rdna3" in own.compiled[-2]
    assert (same["status"], other["status"]) == ("pass", "compiled")
    for unknown, target in (((), "sm_89"), (("sm_89",), "sm_86"), (("sm_89", "sm_86"), "derived")):
        machine(vulkan_cards=[("aa", GEFORCE)], unknown=unknown)
        assert prepare("vulkan").target.name == target


def test_a_config_without_a_target_gets_the_compilers_default(numerics, machine, prepare):
    own = machine(vulkan_cards=[("aa", RADEON)])
    for name in ("vulkan", "cuda"):
        file = config(iree_compile_flags=[f"--iree-hal-target-device={name}"])
        words = [torch_case(name), "--config", file, "--compile-only"]
        assert numerics.run(*words, backend=None, variant=None).result["target"] == "default"
        assert "-target=" not in own.compiled[-1]
        assert "#hal" not in own.compiled[-1]
    assert prepare("vulkan:default").target.device.name == RADEON


def test_a_vulkan_device_that_the_runtime_refuses_is_not_used(machine, prepare):
    cards = [("aa", "Old"), ("bb", "Built in", "integrated")]
    machine(vulkan_cards=cards)
    assert prepare("vulkan").target.device.name == "Old"
    refusing = listing("vulkan", ("aa", "Old (Mesa 21) [below baseline]"), ("bb", "Built in"))
    machine(vulkan_cards=cards, vulkan=refusing)
    assert prepare("vulkan").target.device.name == "Built in"


def test_a_vulkan_index_counts_as_the_runtime_does(machine, prepare):
    machine(vulkan_cards=[("aa", "Built in", "integrated"), ("bb", RADEON)])
    chosen = (prepare("vulkan", devices=(uri,)) for uri in ("vulkan", "vulkan:0", "vulkan://1"))
    assert [each.target.device.name for each in chosen] == [RADEON, "Built in", RADEON]


@pytest.mark.checks_flags
def test_the_dispatch_abi_reaches_a_derived_target(numerics, vulkan_device):
    file = numerics.write("@harness.case\ndef c(): return torch.neg, (torch.randn(8),)")
    result = numerics.run(file, "--flag=--iree-vulkan-dispatch-abi=bda", backend="vulkan").result
    assert result["status"] == "pass"
    assert b"vulkan-spirv-bda-v1" in Path(result["commands"][0].split()[-1]).read_bytes()


def test_so_do_the_other_vulkan_options(machine, prepare):
    machine()
    flags = "--iree-vulkan-dispatch-abi=all", "--iree-vulkan-target-features=spirv:v1.3,cap:Shader"
    target = prepare("vulkan", *flags).compiler_flags[0]
    assert target.index("vulkan-spirv-bda-v1") < target.index("vulkan-spirv-fb")
    assert (target.count("spirv:v1.3"), target.count("cap:Int64")) == (2, 1)


def test_an_index_needs_no_slashes(numerics, machine):
    own = machine(hip=TWO_CARDS)
    assert numerics.run(CASE, "--device=hip:1", backend="rocm").result["device"] == "Second"
    assert own.devices == ["hip://GPU-bb"]
    for uri in ("hip:2", "hip:0,1", "hip:first"):
        assert f"no device {uri}" in numerics.run(CASE, f"--device={uri}", backend="rocm").err


def test_cards_that_share_a_uuid_go_by_index(numerics, machine):
    own = machine(hip=listing("hip", ("58", "Built in", "gfx1103"), ("58", "Card", "gfx1100")))
    assert numerics.run(CASE, backend="rocm:gfx1100").result["device"] == "Card"
    assert own.devices == ["hip://1"]
    assert [lock.name for lock in Path("locks").iterdir()] == ["58.lock"]
    answer = numerics.run(CASE, "--device=hip://GPU-58", backend="rocm")
    assert answer.status == 2
    assert "hip://0 (Built in); hip://1 (Card)" in answer.err


@pytest.mark.parametrize(
    ("answer", "is_broken"),
    [
        (failing(NO_LIBRARY), False),
        (failing("FAILED_PRECONDITION; HIP driver error 'hipErrorNoDevice' (100)"), False),
        (failing("NOT_FOUND; no driver 'hip' registered"), False),
        (failing("INTERNAL; HIP driver error 'hipErrorInvalidDevice' (101)"), True),
        (failing("", -11), True),
        (Finished(-9, "", 60.0, True), True),
    ],
)
def test_only_a_machine_without_a_card_emulates(machine, prepare, answer, is_broken):
    machine(hip=answer)
    target = prepare("rocm:gfx942").target
    assert (target.is_machine_at_fault, target.device is None) == (is_broken, is_broken)


def test_a_broken_driver_is_a_fault_of_the_machine(numerics, machine):
    machine(hip=failing("INTERNAL; hipErrorUnknown"))
    answer = numerics.run(CASE, backend="rocm")
    assert (answer.status, answer.result["failure_kind"]) == (1, "machine")
    assert "hipErrorUnknown" in answer.result["cause"]
    assert numerics.run(CASE, "--device=hip:0", backend="rocm").status == 2
    asked = numerics.run(CASE, "--device=hip://emulated", backend="rocm")
    assert asked.result["executed_on"] == "emulated"
    assert "cannot list its cards" in numerics("doctor").out


def test_a_bisection_keeps_to_the_card(numerics, machine):
    only_on_the_card = Fault("aten")
    machine(version="3.0.0")
    machine(only_on_the_card, version="3.1.0", hip=TWO_CARDS)
    machine(only_on_the_card, hip=TWO_CARDS)
    cell = [CASE, "--backend=rocm:gfx1100", "--variant=f16"]
    answer = numerics("bisect", "versions", *cell, "--json")
    assert not json.loads(answer.out)["found"]
    assert "3.0.0 is set aside: its device is emulated" in answer.err


def test_a_frozen_fault_keeps_to_the_card(numerics, machine):
    machine(Fault("aten"), hip=TWO_CARDS)
    numerics("bisect", "versions", CASE, "--backend=rocm:gfx1100", "--variant=f16", "--freeze=f")
    Path("build").mkdir()
    machine(version="build")
    step = numerics("bisect", "step", "f", "--iree=build")
    assert step.status == 125
    assert "its device is emulated" in step.err


@pytest.mark.parametrize(
    ("capability", "unknown", "backend", "target", "executes"),
    [
        ("12.0", (), "cuda", "sm_120", True),
        ("12.0", ("sm_120", "sm_89"), "cuda", "sm_86", True),
        ("9.0", ("sm_90",), "cuda", "sm_89", True),
        ("8.0", (), "cuda:a100", "a100", True),
        ("7.5", (), "cuda:a100", "a100", False),
        ("8.9", (), "cuda:sm_120", "sm_120", False),
    ],
)
def test_cuda_targets(machine, prepare, capability, unknown, backend, target, executes):
    machine(cuda=listing("cuda", ("aa", "Card", capability)), unknown=unknown)
    found = prepare(backend).target
    assert (found.name, found.device is not None) == (target, executes)


def test_a_real_release_is_asked_which_targets_it_knows(prepare, monkeypatch):
    class WithCard(Toolchain):
        def run(self, *_):
            return listing("cuda", ("aa", "Card", "8.9"))

    monkeypatch.setitem(SUBSTITUTES, "old", WithCard(**vars(find_toolchain("3.10.0"))))
    assert prepare("cuda", toolchain="old").target.name == "sm_86"


@pytest.mark.checks_flags
def test_a_card_that_iree_cannot_compile_for(numerics, machine, prepare):
    small = ("aa", "Small", "gfx1102")
    machine(hip=listing("hip", small, ("bb", "Large", "gfx1100")), unknown=("gfx1102",))
    assert prepare("rocm").target.device.name == "Large"
    machine(hip=listing("hip", small), unknown=("gfx1102",))
    answer = numerics("doctor")
    assert answer.status == 1
    assert "Unknown GPU target 'gfx1102'" in answer.out
    assert "hip://GPU-aa: Small" in answer.out
    assert "\ncuda " in answer.out
    machine()
    assert "gfx1102" not in numerics("doctor").out
