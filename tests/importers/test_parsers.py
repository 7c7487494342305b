"""Tensor files, their spellings, signatures and JSON."""

import io
import json
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from safetensors.numpy import save_file

from harness.core.errors import UsageError
from harness.core.number_types import BY_MLIR
from harness.importers import tensor_files
from harness.importers.json_files import plain_json
from harness.importers.signature import parse_module, parse_type, read_module
from harness.importers.tensor_spec import TensorSpec, parse_spec
from harness.system.cache import Cache
from tests.importers.programs import A, B

NUMBERS = st.one_of(
    arrays.floating_dtypes(), arrays.integer_dtypes(), arrays.unsigned_integer_dtypes()
)
TENSORS = arrays.arrays(NUMBERS, arrays.array_shapes(min_dims=0, min_side=0, max_side=3))
SHAPES = st.lists(st.integers(0, 99), max_size=4).map(tuple)


def read(text):
    return [t.array for t in tensor_files.read_tensors(parse_spec(str(text), Path()), None)]


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("tensors")


def saved(directory, array, suffix):
    """How to name it."""
    path = directory / f"x{suffix}"
    native = array.astype(array.dtype.newbyteorder("="), order="C")
    if suffix == ".bin":
        native.tofile(path)
        element = next(name for name, each in BY_MLIR.items() if each.name == array.dtype.name)
        return path, TensorSpec(path, None, array.shape, element).spelled(str)
    if suffix == ".safetensors":
        save_file({"x": native}, path)
    else:
        (np.save if suffix == ".npy" else np.savez_compressed)(path, array)
    return path, str(path)


FORMATS = st.sampled_from([".npy", ".npz", ".safetensors", ".bin"])


@given(array=TENSORS, suffix=FORMATS, order=st.sampled_from("CF"))
def test_what_was_saved_is_read(scratch, array, suffix, order):
    (loaded,) = read(saved(scratch, np.asarray(array, order=order), suffix)[1])
    assert (loaded.shape, loaded.dtype.name) == (array.shape, array.dtype.name)
    assert loaded.dtype.isnative
    assert loaded.flags.c_contiguous
    np.testing.assert_array_equal(loaded, array)


@given(suffix=FORMATS, data=st.data())
def test_a_truncated_file_is_refused(scratch, suffix, data):
    path, name = saved(scratch, A, suffix)
    whole = path.read_bytes()
    path.write_bytes(whole[: data.draw(st.integers(0, len(whole) - 1))])
    with pytest.raises(UsageError, match=rf"^[^\n]*x\{suffix} [^\n]*$"):
        read(name)


@given(suffix=FORMATS, data=st.data())
def test_a_damaged_file_is_refused_or_keeps_its_size(scratch, suffix, data):
    path, name = saved(scratch, A, suffix)
    damaged = bytearray(path.read_bytes())
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    path.write_bytes(damaged)
    try:
        assert [array.nbytes for array in read(name)] == [A.nbytes]
    except UsageError as error:
        message = str(error)
        assert "\n" not in message


