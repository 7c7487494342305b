"""A private copy of Mesa's software Vulkan driver, for machines that have no Vulkan device."""

import os

from harness.backends.conda import PrivateCopy
from harness.system import host

BY_HAND = "install mesa-vulkan-drivers and libvulkan1"
COPY = PrivateCopy("lavapipe", ("mesa-lavapipe", "libvulkan-loader"), 80, BY_HAND)


def environment() -> dict[str, str] | None:
    """Returns the environment that selects the private copy, or None if it is not installed."""
    loader = COPY.directory / "loader"
    manifest = next(COPY.directory.glob("share/vulkan/icd.d/lvp*.json"), None)
    if not manifest or not (loader / host.VULKAN_LOADER).exists():
        return None
    search = filter(None, [str(loader), os.environ.get(host.LIBRARY_PATH)])
    return {"VK_DRIVER_FILES": str(manifest), host.LIBRARY_PATH: os.pathsep.join(search)}


def install() -> None:
    COPY.install(_isolate_loader)


def _isolate_loader() -> None:
    """Links the loader into its own directory, so conda's libraries do not shadow the system's."""
    loader = COPY.directory / "loader"
    loader.mkdir()
    (loader / host.VULKAN_LOADER).symlink_to(f"../lib/{host.VULKAN_LOADER}")
