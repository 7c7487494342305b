from dataclasses import replace

from harness.pipeline import judging

ALLOWANCE = "the inputs lie near a <pole>"


def test_an_allowance_and_unchecked_elements_show_wherever_a_result_does(
    pytester, inner_pytest, numerics, scripted, monkeypatch
):
    judge = judging.judge_bundle
    caveats = {"allowance": ALLOWANCE, "unchecked_elements": 1234}
    monkeypatch.setattr(judging, "judge_bundle", lambda *both: replace(judge(*both), **caveats))
    file = numerics.write("@harness.case\ndef c(): return torch.tan, (torch.randn(8),)")
    answer = numerics.run(file)
    assert "†" in next(line for line in answer.out.split("\n") if line.startswith("c "))
    run = inner_pytest(file, "--numerics-backend=llvm-cpu", "--numerics-variant=f16")
    run.assert_outcomes(passed=1)
    for text in (
        answer.text,
        numerics("show", answer.directory, "c").text,
        (answer.directory / "results.md").read_text().replace("\\", ""),
        (answer.directory / "index.html").read_text().replace("&lt;pole&gt;", "<pole>"),
        run.stdout.str(),
    ):
        assert ALLOWANCE in text
        assert "1,234" in text
