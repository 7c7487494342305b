"""The host's CPU."""

from collections.abc import Sequence

from harness.backends.base import Backend, Device, Target
from harness.core.errors import UsageError
from harness.iree.toolchain import Toolchain
from harness.system import host


class LlvmCpu(Backend):
    name = "llvm-cpu"
    aliases = ("cpu",)
    drivers = ("local-task", "local-sync")

    def devices(self, toolchain: Toolchain) -> Sequence[Device]:
        return [self.chosen_device("local-task", toolchain)]

    def chosen_device(self, uri: str, toolchain: Toolchain) -> Device:
        return Device(uri, host.cpu_name(), "hardware", driver=uri.partition(":")[0])

    def targets(
        self, named: str | None, devices: Sequence[Device], toolchain: Toolchain, *, chosen: bool
    ) -> list[Target]:
        if named not in (None, "host"):
            raise UsageError(
                f"llvm-cpu compiles for the host and takes no target. For another CPU, "
                f"add --flag=--iree-llvmcpu-target-cpu={named}."
            )
        flags = ("--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=host")
        return [Target("host", self.name, flags, next(iter(devices), None))]

    def thread_limit(self, threads: int) -> tuple[list[str], dict[str, str]]:
        # Unlike the max-count flag, this one leaves threads unpinned, so cells do not share a core.
        return [f"--task_topology_group_count={min(threads, 64)}"], {}
