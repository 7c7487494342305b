import subprocess
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.iree.code_hash import code_hash
from harness.iree.toolchain import find_toolchain

PROGRAM = """func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %scale = arith.constant dense<SCALE> : tensor<64xf32>
  %y = arith.mulf %x, %scale : tensor<64xf32>
  %z = math.tanh %y : tensor<64xf32>
  return %z : tensor<64xf32>
}"""
TARGETS = [
    *(
        f"--iree-hal-target-backends={name}"
        for name in ("llvm-cpu", "rocm", "vulkan-spirv", "cuda")
    ),
    "--iree-llvmcpu-target-cpu=generic",
    "--iree-rocm-target=gfx942",
]


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    """One program, the same from another place, and one with another constant in its kernels."""
    built = []
    for name, blank_lines, scale in (
        ("a", 0, "3.0"),
        ("é long name" * 7, 300, "3.0"),
        ("a", 0, "5.0"),
    ):
        (directory := tmp_path_factory.mktemp("code") / name).mkdir()
        source, module = directory / "program.mlir", directory / "module.vmfb"
        source.write_text("\n" * blank_lines + PROGRAM.replace("SCALE", scale))
        subprocess.run([find_toolchain(None).compiler, source, *TARGETS, "-o", module], check=True)
        built.append(module)
    return built


def members(module):
    with zipfile.ZipFile(module) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def hash_of(files, beside):
    with zipfile.ZipFile(path := beside.with_name("edited.vmfb"), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return code_hash(path)


def test_the_place_of_the_source_is_not_code(modules):
    here, there = map(members, modules[:2])
    assert [here[name] != there[name] for name in here] == [True] * 5
    assert code_hash(modules[0]) == code_hash(modules[1])


def test_each_backends_kernel_is_code(modules):
    own, other = members(modules[0]), members(modules[2])
    edited = [own | {name: other[name]} for name in own if name != "module.fb"]
    assert len({hash_of(files, modules[0]) for files in [own, *edited]}) == 5


def test_the_hosts_part_and_the_constants_are_code(modules):
    own = members(modules[0])
    imports = own["module.fb"].replace(b"buffer_view.create", b"buffer_view.CREATE")
    edits = [{}, {"module.fb": imports}, {"weights.bin": b"1"}, {"weights.bin": b"2"}]
    edits += [{"unknown.fb": data} for data in (b"one format", b"another")]
    assert len({hash_of(own | edit, modules[0]) for edit in edits}) == len(edits)


@given(st.data())
def test_a_part_that_makes_no_sense_is_still_hashed(modules, data):
    own = members(modules[0])
    name = data.draw(st.sampled_from(list(own)))
    place, junk = data.draw(st.integers(0, len(own[name]))), data.draw(st.binary(max_size=4))
    rest = own[name][place + len(junk) :] if junk else b""
    assert len(hash_of({name: own[name][:place] + junk + rest}, modules[0])) == 16
