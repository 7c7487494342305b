from tests.emulator import (
    test_control,
    test_division,
    test_fp8,
    test_lanes,
    test_matrix,
    test_memory,
    test_modifiers,
    test_packed,
    test_scalar,
    test_scalar_floats,
    test_vector,
)
from tests.emulator.assembly import lines_of
from tests.emulator.machine import decoded, operations

MODULES = [test_control, test_division, test_lanes, test_matrix, test_memory, test_modifiers]
MODULES += [test_fp8, test_packed, test_scalar, test_scalar_floats, test_vector]
SOURCES = [source for module in MODULES for source in module.SOURCES]


def test_every_entry_of_the_tables_is_checked():
    names = {operation.number: name for name, operation in operations().items()}
    checked = {"refuse"}  # what test_decoder.py's unknown instructions become
    for text, chip in lines_of(SOURCES):
        found = [names[one.operation.number] for one in decoded(text, chip)]
        checked.update(found or text.split()[:1])  # a hint decodes to nothing
    assert sorted(operations().keys() - checked) == []
