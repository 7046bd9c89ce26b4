"""Writing files so that a failure leaves what was there, and telling whether a file has changed."""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from qtquant.errors import FileError


@dataclass(frozen=True)
class FileVersion:
    """A file or folder as it was at one time. Projects store the hash, so the way it is made never changes."""

    path: Path
    sha256: str

    @classmethod
    def of(cls, path: Path) -> Self:
        """A folder's hash covers the names and contents of its visible files."""
        files = [path]
        if path.is_dir():
            files = [file for file in sorted(path.rglob("*")) if not file.name.startswith(".")]
        digest = hashlib.sha256()
        for file in filter(Path.is_file, files):
            with file.open("rb") as content:
                digest.update(f"{file.relative_to(path).as_posix()}\0".encode(errors="replace"))
                digest.update(hashlib.file_digest(content, "sha256").digest())
        return cls(path.absolute(), digest.hexdigest())

    def is_current(self) -> bool:
        return self.path.exists() and self.of(self.path) == self


@dataclass(frozen=True)
class FileSet:
    """Files that are to be written together."""

    contents: Mapping[Path, bytes]
    # What they must not overwrite.
    sources: Sequence[Path] = ()

    def write(self) -> None:
        write_all(self.contents, self.sources)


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
    sources = list(sources)
    for path in files:
        check_destination(path, sources)
    try:
        with ExitStack() as cleanup:
            drafts = {}
            for path, content in files.items():
                if path.exists() and not path.is_file():
                    # Renaming over a device or a pipe, such as /dev/null, would replace it.
                    path.write_bytes(content)
                    continue
                folder = tempfile.TemporaryDirectory(prefix=".qtquant-", dir=path.resolve().parent)
                drafts[path] = Path(cleanup.enter_context(folder)) / "draft"
                _write_to_disk(drafts[path], content)
            for path, draft in drafts.items():
                draft.replace(path.resolve())
    except OSError as error:
        raise FileError(f"{path}: cannot be written: {error.strerror}") from error


def _write_to_disk(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
