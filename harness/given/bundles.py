"""Makes bundles of given cases, through the cache and without torch."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from hashlib import sha256
from pathlib import Path

from harness.given import fitting, paired, stand_in, torch_ops
from harness.given.cases import describe
from harness.given.description import Description, Tolerance
from harness.given.parameters import copy_archives, spell_archive
from harness.given.signature import Module, Signature, read_module
from harness.given.tensor_files import Tensor, read_tensors, unreadable
from harness.given.tensor_spec import TensorSpec
from harness.iree.compiler import LONE_EXECUTABLE
from harness.iree.toolchain import find_toolchain
from harness.programs.builder import Builder, installed_version
from harness.system.cache import Cache, key_of
from harness.system.files import file_hash, file_stamp, relative_to_here
from harness.values.bundle import Bundle, Facts, TensorType
from harness.values.cell import Case
from harness.values.errors import UsageError
from harness.values.expected import Array, Bound, Expected, is_floating, short_type_name


class GivenBuilder:
    """Raises UsageError for whatever is wrong with a case's files."""

    def __init__(self, cache: Cache, builder: Builder) -> None:
        self._cache, self._builder = cache, builder
        self._hashes: dict[tuple[Path, str], str] = {}

    def fingerprint(self, case: Case) -> str:
        """Of the content of every file of the case. One that cannot be read counts as that."""
        try:
            files = describe(case).files
            return key_of([self._hash(file) for file in (Path(case.file), *files)])
        except UsageError as error:
            return key_of(str(error))

    def bundle(self, case: Case, seed: int) -> Bundle:
        assert case.given
        description, release = describe(case), case.given.toolchain
        key = key_of(
            repr(description),
            [self._hash(file) for file in description.files],
            None if description.inputs or description.formulas else seed,
            find_toolchain(release).fingerprint,
            _code_identity(),
        )
        write = partial(self._write, description, release, seed)
        return Bundle.open(self._cache.entry("bundles", key, write))

    def paired(self, case: Case, reference: Bundle, release: str | None) -> Bundle:
        program, archives = paired.files_of(case)
        key = key_of(
            repr(case.shipped),
            [self._hash(file) for file in (program, *(path for _, path in archives))],
            repr(reference),
            find_toolchain(release).fingerprint,
            _code_identity(),
        )
        write = partial(paired.write, case, reference, release, self._cache)
        return Bundle.open(self._cache.entry("bundles", key, write))

    def with_reference(self, bundle: Bundle, outputs: Sequence[Array], whose: str) -> Bundle:
        """The same program and inputs, to be judged against what another backend gave."""
        contents = [(o.shape, o.dtype.name, sha256(o.tobytes()).hexdigest()) for o in outputs]

        def write(directory: Path) -> None:
            for _, name in bundle.parameters:
                shutil.copyfile(bundle.directory / name, directory / name)
            Bundle.write(
                directory,
                bundle.program.read_text("utf-8"),
                [tensor.load(bundle.input_path(n)) for n, tensor in enumerate(bundle.inputs)],
                _expectations(outputs),
                bundle.facts,
                None,
                entry=bundle.entry,
                parameters=bundle.parameters,
                has_yardstick=False,
                reference=f"{whose}; {stand_in.rule_for(o.dtype for o in outputs)}",
            )

        key = key_of(bundle.directory.name, contents, whose)
        return Bundle.open(self._cache.entry("bundles", key, write))

    def _hash(self, path: Path) -> str:
        try:
            if (version := (path, file_stamp(path))) not in self._hashes:
                if not path.is_file():
                    raise UsageError(f"{relative_to_here(path)} is not a file. Name one.")
                self._hashes[version] = file_hash(path)
        except OSError as error:
            raise unreadable(path, error) from None
        return self._hashes[version]

    def _read(self, specs: Sequence[TensorSpec]) -> list[Tensor]:
        return [tensor for spec in specs for tensor in read_tensors(spec, self._builder)]

    def _write(self, d: Description, release: str | None, seed: int, directory: Path) -> None:
        mlir, module = read_module(d.program, release, self._cache)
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
                flags=(LONE_EXECUTABLE,) * module.is_lone_executable,
            )
            return
        signature = module.entry(d.function, d.program)
        if d.inputs or d.formulas or d.expected:  # expected values are those of certain inputs
            tensors = self._read(d.inputs) + torch_ops.drawn(d.formulas, d.formula_seed)
            inputs = fitting.fitted_inputs(tensors, signature)
        else:
            inputs = fitting.generated(signature, seed)
        wanted = fitting.fitted_results(self._read(d.expected), signature) if d.expected else []
        types = [TensorType(a.shape, a.dtype.name) for a in wanted] or _result_types(signature)
        facts = Facts(
            largest_tensor_bytes=max((array.nbytes for array in (*inputs, *wanted)), default=0),
            fused=True,  # as far as anyone knows
            given_inf=True,
            given_nan=bool(wanted and d.tolerance and d.tolerance.equal_nan),
        )
        Bundle.write(
            directory,
            mlir,
            inputs,
            _expectations(wanted, has_bound=d.tolerance is not None),
            facts,
            _bound(d.tolerance, wanted) if d.tolerance else None,
            output_types=types,
            entry=signature.name,
            parameters=copy_archives(d.parameters, directory, find_toolchain(release)),
            has_yardstick=False,
            reference=_reference(d, wanted),
            why_no_reference=None if wanted else d.why_no_expected,
        )


