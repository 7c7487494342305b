from hypothesis import given
from hypothesis import strategies as st

from harness.core.cell import Case, Cell
from harness.runs.costs import Cost
from harness.runs.scheduling import TaskQueue

GB = 1e9


def simulate(seconds, gigabytes, jobs, memory, building=0.01):
    """When each task started, what ran beside it, and when the last one ended."""
    cases = [Case(str(n), str(n), "file", str(n)) for n in range(len(seconds))]
    cells = [Cell(case, v, b) for case in cases for v in ("f16", "f32") for b in ("one", "two")]
    queue, running, now, started = TaskQueue(cells, jobs, memory * GB), [], 0, []
    while True:
        for task in iter(queue.start, None):
            running.append((now + (building if task.builds else task.cost.seconds), task))
            started.append([task for _, task in running])
        if not running:
            return cells, started, now
        now, task = running.pop(min(range(len(running)), key=lambda n: running[n][0]))
        queue.finish(task)
        if task.builds:
            number = int(task.cells[0].case.id)
            cost = Cost(seconds[number], gigabytes[number] * GB)
            queue.built(task, cost, [cost] * len(task.cells), building)


@given(
    st.lists(st.tuples(st.integers(1, 50), st.integers(0, 12)), min_size=1, max_size=30),
    st.integers(1, 6),
)
def test_every_cell_runs_once_within_the_jobs_and_the_memory(costs, jobs):
    cells, started, _ = simulate(*zip(*costs, strict=True), jobs, memory=10)
    evaluated = [tasks[-1].cells[0] for tasks in started if not tasks[-1].builds]
    assert (len(evaluated), set(evaluated)) == (len(cells), set(cells))
    for tasks in started:
        assert len(tasks) <= jobs
        assert len(tasks) == 1 or sum(task.cost.bytes for task in tasks) <= 10 * GB


def test_long_cells_that_are_listed_last_do_not_run_last():
    seconds = [1] * 40 + [10]
    _, _, end = simulate(seconds, [0] * 41, jobs=8, memory=100)
    assert end < 1.05 * 4 * sum(seconds) / 8


def test_results_do_not_wait_for_every_slow_build():
    _, started, _ = simulate([1] * 5, [0] * 5, jobs=1, memory=100, building=100)
    assert [tasks[-1].builds for tasks in started] == [True, False, False] * 10
