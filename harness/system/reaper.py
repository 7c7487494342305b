"""Ends the harness's children when the harness dies, even by SIGKILL.

It reads `+PID` and `-PID` lines, and at the end of its input kills the groups still listed.
"""

import sys

from harness.system.host import kill_group

if __name__ == "__main__":
    living: set[int] = set()
    for line in sys.stdin:
        (living.add if line[0] == "+" else living.discard)(int(line[1:]))
    for pid in living:
        kill_group(pid)
