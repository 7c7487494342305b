"""Writes an operation that a log shows as a program of its own."""

import re
from dataclasses import dataclass

from harness.core.mlir_text import without_locations
from harness.core.mlir_types import Slot
from harness.iree.operations import START, VALUE, Operation, end_of_brackets, operations_in
from harness.triage.operands import Unwritable, Values
from harness.triage.operations import DIALECTS, one_to_a_line

_LONGEST = 8000
_GOES_ON = re.compile(r"\s*+((ins|outs) ?\(|[a-z_]++ = |:|->|\{|%[^=]*$)")
_OWN_ATTRIBUTE = re.compile(r"\b(lowering_config|compilation_info|root_op) = #[\w.]+(?=[<,} ])")
_ONNX_OPSET = 21


@dataclass(frozen=True)
class Program:
    mlir: str
    assumptions: tuple[str, ...]  # what the log does not say


def program_of(operation: Operation, text: str) -> Program:
    """Raises Unwritable, with the reason, if the log does not show enough of it."""
    text = one_to_a_line(text)
    start = max(0, text.find(operation.text.partition("\n")[0]))
    source = _with_maps(_without_tuning(_whole(text[start:][:_LONGEST])), text)
    header, whole = START.match(source), next(operations_in([source]), None)
    if not (header and header["results"] and whole):
        raise Unwritable("it has no result")
    _check_that_it_only_computes(source)
    body = source[header.end("results") :].lstrip(" =")
    names = re.findall(VALUE, _without_braces(body))
    # An elementwise operation states one type, for all its operands and its result.
    is_elementwise = len(whole.operands) == 1 and not whole.results
    types = whole.operands * len(names) if is_elementwise else whole.operands
    results = whole.results or whole.operands[-1:]
    if len(types) != len(names) or not all(map(_is_known, results)):
        raise Unwritable("its types are not all shown")

    values, arguments = Values(whole, text[:start]), {}
    for index, (name, slot) in enumerate(zip(names, types, strict=True)):
        if _is_known(slot):
            arguments[name] = f"{name}: {slot.text}"
        else:
            values.define(name, slot, index)
    returned = ", ".join(f"%triaged#{index}" for index in range(len(results)))
    result_types = ", ".join(slot.text for slot in results)
    attributes, assumptions = "", values.assumptions
    if whole.name.startswith("onnx."):
        opset = re.search(r"opset_version = (\d{1,3})\b", text)
        version = opset[1] if opset else _ONNX_OPSET
        attributes = f" attributes {{torch.onnx_meta.opset_version = {version} : si64}}"
        assumptions += [] if opset else [f"ONNX's opset is {_ONNX_OPSET}"]
    lines = [
        f"func.func @main({', '.join(arguments.values())}) -> ({result_types}){attributes} {{",
        *(f"  {line}" for line in values.lines.values()),
        f"  %triaged:{len(results)} = {body}",
        f"  return {returned} : {result_types}",
        "}\n",
    ]
    return Program("\n".join(lines), tuple(assumptions))


def _is_known(slot: Slot) -> bool:
    return slot.is_tensor and slot.dims is not None and slot.element is not None


def _whole(text: str) -> str:
    """Returns the operation that the text starts with, regions and all, on one line."""
    text, position = re.sub(r"//.*", "", text), 0
    while found := re.compile(r"[({\[\n]").search(text, position):
        if found[0] != "\n":
            if not (position := end_of_brackets(text, found.start()) or 0):
                raise Unwritable("only its start is shown")
            continue
        before, after = text[: found.start()].rstrip(), text[found.end() :].partition("\n")[0]
        if not (before.endswith((",", ":", "->", "=")) or _GOES_ON.match(after)):
            text = before
            break
        position = found.end()
    if re.search(r"^\s*\^\s*$|\.\.\.|…", text, re.MULTILINE):
        raise Unwritable("only its start is shown")
    return " ".join(without_locations(text).split())


def _without_tuning(source: str) -> str:
    """Removes what an earlier compilation attached, which holds for its release and target."""
    while found := _OWN_ATTRIBUTE.search(source):
        end = found.end()
        end = end_of_brackets(source, end) or end if source[end] == "<" else end
        before, after = source[: found.start()].rstrip(), source[end:].lstrip()
        source = before[:-1] + after if before.endswith(",") else before + after.removeprefix(",")
    return source


def _with_maps(source: str, text: str) -> str:
    maps = dict(re.findall(r"^ *+(#\w++) = (affine_map<.{1,300}>) *$", text, re.MULTILINE))

    def defined(alias: re.Match[str]) -> str:
        if alias[0] not in maps:
            raise Unwritable(f"the log does not define {alias[0]}")
        return str(maps[alias[0]])

    return re.sub(r"(?<![\w$])#[A-Za-z_]\w*+(?![.<])", defined, source)


def _check_that_it_only_computes(source: str) -> None:
    """The log is untrusted, and other dialects can name files, libraries and functions to call."""
    dialects = re.findall(r"(?<![\w.%$-])([A-Za-z_]\w*+)\.[A-Za-z_]", source)
    strings = source.split('"')[1::2]
    is_plain = all(re.fullmatch(DIALECTS, name) for name in dialects) and source.isascii()
    if not is_plain or "@" in source or not all(re.fullmatch(r"[\w.]*", s) for s in strings):
        raise Unwritable("it holds more than arithmetic on tensors")


def _without_braces(text: str) -> str:
    while (start := text.find("{")) >= 0:
        text = text[:start] + text[end_of_brackets(text, start) or len(text) :]
    return text
