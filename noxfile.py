"""The project's tasks. `python3 noxfile.py SESSION` sets up .venv first, and needs only Python."""

if __name__ == "__main__":
    import runpy
    from pathlib import Path

    runpy.run_path(str(Path(__file__).parent / ".ci" / "bootstrap.py"), run_name="__main__")

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import nox

# Torch takes a minute to install, so the sessions share the environment that nox runs in.
nox.options.default_venv_backend = "none"
nox.options.sessions = ["check"]


@nox.session
def smoke(session):
    """Run the smoke suite and print its table. Further arguments go to `numerics run`."""
    session.run("numerics", "run", *session.posargs)


@nox.session
def check(session):
    """All that CI runs: lint and the tests."""
    with ThreadPoolExecutor() as pool:  # mypy would leave the other cores idle
        linting = pool.submit(lint, session)
        tests(session)
        linting.result()


@nox.session
def lint(session):
    """ruff, strict mypy, and the rules on imports."""
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")


@nox.session
def tests(session):
    """The tests alone. Further arguments go to pytest."""
    if sys.platform == "linux":
        session.run("bash", ".ci/browser.sh")
    # Many children import the harness, and some machines forbid them to keep bytecode.
    session.run("python", "-m", "compileall", "-q", "harness")
    # One more than the cores, since some tests mostly wait.
    workers = f"--numprocesses={min(os.cpu_count() or 1, 7) + 1}"
    by_file = "--dist=loadfile", "--no-loadscope-reorder"
    session.run("pytest", "-q", workers, *by_file, *session.posargs)


@nox.session
def prove(session):
    """Score the verdict on faults injected into real outputs, and on sound cells."""
    session.run("python", "-m", "benchmarks.proof", *session.posargs)


@nox.session
def benchmark(session):
    """Measure the harness beside IREE's tools alone and beside a serial script."""
    session.run("python", "-m", "benchmarks.speed", *session.posargs)


@nox.session
def faults(session):
    """Check that each known fault is small, distinct, dated, and shown by its reproducer."""
    session.run("python", "-m", "benchmarks.known_faults", *session.posargs)


@nox.session
def models(session):
    """Run whole models on llvm-cpu. Their weights are fetched on first use."""
    cells = "--suite=models", "--backend=llvm-cpu", "--timeout=900"
    session.run("numerics", "run", *cells, *session.posargs)


@nox.session
def emulator(session):
    """Execute the catalogue on the emulator at reduced size, and measure its checks and speed."""
    session.run("python", "-m", "benchmarks.emulator.catalogue", *session.posargs)
    session.run("python", "-m", "benchmarks.emulator.mutations")
    session.run("python", "-m", "benchmarks.emulator.speed")


@nox.session
def history(session):
    """Back-fill IREE 3.7.1 to 3.14.0 into reports/history, and check the story that it shows."""
    session.run("python", "-m", "benchmarks.history.backfill", *session.posargs)
