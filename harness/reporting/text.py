"""Text formatting helpers."""

import re
from collections.abc import Iterable, Mapping, Sequence

from tabulate import tabulate

from harness.core.result import Result
from harness.core.status import Status, Symptom
from harness.verdict.checks import times

ALLOWANCE_MARK = "†"


def one_line(text: str) -> str:
    """Replaces control characters, so that user text cannot move the cursor or add lines."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", text)


def markdown(text: str) -> str:
    """Escapes text so that it renders literally anywhere in a Markdown page."""
    return re.sub(r"([\\`*\[\]<>|&~$@#]|(?<!\w)_|_(?!\w))", r"\\\1", one_line(text))


def markdown_code(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {one_line(text)} {fence}" if "`" in text else f"`{one_line(text)}`"


def table_lines(rows: Sequence[Mapping[str, str]], *, as_markdown: bool = False) -> list[str]:
    """Lays out rows of text under their keys, one line each after the header."""
    if as_markdown:
        rows = [{name: markdown(text) for name, text in row.items()} for row in rows]
    style = "pipe" if as_markdown else "plain"
    return tabulate(rows, "keys", style, disable_numparse=True).split("\n")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('ch') else 's'}"


def spell_ratios(sentence: str) -> str:
    """Rewrites each ratio such as "3e+06×", which earlier versions stored, with `times`."""
    return re.sub(r"\b(\d(?:\.\d+)?e\+\d\d)×", lambda m: times(float(m[1])), sentence)


def brief(result: Result, *, with_error: bool = False) -> str:
    """Returns the status and the error relative to PyTorch's, as in "pass 2.1×"."""
    words = [str(result.status)]
    if result.status is Status.MISMATCH and Symptom.NOT_FINITE in result.symptoms:
        words.append("NaN" if result.nan_count else "inf")
    elif result.max_abs_error == 0:
        words += ["exact"] * (result.status is Status.PASS)
    else:
        if result.error_ratio is not None and result.status is not Status.INCONCLUSIVE:
            words.append(times(result.error_ratio))
        if result.max_abs_error is not None and (with_error or len(words) == 1):
            words.append(
                f"{result.max_abs_error:.2g}"
                if 0.01 <= result.max_abs_error < 100
                else re.sub(r"e([+-])0", r"e\1", f"{result.max_abs_error:.0e}")
            )
    return " ".join(words)


def caveats(result: Result) -> str:
    """Returns the marks that follow `brief` where a status means less than it usually does."""
    return ALLOWANCE_MARK * bool(result.allowance) + " (no kernel)" * (result.kernel_ran is False)


def where(results: Iterable[Result]) -> str:
    """Lists the results' backends and variants, as in "llvm-cpu, vulkan in f16"."""
    backends: dict[str, dict[str, None]] = {}
    for result in results:
        backends.setdefault(result.variant, {})[result.backend] = None
    variants: dict[str, list[str]] = {}
    for variant, names in backends.items():
        variants.setdefault(", ".join(names), []).append(variant)
    return "; ".join(f"{names} in {', '.join(own)}" for names, own in variants.items())