def test_sizes_are_checked_before_they_are_believed(tmp_path, monkeypatch):
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": (10**7, 10**7)}
    np.lib.format.write_array_header_1_0(header, fields)
    (tmp_path / "vast.npy").write_bytes(header.getvalue())
    np.savez_compressed(tmp_path / "bomb.npz", np.zeros(2**20))
    with zipfile.ZipFile(tmp_path / "bomb.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("bomb/data.pkl", bytes(2**21))
    monkeypatch.setattr(tensor_files, "MAX_BYTES", 2**20)
    for name in (*tmp_path.iterdir(), "999999x999999xf32=1"):
        with pytest.raises(UsageError, match="over the limit"):
            read(name)


def test_files_of_several_tensors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("named", weight=B, bias=A)
    save_file({f"input_{n}": A + n for n in range(11)}, "numbered.safetensors")
    save_file({"weight": B, "bias": A}, "named.safetensors")
    Path("both.npy").write_bytes(b"".join(saved(Path(), x, ".npy")[0].read_bytes() for x in (B, A)))
    for name in ("named.npz", "both.npy"):
        np.testing.assert_array_equal(read(name), [B, A])
    assert [array[0, 0] for array in read("numbered.safetensors")] == list(range(11))
    np.testing.assert_array_equal(read("named.safetensors::weight"), [B])
    with pytest.raises(UsageError, match="in no order"):
        read("named.safetensors")


@pytest.mark.parametrize("text", ["2xi8=300", "2xf16=1e9", "2xi32=1.5", "2xi1=2", "3xf32=1 2"])
def test_values_that_do_not_fit_are_refused(text):
    with pytest.raises(UsageError):
        read(text)


def test_compare_takes_every_format(numerics):
    torch = pytest.importorskip("torch")
    narrow = (B / 7).astype(ml_dtypes.bfloat16)
    torch.save({"y": torch.tensor(B / 7).bfloat16(), "x": torch.tensor(A)}, "both.pt")
    np.savez("both", x=A, y=B / 7)
    save_file({"y": narrow}, "y.safetensors")
    narrow.tofile("y.bin")
    assert numerics("compare", "both.pt", "both.npz").status == 0
    assert numerics("compare", "y.safetensors", "both.pt::y").status == 0
    assert numerics("compare", "2x3xbf16=@y.bin", "2x3xf32=@both.npz::y").status == 0
    wrong = numerics("compare", "2x3xbf16=@y.bin", "2x3xf32=[1.1 2 3][4 5 6]")
    assert (wrong.status, "PyTorch" in wrong.out) == (1, False)
    torch.save({"x": torch.nn.ReLU()}, "code.pt")
    assert "only running its code could load" in numerics("compare", "code.pt", "both.npz").err


@given(
    shape=SHAPES,
    element=st.none() | st.sampled_from(sorted(BY_MLIR)),
    file=st.text("a1x=@ é.", min_size=1, max_size=8).map(lambda name: Path(f"/d/{name}b")),
    name=st.none() | st.just("layer.0"),
)
def test_a_spec_is_read_as_it_is_spelled(shape, element, file, name):
    spec = TensorSpec(file, name, shape if element else (), element)
    assert parse_spec(spec.spelled(str), Path()) == spec


@given(
    dims=st.lists(st.none() | st.integers(0, 4096), max_size=5),
    element=st.sampled_from(sorted(BY_MLIR)),
)
def test_both_spellings_of_a_tensor_type(dims, element):
    sizes = ["?" if n is None else str(n) for n in dims]
    builtin = "x".join([*sizes, element])
    torch = f"!torch.vtensor<[{','.join(sizes)}],{element}>"
    for text in (f"tensor<{builtin}>", f"tensor<{builtin}, #e<a, b>>", torch):
        assert (parse_type(text).dims, parse_type(text).dtype) == (
            tuple(dims),
            BY_MLIR[element].name,
        )


def test_a_signature_is_not_fooled_by_its_surroundings(tmp_path, cache):
    (tmp_path / "p.mlir").write_text("""!t = tensor<?x2xf16>
    // func.func @ghost(%x: tensor<1xf32>)
    func.func private @helper(%x: !t) -> !t { return %x : !t }
    util.func public @"pré fill"(%x: !t {some.name = "a) -> (b"}, %n: index) -> (!t, index) {
      util.return %x, %n : !t, index
    }""")
    _, module = read_module(tmp_path / "p.mlir", None, Cache(cache).scratch)
    signature = module.entry(None, tmp_path / "p.mlir")
    assert signature.name == "pré fill"
    assert [str(slot) for slot in signature.arguments] == ["?x2xf16", "index"]
    assert signature.results == signature.arguments


def test_the_backend_that_an_executable_states():
    def target(chip):
        return f'#hal.executable.target<"rocm", "fb", {{info = #iree_gpu.target<arch = "{chip}">}}>'

    assert parse_module(target("gfx90a") * 2).executable_backend == "rocm:gfx90a"
    assert parse_module(target("gfx90a") + target("gfx942")).executable_backend is None


def test_attributes_after_the_body_as_older_releases_print_them():
    (function,) = parse_module(
        '"builtin.module"() ({\n  "func.func"() ({\n    "func.return"() : () -> ()\n'
        '  }) {function_type = (tensor<2xf32>) -> (), sym_name = "f"} : () -> ()\n}) : () -> ()'
    ).functions
    assert (function.name, len(function.arguments), function.results) == ("f", 1, ())


@given(st.lists(st.text('a/*,]}"\\\n', max_size=6), min_size=1, max_size=4))
def test_comments_and_trailing_commas_go_and_strings_stay(strings):
    items = "".join(f"{json.dumps(s)}, // it's \"odd\n/* ] */" for s in strings)
    assert json.loads(plain_json(f'{{"a": [{items}],}}')) == {"a": strings}
