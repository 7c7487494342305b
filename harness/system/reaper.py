"""A watchdog process that kills the harness's children when the harness dies, even by SIGKILL.

It reads a line `MARK` before a child starts, `MARK PID` once it has, and `MARK ended`. At the end
of its input it kills the groups that are left.
"""

import contextlib
import sys
import time
from collections.abc import Container, Iterable

from harness.system.host import kill_group

# This variable tags each child with a unique mark. A PID is not enough: the harness may die before
# it learns the PID, and a child's descendants may leave its session.
MARK = "NUMERICS_CHILD"
# Search repeatedly, because a child between fork and exec does not show its variables yet.
_SEARCHES, _SECONDS_BETWEEN = 5, 0.1


def reap(lines: Iterable[str]) -> None:
    children: dict[str, str] = {}
    for line in lines:
        mark, _, pid = line.strip().partition(" ")
        children[mark] = pid
        if pid == "ended":
            del children[mark]
    for pid in filter(None, children.values()):
        kill_group(int(pid))
    for _search in range(_SEARCHES if children else 0):
        kill_marked(children)
        time.sleep(_SECONDS_BETWEEN)


def kill_marked(marks: Container[str | None]) -> None:
    import psutil  # seldom needed, and every command starts a reaper

    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get(MARK) in marks:
                process.kill()
                kill_group(process.pid)


if __name__ == "__main__":
    reap(sys.stdin)
