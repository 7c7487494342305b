"""Evaluates the one cell that a call of `assert_matches` describes."""

import contextlib
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.baselines.file import Baseline
from harness.core.errors import UsageError
from harness.frontend.cases import PythonCase
from harness.frontend.pickling import pickled_case
from harness.pytest_plugin.session import Session
from harness.runs import planning, selection
from harness.runs.request import make_request
from numerics_harness.pytest_plugin import session_providers


def check(
    program: Any,
    inputs: Any,
    backend: str,
    variant: str,
    flags: Sequence[str],
    called_at: tuple[str, int],
) -> None:
    __tracebackhide__ = True
    with contextlib.ExitStack() as stack:
        try:
            if session_providers:
                session = session_providers[-1]()
            else:
                session = stack.enter_context(Session(make_request({}, Path.cwd()), Baseline()))
            own_flags = [flags] if isinstance(flags, str) else flags
            request = replace(
                session.request,
                backends=(backend,),
                variants=(variant,),
                flags=(*session.request.flags, *own_flags),
                devices=(),
            )
            templates = planning.cell_templates(request, session.evaluator)
            # A file for each call: the same program may read other data than it did last time.
            own = tempfile.TemporaryDirectory(dir=session.evaluator.cache.scratch)
            file = pickled_case(program, inputs, called_at, Path(stack.enter_context(own)))
        except UsageError as error:
            raise ValueError(str(error)) from None
        call = f"#{len(session.reported) + 1}" if session.reported else ""
        test = session.test
        case = PythonCase(test.name + call, test.case_id + call, str(file), "program")
        for cell in planning.cells_of(selection.with_export_options([case], request), templates):
            session.conclude(session.report(cell, [], command=test.command))
