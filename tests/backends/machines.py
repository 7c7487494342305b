"""Machines with GPUs, played by a scripted toolchain."""

from dataclasses import dataclass, field

from harness.backends import vulkan
from harness.system.processes import Finished
from tests.scripted import ScriptedToolchain

NO_LIBRARY = "UNAVAILABLE; HIP runtime library 'libamdhip64.so' not available: please install"


@dataclass(frozen=True)
class Machine(ScriptedToolchain):
    """Answers --dump_devices from `listings`, and notes what it compiles for and executes on."""

    listings: dict = field(default_factory=dict, hash=False)
    unknown_targets: tuple[str, ...] = ()
    compiled: list = field(default_factory=list, hash=False)
    devices: list = field(default_factory=list, hash=False)

    def compile(self, arguments, timeout):
        for name in self.unknown_targets:
            if any(word.endswith(f"-target={name}") for word in arguments):
                return Finished(1, f"<unknown>:0: error: Unknown GPU target '{name}'", 0.0, False)
        self.compiled.append(" ".join(arguments))
        return super().compile(arguments, timeout)

    def run(self, arguments, timeout, env=None, cwd=None):
        option, _, value = arguments[0].partition("=")
        if option == "--dump_devices":
            return self.listings.get(value, failing(NO_LIBRARY))
        self.devices.append(value)
        return super().run(arguments, timeout, env, cwd)


def failing(output, status=1):
    return Finished(status, output, 0.0, False)


def listing(driver, *cards):
    """Each card is its UUID, its name and, for HIP or CUDA, its chip or compute capability."""
    key = {"hip": "gpu-arch-name", "cuda": "gpu-compute-capability"}.get(driver)
    blocks = (
        f"# --device={driver}://GPU-{uuid}\n#   {name}\n\n"
        + "".join(f"- {key}: {v}\n" for v in own)
        for uuid, name, *own in cards
    )
    return Finished(0, "".join(blocks), 0.0, False)


def probed(uuid, name, kind="discrete"):
    own = {"uuid": uuid, "name": name, "type": kind, "driver": "a driver", "usable": True}
    return {**vulkan._GENERIC, **own, "max_buffer_bytes": 2**30}
