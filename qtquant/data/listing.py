"""The files in a folder, and finding one of them by name."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from qtquant.data.ordering import natural_key


def list_files(folder: Path) -> list[str]:
    """The relative paths of the files at any depth that are not hidden, in natural order."""
    files = []
    visited = set()
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        real_parent = Path(parent).resolve()
        if real_parent in visited:
            # Links can lead to a folder twice, or round in a circle.
            subfolders.clear()
            continue
        visited.add(real_parent)
        subfolders[:] = [name for name in subfolders if not name.startswith(".") and name != "__MACOSX"]
        relative_parent = Path(parent).relative_to(folder)
        files += [(relative_parent / name).as_posix() for name in names if not name.startswith(".")]
    return sorted(files, key=natural_key)


def with_suffix(files: Iterable[str], *suffixes: str) -> list[str]:
    return [name for name in files if name.lower().endswith(suffixes)]


def top_folder(file: str) -> str:
    """Of a relative path. Empty for a file that lies in none."""
    return file.partition("/")[0] if "/" in file else ""


class FileIndex:
    """Finds a file by its path, its name or its stem, in any case."""

    def __init__(self, files: Sequence[str]) -> None:
        # None marks a spelling that several files share.
        self._positions: dict[str, int | None] = {}
        for position, file in enumerate(files):
            path = self._normalized(file)
            for spelling in {str(path), path.name, path.stem}:
                self._positions[spelling] = None if spelling in self._positions else position

    def find(self, cell: str) -> int | None:
        """The position of the one file that the cell names."""
        if not cell:
            return None
        path = self._normalized(cell)
        if str(path) in self._positions:
            return self._positions[str(path)]
        return self._positions.get(path.name)

    @staticmethod
    def _normalized(name: str) -> PurePosixPath:
        return PurePosixPath(normalize("NFC", name.replace("\\", "/")).casefold())
