"""Finds a case of the catalogue with the operation and the number type that a log shows."""

import re
from dataclasses import dataclass

from harness.core.cell import Case
from harness.frontend.catalogue import catalogue
from harness.triage.operations import Shown

# Each family's words in the name of an operation or in prose, and its functions in the catalogue.
_FAMILIES = (
    (r"attention|attn|sdpa", ("attention", "projected_attention")),
    (r"(?<!de)(?<!transposed )conv(?!er|en|_tr|[13]d|_[13]d)", ("conv2d",)),
    (r"scatter|index_put", ("paged_cache_write", "slot_cache_write", "static_cache_write")),
    (r"gather|embedding", ("embedding", "paged_cache_read", "pick_token")),
    (r"batch(ed)?[_ ]matmul|\bbmm\b", ("batched_matmul",)),
    (r"matmul|linear\b|gemm|\bmm\b|addmm|dot_general", ("linear",)),
    (r"layer_?norm", ("layer_norm",)),
    (r"group_?norm", ("group_norm",)),
    (r"rms_?norm", ("rms_norm",)),
    (r"softmax", ("softmax",)),
)
# These are fused into their neighbours, so a diagnostic that points at one may be about those.
_FUSED = re.compile(
    r"\.(add|sub|mul|div)f?\b|\.(to|view|transpose|permute|generic)\b|named (generic|elementwise)"
)
_SUBJECTS = ("sdxl", "unet", "vae", "sd3", "decomposed", "decode", "prefill")
_VARIANTS = ("f16", "bf16", "f32")


@dataclass(frozen=True)
class Nearest:
    case: Case
    variant: str | None  # None if the log names no type
    note: str


def nearest_case(text: str, prose: str, operation: Shown | None) -> Nearest | None:
    """Among the cases that agree, prefers the opening words' subject and the same sizes."""
    opening = " ".join(prose[:20_000].lower().split())[:1200]
    functions = _family(operation.name.lower()) if operation else ()
    if not functions and (operation is None or _FUSED.search(operation.name)):
        functions = _family(opening)
    told = re.search(r"(?<![a-z\d])(b?)f(?:p|loat)?(\d\d?)(?!\d)", opening)
    element = (operation and operation.element) or (told and f"{told[1]}f{told[2]}")
    if not functions or (element and element not in _VARIANTS):
        return None
    shapes = operation.shapes if operation else ()
    dimensions = (size for shape in shapes for size in re.findall(r"(\d{1,9})x", f"{shape}x"))
    sizes = {int(size) for size in dimensions if size != "1"}
    subjects = {word for word in _SUBJECTS if word in opening or f"{word}_" in text}

    def score(case: Case) -> float:
        numbers = {value for value in case.params.values() if type(value) is int}
        closeness = 2 * len(numbers & sizes) - 0.5 * len(numbers - sizes) * bool(sizes)
        words = sum(tag in subjects for tag in case.tags) + 0.9 * ("reported" in case.tags)
        return closeness + words - ("decomposed" in {*case.tags} - subjects)

    own = (c for c in catalogue() if c.function in functions and "smoke" not in c.tags)
    best = max(own, key=score)
    lost = f"shapes ({', '.join(shapes)})" if shapes else "shapes"
    untyped = "" if element else "; the log names no number type"
    note = f"the log's {lost} and inputs are dropped for those of {best.name} ({best.about})"
    return Nearest(best, element or None, note + untyped)


def _family(words: str) -> tuple[str, ...]:
    """Returns the functions of the family that is named first."""
    found = ((re.search(pattern, words), functions) for pattern, functions in _FAMILIES)
    return min(((at.start(), functions) for at, functions in found if at), default=(0, ()))[1]
