"""Builds the emulator's shared library, and the shell script that runs the decoder."""

import contextlib
import hashlib
import shlex
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

_ROOT = Path(__file__).parent
_LIBRARY = "libamdhip64.so"
DECODER_MODULE = "harness.emulator.decoder"
# Older versions print the halves of RDNA's registers as other registers.
OLDEST_LLVM = 22
# Without the feature, it prints gfx12's halves of registers as other registers.
DISASSEMBLE = ("--disassemble", "--disassemble-zeroes", "--mattr=+real-true16")
# Integers wrap and FMA contraction is off, so instructions compute exactly as written.
FLAGS = (
    *("-std=gnu11", "-D_GNU_SOURCE", "-fPIC", "-shared", "-pthread", "-fvisibility=hidden"),
    *("-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off"),
    *("-O2", "-ftree-vectorize", "-fno-math-errno", "-fno-trapping-math"),
)

# Runs a command, and returns its exit status and output.
Run = Callable[[Sequence[str]], tuple[int, str]]


class BuildError(Exception):
    """The build failed. The message is one line of the C compiler's output."""


@dataclass(frozen=True)
class Emulator:
    library: Path
    decoder: Path

    def environment(self, chip: str) -> dict[str, str]:
        """Returns the environment that makes IREE's HIP driver load the emulator as `chip`."""
        return {
            "IREE_HIP_DYLIB_PATH": f"file:{self.library}",
            "NUMERICS_EMULATOR_CHIP": chip,
            "NUMERICS_EMULATOR_CHECKS": "1",  # whatever the user's own environment says
            "NUMERICS_EMULATOR_DECODER": str(self.decoder),
        }


def sources() -> list[Path]:
    return sorted(_ROOT.glob("*/*.[ch]"))


def compile_command(compiler: Sequence[str], library: Path) -> list[str]:
    files = [str(file) for file in sources() if file.suffix == ".c"]
    return [*compiler, *FLAGS, *files, "-o", str(library), "-lm"]


def build(
    directory: Path, compiler: Sequence[str], disassembler: str, decode: Sequence[str], run: Run
) -> Emulator:
    """Builds the emulator, or reuses an earlier build. `decode` runs DECODER_MODULE."""
    compiler, macros = _with_native_arch(compiler, run)
    key = _key(macros, *FLAGS, *(file.read_text("utf-8") for file in sources()))
    library = directory / key / _LIBRARY
    _create(library, lambda path: _checked(run, compile_command(compiler, path)))

    # The code object arrives as a file on standard input, which both programs open anew.
    # Compiling the decoder would take longer than most kernels, so its bytecode is always kept.
    script = (
        "exec 3<&0\n"
        "unset PYTHONDONTWRITEBYTECODE\n"
        f"export PYTHONPYCACHEPREFIX={shlex.quote(str(directory / 'bytecode'))}\n"
        f"{shlex.quote(disassembler)} {shlex.join(DISASSEMBLE)} /dev/fd/3 |\n"
        f"  {shlex.join([*decode, str(library)])} /dev/fd/3\n"
    )
    decoder = library.with_name(f"decode-{_key(script)}.sh")
    _create(decoder, lambda path: path.write_text(script, "utf-8"))
    return Emulator(library, decoder)


def _with_native_arch(compiler: Sequence[str], run: Run) -> tuple[Sequence[str], str]:
    """Adds -march=native if it works. Also returns the predefined macros, for the cache key."""
    list_macros = ["-E", "-dM", "-x", "c", "/dev/null"]
    for options in (["-march=native", "-mprefer-vector-width=512"], ["-march=native"]):
        status, macros = run([*compiler, *options, *list_macros])
        if not status:
            return [*compiler, *options], macros
    return compiler, _checked(run, [*compiler, *list_macros])


def _checked(run: Run, command: Sequence[str]) -> str:
    status, output = run(command)
    if status:
        lines = output.strip().splitlines() or [f"exit status {status}"]
        raise BuildError(next((line for line in lines if "error" in line), lines[-1]))
    return output


def _key(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:16]


def _create(path: Path, write: Callable[[Path], object]) -> None:
    """Writes a file atomically, unless it already exists and matches its checksum."""
    seal = path.with_name(f"{path.name}.sha256")
    with contextlib.suppress(OSError):
        if seal.read_bytes() == _digest(path):
            return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        write(Path(scratch) / path.name)
        (Path(scratch) / path.name).replace(path)
    seal.write_bytes(_digest(path))


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()
