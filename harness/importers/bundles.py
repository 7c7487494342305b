"""Builds and caches the bundles of MLIR cases, without torch."""

import contextlib
import itertools
import math
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from hashlib import sha256
from pathlib import Path

from harness.core.bundle import Bundle, Facts, TensorType
from harness.core.cell import BuildTools
from harness.core.errors import CellError, UsageError
from harness.core.expected import Array, Bound, Expected
from harness.core.number_types import is_floating, mlir_name
from harness.core.reading import copy_of
from harness.core.status import Status
from harness.frontend.builder import installed_version
from harness.importers import fitting, onnx_models, stand_in, torch_ops
from harness.importers.description import Description, Tolerance
from harness.importers.parameters import copy_archives, spell_archive
from harness.importers.sequence import sequence_of
from harness.importers.signature import Module, Signature, read_module
from harness.importers.tensor_files import Tensor, read_tensors, unreadable
from harness.importers.tensor_spec import TensorSpec
from harness.iree.compiler import HAL_EXECUTABLE_MODE
from harness.iree.toolchain import find_toolchain
from harness.system.cache import key_of
from harness.system.files import code_hashes, content_hash, relative_to_cwd

_UNKNOWN_FACTS = Facts(fused=True, given_inf=True)  # the lenient case


def build(d: Description, release: str | None, seed: int, tools: BuildTools) -> Path:
    """Returns the bundle's directory, or raises UsageError. `release` parses the MLIR."""
    key = key_for(d.files, release, repr(d), None if d.inputs or d.formulas else seed)
    return tools.cached(key, partial(_write, d, release, seed, tools))


def key_for(files: Iterable[Path], release: str | None, *details: object) -> str:
    return key_of(hashes_of(files), find_toolchain(release).fingerprint, _code_identity(), details)


def hashes_of(files: Iterable[Path]) -> list[str]:
    hashes = []
    for path in files:
        try:
            if not stat.S_ISREG(path.stat().st_mode):
                raise UsageError(f"{relative_to_cwd(path)} is not a file. Name one.")
            hashes.append(content_hash(path))
        except OSError as error:
            raise unreadable(path, error) from None
    return hashes


@contextlib.contextmanager
def as_case_error() -> Iterator[None]:
    """Converts a UsageError to a case-error, so that a bad file fails only its own cells."""
    try:
        yield
    except UsageError as error:
        raise CellError(Status.CASE_ERROR, str(error).removesuffix(".")) from None


def with_reference(
    bundle: Bundle, outputs: Sequence[Array], whose: str, tools: BuildTools, peer: str | None = None
) -> Bundle:
    """Returns a copy of the bundle whose reference is `outputs`, with the default tolerance."""
    contents = [(o.shape, o.dtype.name, sha256(o.tobytes()).hexdigest()) for o in outputs]

    def write(directory: Path) -> None:
        inputs = [bundle.input(n) for n in range(len(bundle.inputs))]
        copy_of(
            bundle,
            directory,
            _expectations(outputs, bundle.output_names, inputs),
            replace(_UNKNOWN_FACTS, largest_tensor_bytes=bundle.facts.largest_tensor_bytes),
            has_yardstick=False,
            reference=f"{whose}; {stand_in.rule_for(o.dtype for o in outputs)}",
            peer=peer,
        )

    key = key_of(bundle.directory.name, contents, whose, peer)
    return Bundle.open(tools.cached(key, write))


def _read(specs: Sequence[TensorSpec], tools: BuildTools) -> list[Tensor]:
    return [tensor for spec in specs for tensor in read_tensors(spec, tools)]


