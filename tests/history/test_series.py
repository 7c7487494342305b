import pytest

from harness.core.errors import UsageError
from harness.dashboard.run_data import counterparts, opening_run
from harness.history.flag_effects import flag_tables
from harness.history.points import movement
from harness.system.faults import MachineFault
from tests.history.synthetic import COMPILED, LAVAPIPE, RADEON, UNCOMPILABLE, WRONG, cell, trials

BACKFILL = "numerics nightly --history h --backfill 3.9.0,3.10.0"


def test_two_devices_are_two_series(nights):
    nights.each(*[cell(**RADEON), cell(**RADEON | {"device": "GeForce"}, **WRONG)] * 3)
    assert [len(series.points) for series in nights.review().history.current] == [3, 3]
    assert nights.told() == [(2, "fails")]


def test_two_like_machines_that_take_turns_are_not_mixed(nights):
    for _ in range(3):
        nights.add(cell(), host="one")
        nights.add(cell(**UNCOMPILABLE), host="two")
    assert nights.told() == [(2, "fails")]


def test_a_machine_without_the_device_does_not_stop_anothers_cells(nights):
    nights.add(cell(**RADEON), host="rig")
    nights.add(cell(**RADEON | COMPILED), host="laptop")
    assert nights.told() == []


def test_a_seed_that_the_machine_lost_is_not_mended_by_the_others(nights):
    lost = COMPILED | {"status": "unsupported", "cause": MachineFault("a disk is full").cause}
    for first_seed in (WRONG, lost, WRONG):
        nights.add(cell(**first_seed), cell(seed=1))
    assert nights.told() == [(1, "fails"), (2, "stopped executing")]


def test_hosted_runners_are_one_machine_whatever_their_names(nights):
    for night, fields in enumerate([{}, {}, COMPILED]):
        nights.add(cell(**LAVAPIPE | fields), host=f"runner{night}")
    assert nights.told() == [(3, "stopped executing")]


def test_falling_back_from_hardware_to_software_is_an_alarm(nights):
    nights.each(cell(**RADEON), cell(**LAVAPIPE))
    review = nights.review()
    (fault,) = review.faults(review.news)
    assert (fault.kind, fault.other_changes) == ("stopped executing", ["device Radeon → llvmpipe"])


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        ({"flags": ["--fast"]}, "flag added: --fast"),
        ({"params": {"k": 2}}, "parameter k unset → 2"),
    ],
)
@pytest.mark.parametrize(("fields", "kind"), [({}, "redefined"), (WRONG, "broke")])
def test_new_flags_or_parameters_are_said_to_be_that(nights, edit, said, fields, kind):
    review = nights.each(cell(), cell(**edit, **fields)).review()
    (fault,) = review.faults(review.changes)
    assert (fault.kind, fault.other_changes, len(review.history.current)) == (kind, [said], 1)


def test_cases_come_and_go_without_an_alarm(nights):
    nights.add(cell("a"), cell("b"))
    nights.add(cell("a"), cell("c"))
    assert nights.told() == [(2, "appeared"), (2, "no longer run")]
    assert not any(change.is_alarm for change in nights.review().changes)


def test_a_small_run_by_hand_drops_nothing_and_hides_no_news(nights):
    nights.add(*map(cell, "abcd"))
    nights.add(cell("a", **WRONG), *map(cell, "bcd"))
    nights.add(cell("b"), hours=30)
    review = nights.review()
    assert (len(review.history.current), review.headline) == (4, "1 cell broke")


def test_a_half_written_run_drops_nothing_and_its_news_is_told_again(nights):
    nights.add(cell("a"), cell("b"))
    run = nights.add(cell("a", **WRONG), finished=None)
    with (run / "results.jsonl").open("a") as file:
        file.write('{"format": 1, "case": "b", "sta')
    review = nights.review()
    assert len(review.history.current) == 2
    assert "night2 is incomplete" in review.notices[0]
    nights.add(cell("a", **WRONG), cell("b"))
    (change,) = nights.review().news
    assert (change.kind, change.since.name, change.reported_in.name) == (
        "broke",
        "night2",
        "night3",
    )


def test_neither_a_simultaneous_run_nor_a_link_overtakes_the_news(nights):
    nights.add(cell())
    nights.add(cell(**WRONG), hours=24)
    (nights.directory / "latest").symlink_to(nights.add(cell(**WRONG), hours=24.01))
    review = nights.review()
    assert (len(review.history.runs), review.headline) == (3, "1 cell broke")
    nights.add(cell(**WRONG), hours=25)
    assert nights.review().headline == "Nothing new broke; 1 cell still fails"


