"""Reads and rewrites the IR at the `flow` phase, where a program has become a list of dispatches.

It works on text, so it supports any release or source build. It rewrites only the function
that calls the dispatches, never the dispatches themselves.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.core.graph import NODE_MARK

_VALUE = r"%[\w$.#-]+"
_CALL = re.compile(
    r"^ *(?P<name>%[\w$.-]+)(?::(?P<count>\d+))? = flow\.dispatch @(?P<executable>[\w$.]+)::@"
    r"(?P<entry>[\w$.]+)(?:\[[^\]]*\])?\((?P<operands>[^)]*)\).*? : \((?P<types>.*)\) -> "
    r"(?P<results>.*)$"
)
_BUFFER = "!hal.buffer_view"


@dataclass(frozen=True)
class Value:
    name: str
    type: str  # a dynamic tensor's is followed by its sizes, as in tensor<?xf16>{%3}

    @property
    def element_type(self) -> str:
        found = re.match(r"tensor<(?:[\d?]+x)*(\w+)[,>]", self.type)
        return found[1] if found else self.type

    @property
    def is_tensor(self) -> bool:
        return self.type.startswith("tensor<")


@dataclass(frozen=True)
class Dispatch:
    """One flow.dispatch call. Identical dispatches share an executable, and so a name."""

    name: str
    executable: str
    line: str
    operands: list[Value]
    results: list[Value]
    nodes: frozenset[int]  # the graph's nodes that its location names

    @property
    def scalars(self) -> list[Value]:
        """The non-tensor values that it uses: sizes, offsets and the workload."""
        known = {value.name: value for value in self.operands}
        names = dict.fromkeys(re.findall(_VALUE, self.line.partition(" = ")[2]))
        values = (known.get(name, Value(name, "index")) for name in names)
        return [value for value in values if not value.is_tensor]


class FlowModule:
    """Parses flow IR printed with debug info. Raises ValueError if its form is not recognised."""

    def __init__(self, text: str, entry: str) -> None:
        aliases = dict(re.findall(r"^(#loc\d*) = (.*)$", text, re.MULTILINE))
        located = [split_location(line) for line in text.split("\n") if not line.startswith("#loc")]
        self._lines = [line for line, _ in located]
        headers = (f" @{entry}$async(", f" @{entry}(")
        starts = [n for h in headers for n, line in enumerate(self._lines) if _opens(line, h)]
        if not starts:
            raise ValueError(f"it has no function @{entry}")
        self._start, self._end = starts[0], self._closing(starts[0])
        self._functions = [(start, self._closing(start)) for start in starts]
        self.dispatches = [
            _dispatch(call, _nodes_at(location, aliases))
            for line, location in located[self._start : self._end]
            if (call := _CALL.match(line))
        ]

    def _closing(self, start: int) -> int:
        indent = len(self._lines[start]) - len(self._lines[start].lstrip())
        return self._lines.index(" " * indent + "}", start)

    def observing(self, values: Sequence[Value], entry: str) -> str:
        """Returns the program rewritten to output `values`. Scalars become tensor<1xi64>."""
        arguments = re.findall(rf"({_VALUE}): {_BUFFER}", self._lines[self._start])
        last = max(n for n in range(self._start, self._end) if _CALL.match(self._lines[n]))
        body = [
            re.sub(rf"wait\({_VALUE}\) => ", "", line)
            for line in self._lines[self._start + 1 : last + 1]
        ]
        function = _function(entry, arguments, body, values)
        dropped = {n for start, end in self._functions for n in range(start, end + 1)}
        kept = [(n, line) for n, line in enumerate(self._lines) if n not in dropped]
        before = [line for n, line in kept if n < self._start]
        return "\n".join([*before, *function, *(line for n, line in kept if n > self._start)])

    def standalone(self, dispatch: Dispatch, scalars: Mapping[str, int], entry: str) -> str:
        """Returns a module with only that dispatch, taking its tensor operands as inputs."""
        module = next(n for n, line in enumerate(self._lines) if line.startswith("module"))
        opening = f" @{dispatch.executable} {{"
        start = next(n for n, line in enumerate(self._lines) if line.endswith(opening))
        devices = [line for line in self._lines if "util.global" in line and "device" in line]
        tensors = tensor_operands(dispatch)
        body = [
            f"    {v.name} = arith.constant {scalars[v.name]} : {v.type}" for v in dispatch.scalars
        ]
        body += [
            f"    {value.name} = hal.tensor.import %input{n} : {_BUFFER} -> {value.type}"
            for n, value in enumerate(tensors)
        ]
        arguments = [f"%input{n}" for n in range(len(tensors))]
        function = _function(entry, arguments, [*body, dispatch.line], dispatch.results)
        # One result of several, as %5#1, cannot be defined alone under that name.
        for name in (value.name for value in [*tensors, *dispatch.scalars] if "#" in value.name):
            plain = "%v" + name[1:].replace("#", "_")
            function = [re.sub(rf"{re.escape(name)}\b", plain, line) for line in function]
        executable = self._lines[start : self._closing(start) + 1]
        return "\n".join([*self._lines[: module + 1], *devices, *executable, *function, "}\n"])


def tensor_operands(dispatch: Dispatch) -> list[Value]:
    return list({value.name: value for value in dispatch.operands if value.is_tensor}.values())


def _opens(line: str, header: str) -> bool:
    return line.lstrip().startswith(("util.func", "func.func")) and header in line


def _function(
    entry: str, arguments: Sequence[str], body: list[str], results: Sequence[Value]
) -> list[str]:
    exports = []
    for n, value in enumerate(results):
        if not value.is_tensor:
            cast = {"index": "index_cast", "i64": "bitcast"}.get(value.type, "extsi")
            exports.append(f"    %wide{n} = arith.{cast} {value.name} : {value.type} to i64")
            exports.append(f"    %splat{n} = flow.tensor.splat %wide{n} : tensor<1xi64>")
            value = Value(f"%splat{n}", "tensor<1xi64>")
        exports.append(
            f"    %result{n} = hal.tensor.export {value.name} : {value.type} -> {_BUFFER}"
        )
    signature = ", ".join(f"{argument}: {_BUFFER}" for argument in arguments)
    types = ", ".join([_BUFFER] * len(results))
    returned = ", ".join(f"%result{n}" for n in range(len(results)))
    header = (
        f"  util.func public @{entry}({signature}) -> ({types}) attributes {{iree.abi.stub}} {{"
    )
    return [header, *body, *exports, f"    util.return {returned} : {types}", "  }"]


def _dispatch(call: re.Match[str], nodes: frozenset[int]) -> Dispatch:
    names = re.findall(_VALUE, call["operands"])
    operands = [Value(*pair) for pair in zip(names, _split(call["types"]), strict=True)]
    types = {value.name: value.type.partition("{")[0] for value in operands}
    results = []
    for n, text in enumerate(_split(re.sub(r"^\((.*)\)$", r"\1", call["results"]))):
        # A tied result, which overwrites an operand, is printed as that operand.
        if tied := re.fullmatch(rf"({_VALUE})(?: as (.*)|(\{{.*\}}))?", text):
            text = tied[2] or types[tied[1]] + (tied[3] or "")
        results.append(Value(f"{call['name']}#{n}" if call["count"] else call["name"], text))
    return Dispatch(call["entry"], call["executable"], call[0], operands, results, nodes)


def _split(types: str) -> list[str]:
    parts, depth = [""], 0
    for character in types:
        depth += (character in "<{([") - (character in ">})]")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def split_location(line: str) -> tuple[str, str]:
    """Splits a line into its text without loc(...) attributes, and those attributes."""
    bare, locations, position = "", "", 0
    while (start := line.find(" loc(", position)) >= 0:
        depth, end = 0, len(line)
        for token in re.finditer(r'"(?:[^"\\]|\\.)*"|[()]', line[start:]):
            depth += (token[0] == "(") - (token[0] == ")")
            if depth == 0:
                end = start + token.end()
                break
        bare, locations, position = bare + line[position:start], locations + line[start:end], end
    return bare + line[position:], locations


def node_indices_in(text: str) -> frozenset[int]:
    return frozenset(map(int, re.findall(rf'(?<![\w/.]){NODE_MARK}"?:(\d+)', text)))


def _nodes_at(location: str, aliases: Mapping[str, str]) -> frozenset[int]:
    inner = (_nodes_at(aliases.get(name, ""), aliases) for name in re.findall(r"#loc\d*", location))
    return node_indices_in(location).union(*inner)


def failing_pass(log: str) -> tuple[str, str] | None:
    """Returns the pass that failed or crashed and its input IR, from a log of per-pass IR dumps."""
    dumps = list(re.finditer(r"^// -----// IR Dump (Before|After) (\w+)(.*)$", log, re.MULTILINE))
    failed = next((n for n, dump in enumerate(dumps) if " Failed" in dump[3]), len(dumps))
    name = dumps[failed][2] if failed < len(dumps) else None
    for n in reversed(range(failed)):
        if dumps[n][1] == "Before" and name in (None, dumps[n][2]):
            text = log[dumps[n].end() : dumps[n + 1].start() if n + 1 < len(dumps) else len(log)]
            closing = list(re.finditer(r"^}.*$", text, re.MULTILINE))
            return dumps[n][2], text[: closing[0].end() if closing else None].strip() + "\n"
    return None
