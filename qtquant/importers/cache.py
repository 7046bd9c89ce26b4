"""Imports that took TensorFlow, kept on disk so that opening the same file again does not.

Nothing here is needed: an entry that is missing, damaged or cannot be written only costs the time of an import.
"""

import gzip
import importlib.util
import logging
import os
import pickle
import secrets
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import platformdirs

from qtquant.data.column import stamp
from qtquant.digest import digest
from qtquant.files import FileVersion
from qtquant.importers.base import ImportOptions
from qtquant.importers.source import Source

_log = logging.getLogger(__name__)
MOST_BYTES = 1 << 30
_SUFFIX = ".import"
_LIBRARIES = ("tensorflow", "keras", "tf_keras", "ai_edge_litert", "numpy")


def _program_stamps() -> list[object]:
    """They change with any edit or upgrade, which version numbers do not."""
    libraries = [Path(spec.origin) for name in _LIBRARIES if (spec := importlib.util.find_spec(name)) and spec.origin]
    own_files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return [stamp(file) for file in (Path(sys.executable), *libraries, *own_files)]


# Taken as the code is loaded, since a window may stay open through an upgrade.
_PROGRAM = digest(_program_stamps())


def recall(version: FileVersion, options: ImportOptions) -> Source | None:
    """Its framework is loaded when it is first run."""
    if not (entry := _entry(version, options)):
        return None
    try:
        with gzip.open(entry) as file:
            # To the end first, which checks the sum.
            file.seek(0, os.SEEK_END)
            file.seek(0)
            source: Source = pickle.load(file)
        entry.touch()
    except FileNotFoundError:
        return None
    # A damaged file can fail in any way.
    except Exception as error:
        _log.warning("%s cannot be read, so the model is imported anew: %r", entry, error)
        return None
    return replace(source, version=version, id=secrets.token_hex())


def remember(source: Source) -> None:
    assert source.version is not None
    weights = sum(each.nbytes for graph in source.model.graphs for each in graph.tensors.values() if each.is_constant)
    if weights > MOST_BYTES // 2 or not (entry := _entry(source.version, source.options)):
        return
    # A draft that is left behind ages out like any entry.
    draft = entry.with_stem(secrets.token_hex())
    try:
        # Uncompressed, for the checksum alone.
        with gzip.open(draft, "wb", compresslevel=0) as file:
            pickle.dump(source, file, pickle.HIGHEST_PROTOCOL)
        draft.replace(entry)
        _drop_oldest(entry.parent)
    except OSError as error:
        _log.warning("The import is not kept for the next time: %s", error)
        with suppress(OSError):
            draft.unlink()


def _entry(version: FileVersion, options: ImportOptions) -> Path | None:
    # A model's own code may read anything, so its file does not tell what the import will be.
    if options.allow_code or not (folder := _private_folder()):
        return None
    # Findings name the file.
    return folder / (digest(version.sha256, version.path.name, options, _PROGRAM) + _SUFFIX)


def _private_folder() -> Path | None:
    """Entries hold the weights, and are pickles, which run code. So nobody else may read or write there."""
    root = Path(os.environ.get("QTQUANT_CACHE") or platformdirs.user_cache_dir("qtquant", appauthor=False))
    if not root.is_absolute():
        return None
    folder = root / "imports"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError as error:
        _log.warning("Imports are not kept: %s", error)
        return None
    if sys.platform != "win32" and (status.st_uid != os.getuid() or status.st_mode & 0o077):
        _log.warning("Imports are not kept: %s is open to other users", folder)
        return None
    return folder


def _drop_oldest(folder: Path) -> None:
    entries = {entry: entry.stat() for entry in folder.glob(f"*{_SUFFIX}")}
    total = 0
    for entry, status in sorted(entries.items(), key=lambda item: -item[1].st_mtime):
        total += status.st_size
        if total > MOST_BYTES:
            entry.unlink(missing_ok=True)
