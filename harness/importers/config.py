"""A config file of iree-test-suites: a target, its flags, and what to skip or expect to fail."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from harness.core.cell import Listing
from harness.core.errors import UsageError, suggestion
from harness.importers.json_files import read_json
from harness.importers.onnx_ops import TOLERANCE_FLAG
from harness.iree.flags import chooses_target
from harness.iree.spellings import flag_name


class _File(msgspec.Struct):
    iree_compile_flags: list[str]
    iree_run_module_flags: list[str] = []
    skip_compile_tests: list[str] = []
    skip_run_tests: list[str] = []
    expected_compile_failures: list[str] = []
    expected_run_failures: list[str] = []


@dataclass(frozen=True)
class Config:
    path: Path
    backend: str
    flags: tuple[str, ...]
    runtime_flags: tuple[str, ...]
    tolerance_flags: tuple[str, ...]
    devices: tuple[str, ...]
    listed: dict[Listing, frozenset[tuple[str, ...]]]

    def listings_of(self, directory: Path) -> tuple[Listing, ...]:
        """Returns the config's lists that name this case, matching by path suffix."""
        ends = {directory.parts[start:] for start in range(len(directory.parts))}
        return tuple(listing for listing, names in self.listed.items() if ends & names)


def read_config(path: Path) -> Config:
    for key in read_json(path, "config", dict[str, object]).keys() - _File.__struct_fields__:
        if near := suggestion(key, _File.__struct_fields__, 0.85):
            raise UsageError(f"the config {path} has the unknown key `{key}`.{near}")
    file = read_json(path, "config", _File)
    compiler = [flag.strip() for flag in file.iree_compile_flags]
    runtime = [flag.strip() for flag in file.iree_run_module_flags]
    targets = [flag for flag in compiler if chooses_target(flag_name(flag))]
    tolerances = [flag for flag in runtime if TOLERANCE_FLAG.fullmatch(flag)]
    devices = [flag for flag in runtime if flag_name(flag) == "device"]
    uris = [flag.partition("=")[2] for flag in devices]
    return Config(
        path.resolve(),
        _backend(targets, path),
        tuple(flag for flag in compiler if flag not in targets),
        tuple(flag for flag in runtime if flag not in (*tolerances, *devices)),
        tuple(tolerances),
        # A GPU driver's bare name leaves the choice to the backend, which may only compile here.
        tuple(uri for uri in uris if ":" in uri or uri.startswith("local-")),
        {
            listing: frozenset(
                Path(name.strip().replace("\\", "/")).parts for name in getattr(file, listing)
            )
            for listing in Listing
        },
    )


def _backend(flags: list[str], path: Path) -> str:
    values = [(flag_name(flag), flag.partition("=")[2]) for flag in flags]
    names = [v for name, v in values if name.startswith("iree-hal-") and v != "local"]
    chips = [v for name, v in values if not name.startswith("iree-hal-")]
    if not names:
        raise UsageError(
            f"the config {path} names no backend. Add one to its iree_compile_flags, as in "
            "--iree-hal-target-backends=llvm-cpu."
        )
    return ":".join([names[-1], *chips[-1:]])
