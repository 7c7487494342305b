import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness.system import processes


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return holds


def test_a_time_limit_ends_the_whole_group():
    finished = processes.run(["sh", "-c", "sleep 600 & echo $!; wait"], timeout=1)
    assert finished.timed_out
    assert eventually(lambda: not is_running(int(finished.output)))


def test_a_flood_keeps_both_ends():
    flood = "print('first'); print('x' * 20_000_000); print('last')"
    output = processes.run([sys.executable, "-c", flood], timeout=120).output
    assert output.startswith("first\n")
    assert output.endswith("last\n")
    assert len(output) < 5_000_000


def test_children_end_when_the_harness_is_killed(tmp_path):
    record = tmp_path / "pid"
    child = ["sh", "-c", f"echo $$ > {record}.new; sleep 1; mv {record}.new {record}; sleep 600"]
    code = f"from harness.system import processes; processes.run({child}, timeout=600)"
    with subprocess.Popen([sys.executable, "-c", code]) as parent:
        assert eventually(record.exists)
        parent.kill()
    assert eventually(lambda: not is_running(int(record.read_text())))


def test_a_child_ends_though_the_harness_dies_before_it_learns_the_childs_id(tmp_path):
    record = tmp_path / "pid"
    child = ["sh", "-c", f"echo $$ > {record}; kill -KILL $PPID; sleep 600"]
    code = f"""
import subprocess, time
from harness.system import processes

processes.run(["true"], timeout=600)
start = subprocess.Popen
subprocess.Popen = lambda *args, **options: (start(*args, **options), time.sleep(600))
processes.run({child}, timeout=600)
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -9
    assert eventually(lambda: not is_running(int(record.read_text())))


@pytest.mark.parametrize("escape", ["env -i timeout 600", "setsid"])
def test_a_time_limit_ends_what_has_left_the_group(escape):
    finished = processes.run(["sh", "-c", f"{escape} sh -c 'echo $$; sleep 600'; :"], timeout=1)
    assert finished.timed_out
    assert eventually(lambda: not is_running(int(finished.output)))


def test_a_child_that_ended_in_time_is_not_late_for_what_it_left():
    finished = processes.run(["sh", "-c", "sleep 600 & echo $!"], timeout=2)
    assert (finished.returncode, finished.timed_out) == (0, False)
    assert eventually(lambda: not is_running(int(finished.output)))


def test_time_does_not_count_while_the_harness_is_suspended():
    child = ["sh", "-c", "sleep 0.2; kill -STOP $PPID; sleep 4; kill -CONT $PPID; sleep 0.3"]
    code = f"from harness.system import processes; print(processes.run({child}, timeout=4))"
    assert "timed_out=False" in subprocess.check_output([sys.executable, "-c", code], text=True)
