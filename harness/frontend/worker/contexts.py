"""Makes MLIR contexts. Loading the dialects into one takes longer than exporting a small case."""

from iree.compiler import ir

_spare: list[ir.Context] = []


def prepare() -> None:
    """Makes the next context ahead of time, so that each forked job inherits an unused one."""
    _spare.append(new_context())


def new_context() -> ir.Context:
    if _spare:
        return _spare.pop()
    context = ir.Context()
    context.enable_multithreading(False)
    return context
