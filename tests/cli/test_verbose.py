import re

STEP = r"^[\d:]{8} c\[llvm-cpu-f16\] (\w+): ([\w-]+) in \d+\.\d\d s, (.+)$"


def test_each_step_is_logged_with_its_command_its_cache_and_its_time(numerics):
    file = numerics.write("@harness.case\ndef c():\n    return torch.abs, (torch.randn(3, 7),)")
    first, second = (numerics.run(file, "-v") for _ in range(2))
    last = [("execute", "done", "not cached"), ("judge", "done", "not cached")]
    hit = ("build", "done", "cache hit")
    cold = [("build", "done", "cache miss"), hit, ("compile", "done", "cache miss"), *last]
    assert re.findall(STEP, first.err, re.MULTILINE) == cold
    warm = [hit, hit, ("compile", "done", "cache hit"), *last]
    assert re.findall(STEP, second.err, re.MULTILINE) == warm
    for answer in (first, second):
        compiling, executing = answer.result["commands"]
        assert f"compile: $ {compiling}\n" in answer.err
        assert f"execute: $ {executing}\n" in answer.err
    quiet = numerics.run(file)
    assert (quiet.err, quiet.out.replace("run3", "run2")) == ("", second.out)


def test_a_step_that_fails_says_how(numerics):
    answer = numerics.run(numerics.write("@harness.case\ndef c():\n    1 / 0"), "--verbose")
    assert re.findall(STEP, answer.err, re.MULTILINE)[0] == ("build", "case-error", "cache miss")
    assert answer.result["failed_stage"] == "build"
