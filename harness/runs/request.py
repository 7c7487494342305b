"""The options of a run, from the command line, pytest or pyproject.toml."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from harness.core.cell import REQUIREMENTS, Settings
from harness.core.errors import UsageError, suggestion
from harness.core.export_options import EXPORT_OPTIONS, TURBINE
from harness.frontend.builder import installed_version
from harness.importers.config import read_config
from harness.system.files import project_root, read_toml


@dataclass(frozen=True)
class Request:
    selectors: tuple[str, ...] = ()
    suites: tuple[str, ...] = ()
    sets: tuple[str, ...] = ()
    backends: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    flagfiles: tuple[str, ...] = ()
    presets: tuple[str, ...] = ()
    each_flag: bool = False
    runtime_flags: tuple[str, ...] = ()
    updates: tuple[str, ...] = ()
    weights: tuple[str, ...] = ()
    decompositions: tuple[str, ...] = ()
    backward: bool = False
    devices: tuple[str, ...] = ()
    launcher: str | None = None
    launcher_emulates: bool = False
    seeds: tuple[str, ...] = ()
    iree: str | None = None
    jobs: int | None = None
    timeout: float = Settings.timeout
    budget: float | None = None
    compile_only: bool = False
    require: str | None = None
    no_cache: bool = False
    baseline: str | None = None
    out: str | None = None
    resume: bool = False
    shard: str | None = None
    scheduler: str | None = None

    inputs: tuple[str, ...] = ()
    expected: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    against: str | None = None
    configs: tuple[str, ...] = ()

    asks_for_variants: bool = False  # given as an option, not taken from the project's settings
    asks_for_export: bool = False  # likewise, any of the export options
    root: Path = field(default_factory=Path.cwd)  # of the user's project
    own_presets: Mapping[str, Any] = field(default_factory=dict)
    default_out: str | None = None  # `out` from pyproject.toml; later runs get -2, -3, ...

    @property
    def named_backends(self) -> list[str]:
        return [name.strip() for text in self.backends for name in text.split(",")]

    @property
    def export_choices(self) -> dict[str, list[str]]:
        """The values of each export option that was given."""
        given = {
            name: ",".join(getattr(self, name)).split(",")
            for name in EXPORT_OPTIONS
            if getattr(self, name)
        }
        return {name: [*dict.fromkeys(map(str.strip, values))] for name, values in given.items()}


# The keys of [tool.numerics], and the fields that they fill.
_LISTS = {"backend": "backends", "variant": "variants", "flag": "flags", "flagfile": "flagfiles"}
_LISTS |= {"preset": "presets", "runtime-flag": "runtime_flags", "device": "devices"}
_LISTS |= {name.removesuffix("s"): name for name in EXPORT_OPTIONS}
_TEXTS = {"iree": "iree", "baseline": "baseline", "require": "require", "out": "default_out"}
_TEXTS |= {"launcher": "launcher"}
_SWITCHES = {"launcher-emulates": "launcher_emulates"}
_NUMBERS = ("timeout", "budget", "jobs")


def make_request(options: Mapping[str, Any], start: Path) -> Request:
    """Returns a validated request. Each option that is given overrides the project's setting."""
    root = project_root(start) or start
    names = {f.name for f in fields(Request)}
    given: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in options.items()
        if name in names and value is not None and value is not False and value != []
    }
    request = replace(Request(root=root, **_project_settings(root)), **given)
    devices = [uri for name in request.configs for uri in read_config(Path(name)).devices]
    request = replace(
        request,
        devices=request.devices or tuple(devices),
        asks_for_variants="variants" in given,
        asks_for_export=any(name in given for name in EXPORT_OPTIONS),
    )
    if request.require not in (None, *REQUIREMENTS):
        raise UsageError(f"require must be executed or hardware, not '{request.require}'.")
    _check_export_choices(request)
    if request.require and request.compile_only:
        raise UsageError("--require can never be met with --compile-only. Drop one of them.")
    if request.launcher_emulates and not request.launcher:
        raise UsageError("--launcher-emulates needs --launcher, with the emulator's command.")
    if not request.timeout > 0:
        raise UsageError("--timeout must be a positive number of seconds.")
    if request.budget is not None and not request.budget >= 0:
        raise UsageError("--budget must be a number of GFLOP, or inf.")
    if request.jobs is not None and (request.jobs < 1 or request.jobs % 1):
        raise UsageError("--jobs must be a whole number, 1 or more.")
    return request


def _check_export_choices(request: Request) -> None:
    for name, values in request.export_choices.items():
        known = EXPORT_OPTIONS[name][0]
        for value in (value for value in values if value not in known):
            near = suggestion(value, known)
            raise UsageError(f"--{name} must be {' or '.join(known)}, not '{value}'.{near}")
        if TURBINE in values and not installed_version("iree-turbine"):
            raise UsageError(
                f"--{name} {TURBINE} needs the extra `turbine`. "
                "Run pip install 'numerics-harness[turbine]'."
            )


def _project_settings(root: Path) -> dict[str, Any]:
    path = root / "pyproject.toml"
    tool = read_toml(path, "project file").get("tool", {}) if path.is_file() else {}
    table = tool.get("numerics", {}) if isinstance(tool, dict) else {}
    if not isinstance(table, dict):
        raise UsageError(f"{path}: [tool.numerics] must be a table.")
    settings: dict[str, Any] = {}
    for written, value in table.items():
        key = written.lower().replace("_", "-")
        where = f"{path}: `{written}` in [tool.numerics]"
        if key == "presets" and isinstance(value, dict):
            settings["own_presets"] = value
        elif key.removesuffix("s") in _LISTS:
            values = [value] if isinstance(value, str) else value
            if not isinstance(values, list) or not all(isinstance(v, str) for v in values):
                raise UsageError(f"{where} must be a string or a list of strings.")
            if key.startswith("flagfile"):
                values = [str(root / name) for name in values]
            settings[_LISTS[key.removesuffix("s")]] = tuple(values)
        elif key in _TEXTS:
            if not isinstance(value, str):
                raise UsageError(f"{where} must be a string, in quotes.")
            is_path = key in ("baseline", "out") or (key == "iree" and (root / value).is_dir())
            settings[_TEXTS[key]] = str(root / value) if is_path else value
        elif key in _SWITCHES:
            if not isinstance(value, bool):
                raise UsageError(f"{where} must be true or false.")
            settings[_SWITCHES[key]] = value
        elif key in _NUMBERS:
            if isinstance(value, bool) or not isinstance(value, int | float):
                raise UsageError(f"{where} must be a number.")
            settings[key] = value
        else:
            lists = (name if name in EXPORT_OPTIONS else key for key, name in _LISTS.items())
            known = [*lists, *_TEXTS, *_SWITCHES, *_NUMBERS, "presets"]
            raise UsageError(
                f"{where} is no setting.{suggestion(key, known)} The settings: {', '.join(known)}."
            )
    return settings
