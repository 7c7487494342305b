"""Checks an ONNX model and its external data, and has IREE's importer turn it into MLIR."""

import re
import sys
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from harness.core import extras
from harness.core.cell import BuildTools
from harness.core.errors import CellError, UsageError, timed_out
from harness.core.reading import NODE_COMMENT
from harness.core.status import Status
from harness.frontend.builder import installed_version
from harness.iree.toolchain import Toolchain, find_toolchain
from harness.system import processes
from harness.system.cache import key_of
from harness.system.files import code_hashes, content_hash, file_stamp, read_bytes, relative_to_cwd

SUFFIX = ".onnx"
# With its external data. As MLIR it takes twice as much, and must stay within the limit for that.
MAX_MODEL_BYTES = 480 * 2**20
_MODEL_FILE, _MLIR_FILE = "model.onnx", "model.mlir"
_IMPORTER = "iree.compiler.tools.import_onnx"
_SECONDS = 600


def is_model(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX


def data_files(path: Path) -> list[Path]:
    """Returns the files of a model's external data. Raises UsageError for a bad model."""
    return _data_files(path, file_stamp(path)) if is_model(path) and path.is_file() else []


def packed(path: Path, tools: BuildTools) -> Path:
    """Returns a checked copy of the model that holds its data, so no other file is read."""
    hashes = [content_hash(each) for each in (path, *data_files(path))]
    key = key_of("onnx", hashes, installed_version("onnx"), code_hashes("importers"))
    return tools.cached(key, partial(_pack, path)) / _MODEL_FILE


def imported(path: Path, release: str | None, tools: BuildTools) -> Path:
    """Returns the model as MLIR, from that release's importer. Raises CellError if that fails."""
    model, toolchain = packed(path, tools), find_toolchain(release)
    key = key_of(model.parent.name, toolchain.fingerprint)
    return tools.cached(key, partial(_import, model, toolchain)) / _MLIR_FILE


def _load(path: Path) -> Any:
    shown = Path(relative_to_cwd(path))
    if missing := extras.why_missing("onnx"):
        raise UsageError(f"{shown} cannot be read: {missing}")
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return onnx.ModelProto.FromString(read_bytes(shown, "ONNX model", MAX_MODEL_BYTES))
    except DecodeError:
        raise UsageError(
            f"{shown} is not an ONNX model, or is cut short or nested too deeply. Save it again "
            "with onnx.save."
        ) from None


def _external_tensors(message: Any) -> Iterator[Any]:
    if message.DESCRIPTOR.name == "TensorProto":
        if message.data_location == message.EXTERNAL:
            yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _external_tensors(inner)


def _file_of(tensor: Any, model: Path) -> Path:
    location = {entry.key: entry.value for entry in tensor.external_data}.get("location", "")
    where = f"{relative_to_cwd(model)} keeps '{tensor.name[:60]}' in {location[:200]!r}"
    try:
        file: Path = (model.parent / location).resolve()
        is_inside, size = file.is_relative_to(model.parent.resolve()), None
        if is_inside and file.is_file():
            size = file.stat().st_size
    except (OSError, RuntimeError, TypeError, ValueError):  # no valid path
        is_inside, size = True, None
    if not is_inside:
        raise UsageError(
            f"{where}, which is outside its directory. Save the model with its data beside it, "
            "and not behind a link."
        )
    if size is None:
        raise UsageError(f"{where}, which is not a file. Put the model's data beside it.")
    _check_size(size, model)
    return file


def _check_size(size: int, model: Path) -> None:
    if size > MAX_MODEL_BYTES:
        raise UsageError(
            f"{relative_to_cwd(model)} with its data is over {MAX_MODEL_BYTES // 2**20} MiB, the "
            "limit. Run iree-import-onnx --externalize-params, and give the MLIR with --parameters."
        )


@lru_cache(64)
def _data_files(path: Path, _stamp: str) -> list[Path]:
    return sorted({_file_of(tensor, path) for tensor in _external_tensors(_load(path))})


def _pack(path: Path, directory: Path) -> None:
    model, size = _load(path), path.stat().st_size
    import onnx

    try:
        for tensor in _external_tensors(model):
            _file_of(tensor, path)
            onnx.external_data_helper.load_external_data_for_tensor(tensor, str(path.parent))
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
            _check_size(size := size + len(tensor.raw_data), path)
        data = model.SerializeToString()
        onnx.checker.check_model(data)
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        reason = " ".join(str(error).split())[:300].removesuffix(".")
        raise UsageError(
            f"{relative_to_cwd(path)} is not a valid ONNX model: {reason}. Export it again."
        ) from None
    (directory / _MODEL_FILE).write_bytes(data)


def _import(model: Path, toolchain: Toolchain, directory: Path) -> None:
    # A build tree has no importer in this place, and gets the installed one.
    roots = toolchain.compiler.parents[3:4]
    own = [str(root) for root in roots if root.joinpath(*_IMPORTER.split(".")).is_dir()]
    command = [sys.executable, "-X", "utf8", "-m", _IMPORTER, str(model), "-o", _MLIR_FILE]
    env = {"PYTHONPATH": own[0]} if own else None
    finished = processes.run(command, timeout=_SECONDS, env=env, cwd=directory)
    if finished.timed_out:
        raise timed_out("iree-import-onnx was stopped", _SECONDS, finished.output)
    if finished.returncode:
        lines = [line for line in finished.output.splitlines() if line[:1].strip()]
        said = next((line for line in reversed(lines) if "Error" in line), "it crashed")
        cause = f"iree-import-onnx failed: {said[:300]}"
        raise CellError(Status.COMPILE_ERROR, cause, log=finished.output)
    _name_nodes(model, directory / _MLIR_FILE)


def _name_nodes(model: Path, mlir: Path) -> None:
    """Ends each node's line with the node's name, which the importer leaves out."""
    lines = mlir.read_text("utf-8").split("\n")
    function = range(lines.index("  }") if "  }" in lines else 0)
    starts = [n for n in function if re.match(r"    (%\S+ = )?(torch\.operator|call) ", lines[n])]
    # The initializers come before them.
    for start, node in zip(reversed(starts), reversed(_load(model).graph.node), strict=False):
        lines[start] += NODE_COMMENT + re.sub(r"[^\w/.:-]", "_", str(node.name or node.output[0]))
    mlir.write_text("\n".join(lines), "utf-8")
