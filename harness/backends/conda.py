"""Installs programs from conda-forge into a user directory, without root."""

import asyncio
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from harness.core.errors import UsageError
from harness.system import host
from harness.system.cache import locked


@dataclass(frozen=True)
class PrivateCopy:
    name: str
    packages: tuple[str, ...]
    megabytes: int  # to download
    by_hand: str  # how to install it manually instead

    @property
    def directory(self) -> Path:
        # Outside the cache, so that clearing the cache does not disable a backend.
        return platformdirs.user_data_path("numerics") / self.name

    def install(self, finish: Callable[[], None] = lambda: None) -> None:
        if not host.LINUX:
            raise UsageError(f"{self.name} can be fetched only on Linux. Use your GPU's driver.")
        try:
            import rattler
        except ImportError:
            raise UsageError(
                f"fetching {self.name} needs `pip install py-rattler`. Or {self.by_hand}."
            ) from None

        async def fetch() -> None:
            machine = rattler.VirtualPackage.detect()
            records = await rattler.solve(["conda-forge"], self.packages, virtual_packages=machine)
            await rattler.install(records, self.directory, show_progress=False)

        with locked(self.directory):
            shutil.rmtree(self.directory, ignore_errors=True)
            try:
                asyncio.run(fetch())
            except Exception as error:  # rattler's errors share no base class
                reason = str(error).strip().split("\n")[0]
                raise UsageError(
                    f"cannot fetch {self.name} ({reason}). Instead, {self.by_hand}."
                ) from None
            finish()
