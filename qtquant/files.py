"""Writing files so that a failure leaves what was there."""

import contextlib
import os
import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path

from qtquant.errors import FileError


def check_destination(path: Path, sources: Iterable[Path] = ()) -> None:
    """Refuses a path that cannot be written, or that is one of `sources` or lies in a SavedModel of theirs."""
    if path.is_dir():
        raise FileError(f"{path}: is a folder; give a file name")
    if not path.parent.is_dir():
        raise FileError(f"{path}: the folder {path.parent} does not exist")
    if not os.access(path.parent, os.W_OK):
        raise FileError(f"{path}: the folder {path.parent} is read-only")
    if not path.exists():
        return
    for source in filter(Path.exists, sources):
        if path.samefile(source) or path.resolve().is_relative_to(source.resolve()):
            raise FileError(f"{path}: would overwrite the source {source.name}; choose another name")


def write_atomically(path: Path, content: bytes, sources: Iterable[Path] = ()) -> None:
    write_all({path: content}, sources)


def write_all(files: Mapping[Path, bytes], sources: Iterable[Path] = ()) -> None:
    """Writes every file in full before any takes its place, so that a full disk leaves none of them."""
    sources, partials = list(sources), dict[Path, Path]()
    for path in files:
        check_destination(path, sources)
    try:
        for path, content in files.items():
            if path.exists() and not path.is_file():
                # Renaming over a device or a pipe, such as /dev/null, would replace it.
                path.write_bytes(content)
                continue
            partials[path] = path.resolve().with_name(f".qtquant-{secrets.token_hex(4)}.partial")
            with partials[path].open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path, partial in partials.items():
            partial.replace(path.resolve())
    except OSError as error:
        raise FileError(f"{path}: cannot be written: {error.strerror}") from error
    finally:
        for partial in partials.values():
            with contextlib.suppress(OSError):
                partial.unlink()
