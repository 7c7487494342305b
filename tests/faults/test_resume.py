"""--resume keeps a result only while it would come out the same."""

import json
from pathlib import Path

from tests.cli.test_engine import CASE, EXECUTING
from tests.toolchains import build_tree, when

RESUME = ["--backend=cpu", "--variant=f16", "--out=o", "--resume"]
HELPED = """
    import helper
    @harness.case(atol=helper.ATOL, reason="to be tightened")
    def c():
        return torch.exp, (torch.full([helper.SIZE], 0.3),)
"""


def stored():
    return json.loads(Path("o/results.jsonl").read_text())


def test_a_result_whose_case_has_changed_is_not_kept(numerics, scripted):
    def resumed(helper):
        Path("helper.py").write_text(helper)
        numerics("run", numerics.write(HELPED), *RESUME)
        return stored()

    first = resumed("SIZE, ATOL = 2, 0.1")
    assert (first["status"], resumed("SIZE, ATOL = 2, 0.1")) == ("pass", first)
    assert resumed("SIZE, ATOL = 3, 0.1")["output_hash"] != first["output_hash"]
    assert resumed("SIZE, ATOL = 3, 1e-9")["status"] == "mismatch"


def test_a_rebuilt_runtime_makes_it_another_request(numerics):
    words = ["run", CASE, *RESUME, "--iree", build_tree(Path("build"))]
    assert numerics(*words).status == 0
    with Path("build/tools/iree-run-module").open("a") as runtime:
        runtime.write("# rebuilt\n")
    assert "other cells, case files or tools" in numerics(*words).err


def test_a_timeout_is_tried_again_under_another_limit_only(numerics):
    hang = numerics.directory / "hang"
    tree = build_tree(Path("build"), runtime=when(EXECUTING, f"[ -e {hang} ] && sleep 600"))
    words = ["run", CASE, *RESUME, "--iree", tree]
    assert numerics.run(CASE, "--iree", tree).status == 0
    hang.touch()
    numerics(*words, "--timeout=1")
    hang.unlink()
    numerics(*words, "--timeout=1")
    assert stored()["status"] == "timeout"
    assert numerics(*words).status == 0


def test_a_fault_of_the_machine_loses_no_result_and_leaves_no_report(numerics, scripted):
    file = numerics.write("""
        import os
        @harness.case
        def c():
            if os.path.exists("short"):
                raise MemoryError
            return torch.neg, (torch.ones(2),)
    """)
    assert numerics("run", file, *RESUME).status == 0
    first = stored()
    Path("short").touch()
    answer = numerics("run", file, *RESUME)
    assert (answer.status, "1 of 1 results are kept" in answer.err, stored()) == (1, True, first)
    assert sorted(path.name for path in Path("o").glob("*.*")) == ["results.jsonl", "run.json"]
