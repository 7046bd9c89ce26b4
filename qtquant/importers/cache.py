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
from qtquant.errors import FileError
from qtquant.files import FileVersion, write_atomically
from qtquant.graph.value_ids import digest
from qtquant.importers.base import ImportOptions
from qtquant.importers.source import Source

_log = logging.getLogger(__name__)
MOST_BYTES = 1 << 30
_SUFFIX = ".import"
_LIBRARIES = ("tensorflow", "keras", "tf_keras", "ai_edge_litert", "numpy")


def recall(version: FileVersion, options: ImportOptions) -> Source | None:
    """Its framework is loaded when it is first run."""
    if not (entry := _entry(version, options)) or not entry.is_file():
        return None
    try:
        source: Source = pickle.loads(gzip.decompress(entry.read_bytes()))
    # A damaged file can fail in any way.
    except Exception as error:
        _log.warning("%s cannot be read, so the model is imported anew: %r", entry, error)
        return None
    with suppress(OSError):
        entry.touch()
    return replace(source, version=version, id=secrets.token_hex())


def remember(source: Source) -> None:
    assert source.version is not None
    weights = sum(each.nbytes for graph in source.model.graphs for each in graph.tensors.values() if each.is_constant)
    if not (entry := _entry(source.version, source.options)) or weights > MOST_BYTES // 2:
        return
    try:
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Uncompressed, for the checksum alone.
        write_atomically(entry, gzip.compress(pickle.dumps(source, pickle.HIGHEST_PROTOCOL), compresslevel=0))
        _drop_oldest(entry.parent)
    except (OSError, FileError) as error:
        _log.warning("The import is not kept for the next time: %s", error)


def _entry(version: FileVersion, options: ImportOptions) -> Path | None:
    folder = os.environ.get("QTQUANT_CACHE") or platformdirs.user_cache_dir("qtquant", appauthor=False)
    # A model's own code may read anything, so its file does not tell what the import will be.
    if folder.lower() == "off" or options.allow_code:
        return None
    # Findings name the file.
    return Path(folder) / (digest(version.sha256, version.path.name, options, _program_stamps()) + _SUFFIX)


def _program_stamps() -> list[object]:
    """They change with any edit or upgrade, which version numbers do not."""
    libraries = [Path(spec.origin) for name in _LIBRARIES if (spec := importlib.util.find_spec(name)) and spec.origin]
    own_files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return [stamp(file) for file in (Path(sys.executable), *libraries, *own_files)]


def _drop_oldest(folder: Path) -> None:
    entries = {entry: entry.stat() for entry in folder.glob(f"*{_SUFFIX}")}
    total = 0
    for entry, status in sorted(entries.items(), key=lambda item: -item[1].st_mtime):
        total += status.st_size
        if total > MOST_BYTES:
            entry.unlink(missing_ok=True)