def _why_only_compiled(d: Description, module: Module) -> str | None:
    """Whoever gives tensors wants them used, so then an obstacle is a wrong request."""
    has_tensors = d.inputs or d.formulas or d.expected or d.parameters
    if d.why_not_execute:
        return d.why_not_execute
    if module.is_lone_executable and not d.function:
        reason: str | None = "a lone hal.executable has its own target, and no function to call"
    else:
        signature = module.entry(d.function, d.program)
        reason = _obstacle(signature, module, {scope for scope, _ in d.parameters})
        if not (d.inputs or d.formulas or d.expected):
            reason = reason or fitting.why_not_generated(signature)
    if reason and has_tensors:
        raise UsageError(f"{relative_to_here(d.program)} cannot be executed: {reason}.")
    return reason


def _obstacle(signature: Signature, module: Module, scopes: set[str]) -> str | None:
    for role, slots in (("argument", signature.arguments), ("result", signature.results)):
        for index, slot in enumerate(slots):
            if not slot.can_be_a_file:
                return f"{role} {index} is {slot}, and only tensors of plain types are supported"
    if missing := [scope for scope in module.scopes if scope not in scopes]:
        return f"it reads parameters; add --parameters {spell_archive(missing[0], 'FILE.irpa')}"
    return None


def _result_types(signature: Signature) -> list[TensorType]:
    """What a result leaves open, its .npy file will state."""
    return [TensorType(fitting.shape_of(s), s.dtype or "float32") for s in signature.results]


def _expectations(wanted: Sequence[Array], *, has_bound: bool = False) -> list[Expected]:
    names = [f"output {n}" for n in range(len(wanted))] if len(wanted) > 1 else ["output"]
    found = [stand_in.expectation(name, a, a.dtype) for name, a in zip(names, wanted, strict=False)]
    return [replace(expected, spread=None) for expected in found] if has_bound else found


def _bound(tolerance: Tolerance, wanted: Sequence[Array]) -> Bound | None:
    """A cell has one bound, so outputs of several floating types all get the tightest."""
    floating = [short_type_name(a.dtype.name) for a in wanted if is_floating(a.dtype)]
    atol = min((tolerance.atol[name] for name in floating), default=math.inf)
    return Bound(atol, tolerance.rtol, tolerance.reason) if floating else None


def _reference(d: Description, wanted: Sequence[Array]) -> str:
    if not wanted:
        return "nothing"
    if d.tolerance:
        return "the suite's expected values; floats within its tolerance, and integers equal"
    names = ", ".join(spec.spelled(lambda path: path.name)[:60] for spec in d.expected[:4])
    more = ", ..." * (len(d.expected) > 4)
    return f"the expected values {names}{more}; {stand_in.rule_for(a.dtype for a in wanted)}"


@cache
def _code_identity() -> str:
    package = Path(__file__).parents[1]
    code = sorted([*package.glob("given/*.py"), *package.glob("values/*.py")])
    return key_of([file_hash(file) for file in code], installed_version("numpy"))
