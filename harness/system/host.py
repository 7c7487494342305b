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
# Keyword arguments that give a child a process group of its own, to be ended as one.
OWN_GROUP: dict[str, Any] = (
    {"creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)}
    if WINDOWS
    else {"start_new_session": True}
)


def kill_group(pid: int) -> None:
    """And the other groups of its session, such as the one that `timeout` makes."""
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
    """What killed a process, or None if it exited by itself."""
    if WINDOWS:
        return f"exception {returncode:#x}" if returncode >= 0xC0000000 else None
    # A shell script around a tool reports a signal as 128 plus its number.
    number = -returncode if returncode < 0 else returncode - 128
    return signal.Signals(number).name if 0 < number < 32 else None


def call_in_throwaway_process(work: Callable[[], None]) -> int:
    """Keeps what `work` does to the interpreter from later work. Returns its exit status.

    Without fork, this process is the throwaway: it does the work and exits.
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


def offer_to_oom_killer(pid: int) -> None:
    """When memory runs out, this process goes before the harness and before other people's."""
    if LINUX:
        with contextlib.suppress(OSError):
            Path(f"/proc/{pid}/oom_score_adj").write_text("1000")


def oom_kills() -> int:
    """How many processes the system has killed for want of memory, in containers too."""
    with contextlib.suppress(OSError, KeyError):
        lines = Path("/proc/vmstat").read_text().splitlines()
        return int(dict(line.split() for line in lines)["oom_kill"])
    return 0


def machine_wide_directory() -> Path:
    """The same for all users, which TMPDIR often is not."""
    return Path(os.environ.get("PROGRAMDATA", "C:/ProgramData") if WINDOWS else "/tmp")


def plain_temporary_directory() -> dict[str, str]:
    """Variables for a tool that hands its temporary files to a shell without quoting them."""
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
    """Changes whenever code compiled for the host could."""
    keys = ("cpu family", "model", "CPU part", "flags", "Features")
    return " ".join([cpu_name(), *(_cpu_info().get(key, "") for key in keys)])


def linked_libraries(binary: Path) -> list[Path]:
    """The shared libraries that it would load now."""
    if not LINUX or not shutil.which("ldd"):
        return []
    listing = subprocess.run(["ldd", binary], capture_output=True, check=False).stdout
    return [Path(name) for name in re.findall(r"=> (/.*) \(0x", os.fsdecode(listing))]


def quote(words: Sequence[str]) -> str:
    """A command as this system's shell reads it."""
    return subprocess.list2cmdline(words) if WINDOWS else shlex.join(words)


def run_in_shell(command: str) -> int:
    """A command that the user typed, on the user's terminal."""
    return subprocess.call(command, shell=True)
