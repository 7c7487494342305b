"""A sample of the proof: real outputs of the smoke suite and of generated programs, with faults."""

from benchmarks.proof.__main__ import main


def test_the_faults_are_caught_and_no_correct_cell_fails(capsys):
    options = [
        "--backend=llvm-cpu",
        "--variant=f16",
        "--generated=3",
        "--seeds=1",
        "--faults=8",
        "--must-catch=0.95",
    ]
    assert main(["smoke", *options]) == 0, capsys.readouterr().out
    out = capsys.readouterr().out
    assert all(words in out for words in ("16 cases", "wrong scale", "dropped term"))
