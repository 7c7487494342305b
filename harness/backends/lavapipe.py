"""A private copy of Mesa's software Vulkan driver, for machines that have no Vulkan device."""

import asyncio
import os
import shutil
from pathlib import Path

import platformdirs

from harness.system import host
from harness.system.cache import locked
from harness.values.errors import UsageError

PACKAGES = ("mesa-lavapipe", "libvulkan-loader")
BY_HAND = "install mesa-vulkan-drivers and libvulkan1"


def directory() -> Path:
    # Not in the cache: clearing that should not take a backend away.
    return platformdirs.user_data_path("numerics") / "lavapipe"


def environment() -> dict[str, str] | None:
    """What makes a process use the private copy, or None if there is none."""
    loader = directory() / "loader"
    manifest = next(directory().glob("share/vulkan/icd.d/lvp*.json"), None)
    if not manifest or not (loader / host.VULKAN_LOADER).exists():
        return None
    search = filter(None, [str(loader), os.environ.get(host.LIBRARY_PATH)])
    return {"VK_DRIVER_FILES": str(manifest), host.LIBRARY_PATH: os.pathsep.join(search)}


def install() -> None:
    """From conda-forge, which needs no root."""
    if not host.LINUX:
        raise UsageError("lavapipe can be fetched only on Linux. Install your GPU's Vulkan driver.")
    try:
        import rattler
    except ImportError:
        raise UsageError(
            f"fetching lavapipe needs `pip install py-rattler`. Or {BY_HAND}."
        ) from None

    async def fetch() -> None:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], PACKAGES, virtual_packages=machine)
        await rattler.install(records, directory(), show_progress=False)

    with locked(directory()):
        shutil.rmtree(directory(), ignore_errors=True)
        try:
            asyncio.run(fetch())
        except Exception as error:  # rattler's errors share no base class
            reason = str(error).strip().split("\n")[0]
            raise UsageError(f"cannot fetch lavapipe ({reason}). Instead, {BY_HAND}.") from None
        # The loader stands alone on the library path, so that conda's other libraries do not
        # replace the system's.
        (directory() / "loader").mkdir()
        (directory() / "loader" / host.VULKAN_LOADER).symlink_to(f"../lib/{host.VULKAN_LOADER}")
