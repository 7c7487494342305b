from harness.backends import emulated
from tests.conftest import require


def required_emulator():
    try:
        return emulated.emulator()
    except emulated.Unavailable as reason:
        return require(False, f"the emulator, but {reason}")
