"""Everything that differs between operating systems. Only Linux is tested."""

import contextlib
import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

WINDOWS = sys.platform == "win32"
LINUX = sys.platform == "linux"
EXECUTABLE_SUFFIX = ".exe" if WINDOWS else ""
VULKAN_LOADER = {"win32": "vulkan-1.dll", "darwin": "libvulkan.1.dylib"}.get(
    sys.platform, "libvulkan.so.1"
)
NO_SUCH_COMMAND = (9009,) if WINDOWS else (126, 127)
LIBRARY_PATH = "LD_LIBRARY_PATH"
# Popen arguments that give a child its own process group, so that it can be killed as a unit.
NEW_PROCESS_GROUP: dict[str, Any] = (
    {"creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)}
    if WINDOWS
    else {"start_new_session": True}
)


def kill_group(pid: int) -> None:
    """Kills a process group and the other groups in its session, such as `timeout`'s."""
    if WINDOWS:
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
        return
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    for other in map(int, filter(str.isdigit, os.listdir("/proc") if LINUX else ())):  # noqa: PTH208
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if os.getsid(other) == pid:
                os.killpg(os.getpgid(other), signal.SIGKILL)


def fatal_signal(returncode: int) -> str | None:
    """Returns the name of the signal that killed a process, or None if it exited normally."""
    if WINDOWS:
        return f"exception {returncode:#x}" if returncode >= 0xC0000000 else None
    # A shell script around a tool reports a signal as 128 plus its number.
    number = -returncode if returncode < 0 else returncode - 128
    return signal.Signals(number).name if 0 < number < 32 else None


def call_in_fork(work: Callable[[], None]) -> int:
    """Runs `work` in a fork, to isolate its side effects, and returns its exit status.

    Where fork is not used (outside Linux), this process runs `work` itself and exits.
    """
    pid = os.fork() if LINUX else 0
    if pid:
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    status = 1
    try:
        work()
        status = 0
    finally:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):  # the work may have closed or replaced it
                stream.flush()
        os._exit(status)


def raise_oom_score(pid: int) -> None:
    """Makes the OOM killer pick this process before the harness or other users' processes."""
    if LINUX:
        with contextlib.suppress(OSError):
            Path(f"/proc/{pid}/oom_score_adj").write_text("1000")


def oom_kills() -> int:
    """Returns the system's count of OOM kills, including those in containers."""
    with contextlib.suppress(OSError, KeyError):
        lines = Path("/proc/vmstat").read_text().splitlines()
        return int(dict(line.split() for line in lines)["oom_kill"])
    return 0


def machine_wide_directory() -> Path:
    """Returns a temporary directory shared by all users, which TMPDIR often is not."""
    return Path(os.environ.get("PROGRAMDATA", "C:/ProgramData") if WINDOWS else "/tmp")


def shell_safe_tmpdir_env() -> dict[str, str]:
    """Returns a TMPDIR setting that is safe for tools that pass paths to a shell unquoted."""
    usual = tempfile.gettempdir()
    is_plain = WINDOWS or shlex.quote(usual) == usual
    return {"TMPDIR": usual if is_plain else str(machine_wide_directory())}


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if LINUX else os.cpu_count() or 1


@cache
def _cpu_info() -> dict[str, str]:
    if not LINUX:
        return {}
    first_cpu = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    pairs = (line.partition(":") for line in first_cpu.splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def cpu_name() -> str:
    return _cpu_info().get("model name") or platform.processor() or platform.machine()


def cpu_identity() -> str:
    """Returns the CPU's model and features, for the cache key of code compiled for the host."""
    keys = ("cpu family", "model", "CPU part", "flags", "Features")
    return " ".join([cpu_name(), *(_cpu_info().get(key, "") for key in keys)])


def linked_libraries(binary: Path) -> list[Path]:
    """Returns the shared libraries that `binary` would load, according to ldd."""
    if not LINUX or not shutil.which("ldd"):
        return []
    listing = subprocess.run(["ldd", binary], capture_output=True, check=False).stdout
    return [Path(name) for name in re.findall(r"=> (/.*) \(0x", os.fsdecode(listing))]


def quote(words: Sequence[str]) -> str:
    """Quotes a command for this system's shell."""
    return subprocess.list2cmdline(words) if WINDOWS else shlex.join(words)


def run_in_shell(command: str) -> int:
    """Runs a user-supplied shell command on the user's terminal, and returns its exit status."""
    return subprocess.call(command, shell=True)