def _write(
    d: Description, release: str | None, seed: int, tools: BuildTools, directory: Path
) -> None:
    is_model = onnx_models.is_model(d.program)
    program = onnx_models.imported(d.program, release, tools) if is_model else d.program
    mlir, module = read_module(program, release, tools.scratch)
    if reason := _why_only_compiled(d, module):
        Bundle.write(
            directory,
            mlir,
            [],
            [],
            Facts(),
            None,
            has_yardstick=False,
            why_no_reference=reason,
            why_not_execute=reason,
            flags=(HAL_EXECUTABLE_MODE,) * module.is_lone_executable,
        )
        return
    signature = whole = sequence_of(module, d.function, d.program)
    if d.inputs or d.formulas or d.expected:  # expected values need their own inputs
        tensors = _read(d.inputs, tools) + torch_ops.drawn(d.formulas, d.formula_seed)
        inputs = fitting.fitted_inputs(tensors, signature)
    else:
        inputs = fitting.generated(signature.arguments, seed, in_domain=d.in_domain)
    given = _read(d.expected, tools)
    signature = whole.judging(len(given)) if d.expected else whole
    wanted = fitting.fitted_results(given, signature) if d.expected else []
    types = list(
        itertools.starmap(fitting.type_of, itertools.zip_longest(signature.results, wanted))
    )
    for index, output in (pair for call in signature.calls for pair in call.updates):
        types[output] = TensorType.of(inputs[index])
    facts = replace(
        _UNKNOWN_FACTS,
        largest_tensor_bytes=max((array.nbytes for array in (*inputs, *wanted)), default=0),
        given_nan=bool(wanted and d.tolerance and d.tolerance.equal_nan),
    )
    Bundle.write(
        directory,
        mlir,
        inputs,
        _expectations(wanted, signature.output_names, inputs, has_bound=d.tolerance is not None),
        facts,
        _bound(d.tolerance, wanted) if d.tolerance else None,
        input_types=list(map(fitting.type_of, signature.arguments, inputs)),
        output_types=types,
        output_names=signature.output_names,
        entry=signature.calls[0].function,
        calls=signature.calls,
        module=module.name,
        parameters=copy_archives(d.parameters, directory, find_toolchain(release)),
        has_yardstick=False,
        reference=_reference(d, wanted)
        + "; updated arguments are not judged" * (signature != whole),
        why_no_reference=None if wanted else d.why_no_expected,
    )


def _why_only_compiled(d: Description, module: Module) -> str | None:
    """Returns why the module cannot execute, if so. Raises UsageError if tensors were given."""
    has_tensors = d.inputs or d.formulas or d.expected or d.parameters
    if d.why_not_execute:
        return d.why_not_execute
    if module.is_lone_executable and not d.function:
        reason: str | None = "a lone hal.executable has its own target, and no function to call"
    else:
        signature = sequence_of(module, d.function, d.program)
        reason = _obstacle(signature, module, {scope for scope, _ in d.parameters})
        if not (d.inputs or d.formulas or d.expected):
            reason = reason or fitting.why_not_generated(signature)
    if reason and has_tensors:
        raise UsageError(f"{relative_to_cwd(d.program)} cannot be executed: {reason}.")
    return reason


def _obstacle(signature: Signature, module: Module, scopes: set[str]) -> str | None:
    for role, slots in (("argument", signature.arguments), ("result", signature.results)):
        for index, slot in enumerate(slots):
            if not slot.can_be_a_file:
                return f"{role} {index} is {slot}, and only plain tensors and numbers are supported"
    if missing := [scope for scope in module.scopes if scope not in scopes]:
        return f"it reads parameters; add --parameters {spell_archive(missing[0], 'FILE.irpa')}"
    return None


def _expectations(
    wanted: Sequence[Array],
    names: Sequence[str],
    inputs: Sequence[Array],
    *,
    has_bound: bool = False,
) -> list[Expected]:
    found = [
        stand_in.expectation(name, a, a.dtype, inputs)
        for name, a in zip(names, wanted, strict=False)
    ]
    return [replace(expected, spread=None) for expected in found] if has_bound else found


def _bound(tolerance: Tolerance, wanted: Sequence[Array]) -> Bound | None:
    """Returns the cell's single bound: the tightest tolerance among its float output types."""
    floating = [mlir_name(a.dtype.name) for a in wanted if is_floating(a.dtype)]
    atol = min((tolerance.atol[name] for name in floating), default=math.inf)
    return Bound(atol, tolerance.rtol, tolerance.reason) if floating else None


def _reference(d: Description, wanted: Sequence[Array]) -> str:
    if not wanted:
        return "nothing"
    if d.tolerance:
        return "the suite's expected values; floats within its tolerance, and integers equal"
    return f"{d.expected_name}; {stand_in.rule_for(a.dtype for a in wanted)}"


@cache
def _code_identity() -> str:
    return key_of(code_hashes("importers", "core", "verdict"), installed_version("numpy"))
