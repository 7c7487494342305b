"""Writes the driver: a second module that makes a bundle's calls, and returns all their outputs.

iree-run-module makes one call and writes only its results. The driver is loaded after the
program, which is compiled as it is, and passes it the same buffers from call to call.
"""

from collections.abc import Iterable, Sequence

from harness.core.bundle import Bundle
from harness.core.calls import plain_call

FILE, ENTRY = "driver.mlir", "calls"
_VIEW = "!hal.buffer_view"
_USUAL_RANK = 8  # at most; a signature need not state the rank of a result

# A copy, for an output that a later call may overwrite. It is of bytes, so that it suits any type
# and needs no kernel. The compiler would elide a plain clone, and if it could see into this
# function it would merge two copies of one buffer.
_COPY = """\
  util.func private @copy(%from: !hal.buffer, %size: index) -> !hal.buffer
      attributes {inlining_policy = #util.inline.never} {
    %c0 = arith.constant 0 : index
    %spare = arith.constant 64 : index
    %room = arith.addi %size, %spare : index
    %bytes = hal.tensor.import %from : !hal.buffer -> tensor<?xi8>{%size}
    %empty = flow.tensor.empty : tensor<?xi8>{%room}
    %filled = flow.tensor.update %bytes, %empty[%c0] : tensor<?xi8>{%size} -> %empty as \
tensor<?xi8>{%room}
    %to = hal.tensor.export %filled : tensor<?xi8>{%room} -> !hal.buffer
    util.return %to : !hal.buffer
  }"""


def is_needed(bundle: Bundle) -> bool:
    first, *later = bundle.sequence
    plain = plain_call(first.function, len(bundle.inputs), len(bundle.outputs))
    return bool(later) or (first.arguments, first.results) != (plain.arguments, plain.results)


def source(bundle: Bundle) -> str:
    """Returns MLIR whose function takes the bundle's inputs and returns its outputs."""
    calls = bundle.sequence
    # The compiler renames a module in this way, since a dot ends its name in an import.
    prefix = bundle.module.replace(".", "_")
    last_step = max(n for n, call in enumerate(calls) if not call.reads_state)
    current = [f"%input{n}" for n in range(len(bundle.inputs))]
    takes, gives = ([t.scalar or _VIEW for t in own] for own in (bundle.inputs, bundle.outputs))
    header = ", ".join(f"{name}: {own}" for name, own in zip(current, takes, strict=True))
    imports: dict[str, str] = {}
    outputs: dict[int, str] = {}
    body: list[str] = []
    for position, call in enumerate(calls):
        callee = _symbol(f"{prefix}.{call.function}")
        imports[callee] = types = (
            f"({_picked(takes, call.arguments)}) -> ({_picked(gives, call.results)})"
        )
        outputs |= {index: f"%output{index}" for index in call.results}
        results = ", ".join(outputs[index] for index in call.results)
        arguments = ", ".join(current[index] for index in call.arguments)
        body.append(f"{results and f'{results} = '}util.call {callee}({arguments}) : {types}")
        for given, index in call.updates:
            current[given] = outputs.setdefault(index, current[given])
        # Even a result can be a buffer that a later call writes to.
        buffers = [index for index in call.outputs if gives[index] == _VIEW]
        for index in buffers if position < last_step else ():
            body.append(f"%kept{index} = util.call @keep({outputs[index]}) : ({_VIEW}) -> {_VIEW}")
            outputs[index] = f"%kept{index}"
    returned = ", ".join(outputs[index] for index in range(len(bundle.outputs)))
    body.append(f"util.return {returned} : {', '.join(gives)}" if outputs else "util.return")
    rank = max([_USUAL_RANK, *(len(output.shape) for output in bundle.outputs)])
    return "\n".join(
        [
            "module @numerics_driver {",
            *(f"  util.func private {callee}{types}" for callee, types in imports.items()),
            f"  util.func public @{ENTRY}({header}) -> ({', '.join(gives)})",
            "      attributes {iree.abi.stub} {",
            *(f"    {line}" for line in body),
            "  }",
            *([_keep(rank), _COPY] if last_step else []),
            "}\n",
        ]
    )


def _keep(most: int) -> str:
    """Returns a function that copies a buffer view of up to `most` dimensions, of any size."""
    view = f"<%view : {_VIEW}>"
    lines = [
        "%start = arith.constant 0 : index",
        f"%buffer = hal.buffer_view.buffer{view} : !hal.buffer",
        "%size = hal.buffer.length<%buffer : !hal.buffer> : index",
        "%copy = util.call @copy(%buffer, %size) : (!hal.buffer, index) -> !hal.buffer",
        f"%type = hal.buffer_view.element_type{view} : i32",
        f"%encoding = hal.buffer_view.encoding_type{view} : i32",
        f"%rank = hal.buffer_view.rank{view} : index",
    ]
    for rank in range(most + 1):
        sizes = ", ".join(f"%d{n}" for n in range(rank))
        lines += [
            f"%c{rank} = arith.constant {rank} : index",
            f"%is{rank} = arith.cmpi eq, %rank, %c{rank} : index",
            f"cf.cond_br %is{rank}, ^rank{rank}, ^over{rank}",
            f"^rank{rank}:",
            f"%kept{rank} = hal.buffer_view.create buffer(%copy : !hal.buffer)[%start, %size] "
            f"shape([{sizes}]) type(%type) encoding(%encoding) : {_VIEW}",
            f"util.return %kept{rank} : {_VIEW}",
            f"^over{rank}:",
            f"%d{rank} = hal.buffer_view.dim{view}[{rank}] : index",
        ]
    header = f"  util.func private @keep(%view: {_VIEW}) -> {_VIEW}"
    never = "      attributes {inlining_policy = #util.inline.never} {"
    lines.append(f"util.return %view : {_VIEW}")
    return "\n".join([header, never, *(f"    {line}" for line in lines), "  }"])


def _picked(types: Sequence[str], indices: Iterable[int]) -> str:
    return ", ".join(types[index] for index in indices)


def _symbol(name: str) -> str:
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in name.encode())
    return f'@"{"".join(plain)}"'
