"""Writes the list in docs/faults.md: `python -m harness.known_faults.page docs/faults.md`."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.core.cell import as_literal
from harness.core.status import Status
from harness.known_faults.listing import Fault, known_faults

MARK = "<!-- The rest is generated from cases/faults. Edit it there. -->"
_SECTIONS = {
    "Wrong numbers": {Status.MISMATCH},
    "Failures to compile": {Status.COMPILE_ERROR},
    "Work that does not end": {Status.TIMEOUT},
    "Crashes and other failures": set(Status),
}


def updated(page: str, faults: Sequence[Fault]) -> str:
    """Returns the page with all that follows its mark written anew."""
    lines, left = [page.partition(MARK)[0] + MARK], list(faults)
    for heading, statuses in _SECTIONS.items():
        own = [fault for fault in left if statuses.intersection(fault.status)]
        left = [fault for fault in left if fault not in own]
        lines += ["", f"## {heading}"] if own else []
        lines += [line for fault in own for line in _entry(fault)]
    return "\n".join([*lines, ""])


def _entry(fault: Fault) -> Iterator[str]:
    case = Path(fault.case).name
    params = [f"{name}={as_literal(value)}" for name, value in fault.params.items()]
    options = _code([*params, *fault.flags, *fault.export_options])
    variant = f" in `{fault.variant}`" * (fault.variant != "as-is")
    signs = [_code(fault.signature, " or "), _code(fault.cause_kind, " or ")]
    labelled = zip(("signature", "cause"), signs, strict=True)
    facts = {
        "Case": f"[`{case}`](../cases/faults/{case.partition('::')[0]}){variant}"
        + f", with {options}" * bool(options),
        "Backends": ", ".join(fault.backends),
        "Shows as": "; ".join([" or ".join(fault.status), *(f"{a} {b}" for a, b in labelled if b)]),
        "Operations": " with ".join(
            dict.fromkeys(_code(pattern.name.split("|"), " or ") for pattern in fault.patterns)
        ),
        "Releases": _releases(fault),
        "First met by": "a hunt" if fault.hunted else None,
        "Workaround": fault.workaround or "none is known",
        "Upstream": fault.upstream and f"<{fault.upstream}>",
    }
    yield from ("", f"### {fault.name}", "", f"{fault.title}. {fault.about}".strip(), "")
    yield from (f"- {label}: {fact}" for label, fact in facts.items() if fact)


def _releases(fault: Fault) -> str:
    first, last = fault.first or "", fault.last or ""
    start = f"from {first[2:]} or earlier" if first.startswith("<=") else f"from {first}"
    end = f"still in {last[2:]}" if last.startswith(">=") else f"last in {last}"
    return f"{start if first else 'the first is unknown'}; {end if last else 'the last is unknown'}"


def _code(words: Sequence[str], separator: str = ", ") -> str:
    return separator.join(f"`{word}`" for word in words)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(updated(path.read_text("utf-8"), known_faults()), "utf-8")
