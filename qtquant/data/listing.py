"""The files in a folder."""

import os
from collections.abc import Iterable
from pathlib import Path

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
