import json
import shutil
from pathlib import Path

import pytest

from tests.cluster.comparing import findings

CASES = """
    @harness.case
    def fine(n=2):
        return torch.neg, (torch.ones(n),)
    @harness.case
    def raises():
        raise ValueError("no such luck")
    @harness.case
    def random():
        return torch.rand_like, (torch.ones(2),)
"""
CELLS = ["my_cases.py", "--set=n=2,3", "--backend=llvm-cpu,rocm:gfx90a", "--variant=f16"]
FEW = ["smoke_slot_write", "smoke_linear", "--backend=llvm-cpu", "--variant=f16"]


def record(directory):
    return json.loads(Path(directory, "run.json").read_text())


def test_three_merged_shards_are_the_run_itself(numerics, scripted):
    numerics.write(CASES)
    whole = numerics("run", *CELLS, "--out=whole")
    shards = [numerics("run", *CELLS, f"--shard={i}/3", f"--out=s{i}") for i in (1, 2, 3)]
    assert [shard.status for shard in shards] == [0, 0, 1]
    assert [len(findings(Path(f"s{i}"))) for i in (1, 2, 3)] == [4, 2, 2]
    merged = numerics("merge", "s3", "s1", "s2", "--out=merged")
    assert findings(Path("merged")) == findings(Path("whole"))
    assert (merged.status, merged.out.replace("merged", "whole")) == (whole.status, whole.out)

    def files(run):
        return sorted(path.relative_to(run) for path in Path(run).rglob("*"))

    assert files("merged") == files("whole")
    assert len(record("merged")["shards"]) == 3
    assert numerics("compare", "whole", "merged").status == 0


@pytest.fixture
def shards(numerics, scripted):
    """The third has no case."""
    for index in (1, 2, 3):
        assert numerics("run", *FEW, f"--shard={index}/3", f"--out=s{index}").status == 0


def test_the_merge_notices_what_is_wrong(numerics, shards):
    def refusal(*directories):
        answer = numerics("merge", *directories, "--out=merged")
        assert (answer.status, answer.err.count("\n"), Path("merged").exists()) == (2, 1, False)
        return answer.err

    assert "shard 3/3 is missing" in refusal("s1", "s2")
    assert "both shard 1/3" in refusal("s1", "s2", "s3", shutil.copytree("s1", "copy"))
    Path("copy/results.jsonl").write_text("")
    assert "is incomplete" in refusal("copy", "s2", "s3")
    shutil.copy("s2/results.jsonl", "copy")
    assert "repeats another's" in refusal("copy", "s2", "s3")
    for name, option, difference in [
        ("seed", "--seed=1", "their cells"),
        ("count", "--shard=3/4", "number of shards"),
        ("budget", "--budget=1", "--budget"),
    ]:
        numerics("run", *FEW, "--shard=3/3", option, f"--out={name}")
        assert difference in refusal("s1", "s2", name)
    assert numerics("merge", "s1", "s2", "s3", "--out=all").status == 0
    assert "is not a shard" in refusal("all")
    assert "not an empty directory" in numerics("merge", "s1", "s2", "s3", "--out=s1").err


def test_a_shard_alone_is_not_a_complete_run(numerics, shards):
    assert "0 cells. This is only shard 3/3." in numerics("show", "s3").text
    assert "only shard 1/3" in numerics("golden", "update", "s1").err
    assert numerics("compare", "s1", "s1").status == 1
    shutil.copytree("s1", "history/s1")
    numerics("dashboard", "history", "--out=site")
    assert "incomplete" in Path("site/index.html").read_text().lower()
    assert "other cells" in numerics("run", *FEW, "--shard=2/3", "--out=s1", "--resume").err
    assert numerics("run", *FEW, "--shard=1/3", "--out=s1", "--resume").status == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run --shard 0/3", "is not I/N"),
        ("run --shard 4/3", "is not I/N"),
        ("run --shard 2", "is not I/N"),
        ("nightly --history h --shard 1/2", "takes whole runs"),
        ("golden update smoke --shard 1/2", "takes a whole run"),
    ],
)
def test_refusals(numerics, words, message):
    answer = numerics(*words.split())
    assert (answer.status, message in answer.err) == (2, True)
