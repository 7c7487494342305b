"""Sets up .venv, a Vulkan driver and a disassembler, then runs a nox session. Only the stdlib."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
CONSTRAINTS = ROOT / ".ci" / "constraints.txt"


def say(text):
    print(f"set-up: {text}", file=sys.stderr, flush=True)


def succeeds(*command, **options):
    return subprocess.call([str(word) for word in command], cwd=ROOT, **options) == 0


def create_environment():
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    if succeeds(sys.executable, "-m", "venv", "--clear", VENV, **quiet):
        return
    # Debian's Python comes without the pip that venv would install.
    pip = [sys.executable, "-m", "pip", "--python", BIN / "python"]
    bare = succeeds(sys.executable, "-m", "venv", "--clear", "--without-pip", VENV, **quiet)
    if not (bare and succeeds(*pip, "install", "pip", **quiet)):
        sys.exit("set-up: Python cannot create an environment. Install python3-venv, and retry.")


def install():
    wanted = b"".join(path.read_bytes() for path in (ROOT / "pyproject.toml", CONSTRAINTS))
    digest = hashlib.sha256(wanted + os.fsencode(ROOT)).hexdigest()
    stamp = VENV / "installed"
    if stamp.is_file() and stamp.read_text() == digest:
        return
    if not stamp.is_file() or not succeeds(BIN / "python", "-c", ""):
        create_environment()
    say(f"installing PyTorch, IREE and the harness in {VENV}; the first time takes a minute or two")
    pip = [BIN / "python", "-m", "pip", "install", "--quiet", "--constraint", CONSTRAINTS]
    answer = subprocess.run(
        [
            *map(str, pip),
            "--no-compile",
            "--editable",
            ".[cluster,dev,hunt,lavapipe,models,onnx,stablehlo,turbine]",
        ],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if answer.returncode != 0:
        sys.exit(f"{answer.stdout}\nset-up: pip failed; its own words are above.")
    # pip would use one core. Some packages ship files that are not meant to compile.
    succeeds(BIN / "python", "-m", "compileall", "-qq", "-j0", VENV, stderr=subprocess.DEVNULL)
    stamp.write_text(digest)


def main():
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("set-up: this needs Python 3.11 or later.")
    install()
    # Without these, vulkan and rocm cells are only compiled, and the table says what to install.
    for option in ("--install-lavapipe", "--install-disassembler"):
        succeeds(BIN / "numerics", "doctor", option)
    session, *arguments = sys.argv[1:] or ["check"]
    path = os.pathsep.join([str(BIN), os.environ.get("PATH", "")])
    choice = [session] if session.startswith("-") else ["--session", session]
    command = [str(BIN / "nox"), *choice, "--", *arguments]
    sys.exit(subprocess.call(command, cwd=ROOT, env={**os.environ, "PATH": path}))


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
