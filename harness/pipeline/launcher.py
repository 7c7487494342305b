"""Supports a launcher: a command, such as an emulator or container, that wraps iree-run-module."""

from dataclasses import replace

from harness.backends.base import Target
from harness.core.cell import Settings
from harness.iree import runtime
from harness.iree.toolchain import Toolchain
from harness.system import host


def start_error(toolchain: Toolchain) -> str | None:
    """Returns why the runtime does not start under its launcher, or None if it does."""
    answer = runtime.query(toolchain, "--list_drivers")
    if answer.returncode == 0 and "HAL drivers" in answer.output:
        return None
    silence = "no answer" if answer.timed_out else f"exit status {answer.returncode}"
    said = answer.output.strip().split("\n")[-1][:200] or silence
    return f"the launcher `{host.quote(toolchain.launcher)}` does not start the runtime ({said})"


def labelled(target: Target, settings: Settings) -> Target:
    """Marks the device as launched, and as emulated if the user says so: IREE cannot tell."""
    device = target.device
    if device is None or not settings.launcher:
        return target
    driver = f"{device.driver or device.name}, under {host.quote(settings.launcher[:1])}"
    executed_on = "emulated" if settings.launcher_emulates else device.executed_on
    return replace(target, device=replace(device, driver=driver, executed_on=executed_on))