def test_no_comfort_from_a_run_that_did_little(nights):
    assert "nothing was executed" in nights.each(cell(**COMPILED)).review().headline
    nights.add(finished=None)
    assert "incomplete" in nights.review().headline


def test_a_machine_that_fell_silent_is_named(nights):
    nights.add(cell(**RADEON), host="rig")
    nights.add(cell(), hours=100)
    assert nights.review().notices == ["rig has added no run since 2025-01-01."]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("run.json", "{"),
        ("run.json", "[]"),
        ("run.json", '{"format": 1, "started": 3}'),
        ("run.json", '{"format": 99}'),
        ("run.json", None),
        ("results.jsonl", "nonsense\n"),
        ("results.jsonl", '{"format": 1, "status": []}\n'),
        ("results.jsonl", None),
    ],
)
def test_a_damaged_run_is_skipped_with_a_warning(nights, file, text):
    nights.add(cell())
    path = nights.add(cell(**WRONG)) / file
    path.unlink() if text is None else path.write_text(text)
    review = nights.review()
    assert [run.name for run in review.history.runs] == ["night1"]
    assert review.notices[0].startswith("night2 is skipped")


def test_a_history_with_no_run_is_refused(nights):
    nights.directory.mkdir()
    with pytest.raises(UsageError, match="holds no run"):
        nights.review()


def test_backfilled_releases_go_in_release_order_behind_later_nights(nights):
    nights.add(cell(), iree="3.11.0rc20250101")
    for release in ("3.10.0", "3.11.0", "3.9.0"):
        nights.add(cell(), iree=release, command=BACKFILL)
    nights.add(cell(), iree="3.8.0")  # a night that went back to an old release stays in its place
    order = [run.iree for run in nights.review().history.runs]
    assert order == ["3.9.0", "3.10.0", "3.11.0rc20250101", "3.11.0", "3.8.0"]


def test_what_an_interrupted_backfill_found_is_no_news_of_the_next_release(nights):
    nights.add(cell(**WRONG), iree="3.9.0", command=BACKFILL, finished=None)
    nights.add(cell(**WRONG), iree="3.10.0", command=BACKFILL)
    assert nights.review().headline == "Nothing new broke; 1 cell still fails"


def test_a_release_before_a_fault_has_not_fixed_it(nights):
    nights.add(cell(baseline="mended"), iree="3.9.0", command=BACKFILL)
    assert nights.review().changes == []


def test_the_comparison_of_releases_opens_on_the_last_that_broke_a_cell(nights):
    for release, story in (("3.9.0", {}), ("3.10.0", WRONG), ("3.11.0", WRONG)):
        nights.add(cell(**story), iree=release, command=BACKFILL)
    review = nights.review()
    assert opening_run(review, counterparts(review.history)).iree == "3.10.0"


def test_a_failure_on_a_new_device_says_that_the_old_one_had_it(nights):
    review = nights.each(cell(**LAVAPIPE, **WRONG), cell(**RADEON, **WRONG)).review()
    assert [c.note for c in review.news] == ["it failed in the same way on llvmpipe, in 2025-01-01"]


@pytest.mark.parametrize(("seed", "told"), [(0, "same code, new bits"), (1, "same code")])
def test_bits_are_compared_only_for_the_same_seeds(nights, seed, told):
    nights.add(cell(code_hash="a", output_hash="a"))
    nights.add(cell(code_hash="a", output_hash="b", seed=seed))
    assert movement(*nights.review().history.series[0].points).text == told


@pytest.mark.parametrize("flags", [["--x"], ["--x", "--y"], ["--x", "--y", "--z"]])
def test_the_flag_at_fault_and_since_when(nights, flags):
    nights.add(*trials("conv", flags, lambda own: {}))
    for _ in range(2):
        nights.add(*trials("conv", flags, lambda own: WRONG if "--x" in own else {}))
    (table,) = flag_tables(nights.review().history.current)
    (effects,) = table.cases.values()
    assert {key: (e.word, e.since.name) for key, e in effects.items() if e.matters} == {
        ("", "together"): ("breaks", "night2"),
        ("--x", "alone"): ("breaks", "night2"),
        ("--x", "left out"): ("fixes", "night2"),
    }
    assert len(effects) == 1 + 2 * len(flags)


@pytest.mark.parametrize(("fields", "word"), [({"ratio": 2}, "moves"), (COMPILED, "only compiled")])
def test_other_effects_of_a_flag(nights, fields, word):
    nights.add(*trials("conv", ["--x"], lambda own: fields if own else {}))
    (table,) = flag_tables(nights.review().history.current)
    assert {e.word for effects in table.cases.values() for e in effects.values()} == {word}
