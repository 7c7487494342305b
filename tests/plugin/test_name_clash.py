"""A project with a module of its own named `harness`."""

import harness
from numerics_harness import clash

CLASH = "two modules are named `harness`: yours"
THEIRS = "def helper():\n    return 1"


def test_their_tests_run_and_what_needs_ours_names_the_clash(pytester, fresh_pytest):
    pytester.makepyfile(
        harness=THEIRS,
        test_theirs="""
            import harness
            def test_helper(): assert harness.helper()
            def test_typo(): harness.helpr()
            def test_meant_ours(): harness.assert_matches()
        """,
        test_marks_a_case="from harness import case",
        test_takes_a_fixture="def test_it(numerics_backend): ...",
    )
    pytester.makefile(".toml", **{"cases/theirs": "[a]\nfunction = 'a.py::a'"})
    run = fresh_pytest("--continue-on-collection-errors", "-rN")
    run.assert_outcomes(passed=1, failed=2, errors=2)
    assert run.stdout.str().count(f"{CLASH} ({pytester.path / 'harness.py'})") == 3
    assert set(clash._PUBLIC) == set(harness.__all__)


def test_a_directory_of_theirs_that_ours_hides_is_named(pytester, fresh_pytest):
    pytester.makepyfile(**{"harness/tools": THEIRS, "conftest": "import harness.tools"})
    run = fresh_pytest()
    assert f"{CLASH} ({pytester.path / 'harness'})" in run.stderr.str()


def test_a_case_beside_their_module_runs_unless_it_needs_it(numerics, scripted):
    numerics.write(THEIRS, "harness.py")
    file = numerics.write("""
        @harness.case
        def needs_ours():
            return torch.neg, (torch.ones(2),)
        @harness.case
        def needs_theirs():
            harness.helper()
    """)
    ours, theirs = numerics.run(file).results
    assert (ours["status"], CLASH in theirs["cause"]) == ("pass", True)
    refused = numerics.run(numerics.write("from harness import helper"))
    assert (refused.status, CLASH in refused.err) == (2, True)
