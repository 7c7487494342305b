"""A kernel's initial state at launch: its arguments and registers."""

from enum import IntEnum
from typing import NamedTuple

from harness.emulator.chips import Family
from harness.emulator.decoder import operands
from harness.emulator.decoder.code_object import Kernel
from harness.emulator.decoder.syntax import Unknown


class Value(IntEnum):
    GIVEN = 0
    ZERO = 1
    GROUP_COUNT = 2
    GROUP_SIZE = 3
    GRID_DIMENSIONS = 4
    DYNAMIC_LDS_BYTES = 5
    ABSENT_SERVICE = 6  # a pointer whose dereference is reported as unsupported
    PACKET_ADDRESS = 7
    ARGUMENTS_ADDRESS = 8
    ARGUMENT_DWORD = 9
    GROUP_ID = 10
    SCRATCH_BYTES = 11
    GROUP_Y_AND_Z = 12
    WAVE_NUMBER = 13  # shifted left by `which`


class Setting(NamedTuple):
    place: int  # a byte offset in the arguments, or a scalar register
    size: int
    value: Value
    which: int = 0


_PER_AXIS = {"block_count": Value.GROUP_COUNT, "group_size": Value.GROUP_SIZE}
_PER_AXIS |= {"remainder": Value.ZERO, "global_offset": Value.ZERO}
_SERVICES = ("printf_buffer", "hostcall_buffer", "heap_v1", "default_queue", "queue_ptr")
_MORE_SERVICES = ("completion_action", "multigrid_sync_arg")
_HIDDEN = {
    **{f"{name}_{axis}": (v, n) for name, v in _PER_AXIS.items() for n, axis in enumerate("xyz")},
    **dict.fromkeys(_SERVICES + _MORE_SERVICES, (Value.ABSENT_SERVICE, 0)),
    "grid_dims": (Value.GRID_DIMENSIONS, 0),
    "dynamic_lds_size": (Value.DYNAMIC_LDS_BYTES, 0),
    "none": (Value.ZERO, 0),
}
# Keyed by bit in the code properties, which is also their order in the registers.
_USER_REGISTERS = {
    1: (8, Value.PACKET_ADDRESS),
    2: (8, Value.ABSENT_SERVICE),
    3: (8, Value.ARGUMENTS_ADDRESS),
    4: (8, Value.ZERO),
    6: (4, Value.SCRATCH_BYTES),
}
_UNKNOWN_PROPERTIES = {0: "a scratch buffer", 5: "its own scratch set-up", 11: "a dynamic stack"}
_RDNA4_REGISTERS = [
    Setting(operands.GROUP_X, 4, Value.GROUP_ID),
    Setting(operands.GROUP_Y_AND_Z, 4, Value.GROUP_Y_AND_Z),
    Setting(operands.WAVE_NUMBER, 4, Value.WAVE_NUMBER, 25),
]
# Firmware that preloads arguments skips the code that would load them.
_PRELOAD_PROLOGUE_BYTES = 256


def _field(word: int, start: int, width: int = 1) -> int:
    return word >> start & (1 << width) - 1


def lanes(kernel: Kernel) -> int:
    return 32 if _field(kernel.code_properties, 10) else 64


def first_address(kernel: Kernel) -> int:
    return kernel.entry + _PRELOAD_PROLOGUE_BYTES * bool(_field(kernel.kernarg_preload, 0, 7))


def id_dimensions(kernel: Kernel) -> int:
    return min(_field(kernel.rsrc2, 11, 2), 2) + 1


def initial_mode(kernel: Kernel, family: Family) -> int:
    rounding, saturates_f16 = _field(kernel.rsrc1, 12, 4), _field(kernel.rsrc1, 26)
    clamps_nan, is_ieee = _field(kernel.rsrc1, 21), _field(kernel.rsrc1, 23)
    if family is Family.RDNA4:  # which has other uses for those two bits
        clamps_nan, is_ieee = 1, 0
    if rounding or saturates_f16 or not clamps_nan:
        raise Unknown("the kernel's floating-point mode")
    return _field(kernel.rsrc1, 12, 8) | clamps_nan << 8 | is_ieee << 9


def argument_settings(kernel: Kernel) -> list[Setting]:
    settings, given = [], 0
    for argument in kernel.metadata.get(".args", ()):
        kind, place = argument[".value_kind"], (argument[".offset"], argument[".size"])
        if kind in ("global_buffer", "by_value"):
            settings.append(Setting(*place, Value.GIVEN, given))
            given += 1
        elif hidden := _HIDDEN.get(kind.removeprefix("hidden_")):
            settings.append(Setting(*place, *hidden))
        else:
            raise Unknown(f"the kernel argument {kind}")
    return settings


def register_settings(kernel: Kernel, family: Family) -> list[Setting]:
    for bit, what in _UNKNOWN_PROPERTIES.items():
        if _field(kernel.code_properties, bit):
            raise Unknown(f"a kernel with {what}")
    if _field(kernel.rsrc2, 10):
        raise Unknown("a kernel that reads the workgroup information register")
    settings, register = [], 0
    for bit, (size, value) in _USER_REGISTERS.items():
        if _field(kernel.code_properties, bit):
            settings.append(Setting(register, size, value))
            register += size // 4
    first = _field(kernel.kernarg_preload, 7, 9)
    for n in range(_field(kernel.kernarg_preload, 0, 7)):
        settings.append(Setting(register + n, 4, Value.ARGUMENT_DWORD, first + n))
    if family is Family.RDNA4:
        return settings + _RDNA4_REGISTERS
    axes = [axis for axis in range(3) if _field(kernel.rsrc2, 7 + axis)]
    after_user = _field(kernel.rsrc2, 1, 5)
    return settings + [Setting(after_user + n, 4, Value.GROUP_ID, a) for n, a in enumerate(axes)]
