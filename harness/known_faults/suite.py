"""The suite `faults`: the reduced case of each known fault."""

from harness.core.cell import Case
from harness.core.errors import UsageError
from harness.frontend.cases import PythonCase
from harness.frontend.catalogue import FAULTS
from harness.importers.cases import MlirCase
from harness.known_faults.listing import VARIABLE, Fault, known_faults


def cases(toolchain: str | None = None) -> list[Case]:
    if not known_faults():
        raise UsageError(f"the list of known faults is empty. Unset {VARIABLE}.")
    return [_case(fault, toolchain) for fault in known_faults()]


def named(selector: str, toolchain: str | None = None) -> list[Case]:
    """Returns the case of the fault that has this name, or all for the suite's name."""
    name = selector.lower().replace("-", "_")
    own = [_case(fault, toolchain) for fault in known_faults() if fault.name == name]
    return cases(toolchain) if name == FAULTS else own


def fault_of(case: Case) -> Fault | None:
    """Returns the fault that this is the reduced case of."""
    own = (fault for fault in known_faults() if fault.name == case.id)
    return next(own, None) if FAULTS in case.tags else None


def _case(fault: Fault, toolchain: str | None) -> Case:
    file, _, function = fault.case.partition("::")
    identity = fault.name, fault.name, file, function, fault.params
    if not file.lower().endswith(".py"):
        return MlirCase(
            *identity,
            tags=(FAULTS,),
            about=fault.title,
            time_limit=fault.timeout,
            toolchain=toolchain,
        )
    return PythonCase(
        *identity,
        tags=(FAULTS,),
        about=fault.title,
        time_limit=fault.timeout,
        export_options=fault.export_options,
    )
