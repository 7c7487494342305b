"""The surroundings that a case runs in: this machine's, or the client's on a cluster worker."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.frontend.catalogue import pure_files


@dataclass(frozen=True)
class CaseEnvironment:
    cwd: str
    env: Mapping[str, str]
    path: tuple[str, ...]
    pure_files: frozenset[str]
    root: str = ""  # on a cluster worker, the directory that stands for the client's /

    @classmethod
    def here(cls) -> "CaseEnvironment":
        return cls(str(Path.cwd()), os.environ, tuple(sys.path), pure_files())

    def placed(self, file: str) -> str:
        return str(self.root / Path(file).relative_to(Path(file).anchor)) if self.root else file
