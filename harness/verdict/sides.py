"""Decides a quantised program by the side that it took at each step. See docs/verdict.md."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from harness.core.bundle import Facts
from harness.core.expected import Array
from harness.core.status import Status, Symptom
from harness.verdict.judge import Verdict

Outputs = Sequence[Array]
_UNKNOWN = "it cannot be told which side of a step each quantised value took"


@dataclass(frozen=True)
class Given:
    """What to expect of a program if it took certain sides."""

    judge: Callable[[Outputs], Verdict]
    facts: Facts

    def verdict(self, outputs: Outputs) -> Verdict:
        verdict, facts = self.judge(outputs), self.facts
        if verdict.status is not Status.PASS:
            return replace(
                verdict, messages=(*verdict.messages, *filter(None, [facts.wrong_codes]))
            )
        if facts.open_sides:
            return _undecided(verdict, "a step's codes are out of sight, or too uncertain to judge")
        other = f"{facts.other_sides:,} quantised values took another side of a step than PyTorch's"
        return replace(
            verdict, allowance=verdict.allowance or (other if facts.other_sides else None)
        )


class NotObserved(Exception):
    """The codes could not be had. The message says why."""


def settled(
    outputs: Outputs,
    any_side: Verdict,
    as_in_pytorch: Callable[[], Given],
    observed: Callable[[], tuple[Given, Outputs]],
) -> Verdict:
    """Returns the verdict on outputs that rest on codes near a step.

    `any_side` is the verdict that allows for every side at once, which is too lax for a pass.
    `observed` runs the program so that it returns its codes too. That is another program to the
    compiler, so its codes may not be those behind `outputs`.
    """
    if any_side.check == "structure":
        return any_side
    try:
        if (verdict := as_in_pytorch().verdict(outputs)).status is Status.PASS:
            return verdict
        given, its_outputs = observed()
        verdict = given.verdict(outputs)
        if verdict.status is Status.PASS:
            return verdict
        if verdict.status is Status.INCONCLUSIVE:
            return any_side if any_side.status is Status.MISMATCH else verdict
        if given.judge(its_outputs).status is Status.MISMATCH:
            return verdict
        why = "the outputs change when the program returns its codes too"
    except NotObserved as error:
        why = str(error)
    return _undecided(any_side, why) if any_side.status is Status.PASS else any_side


def _undecided(verdict: Verdict, why: str) -> Verdict:
    return replace(
        verdict,
        status=Status.INCONCLUSIVE,
        check="fitness",
        signature="sides unknown",
        symptoms=(Symptom.NO_YARDSTICK,),
        messages=(f"{_UNKNOWN}: {why}",),
        allowance=None,
    )
