"""Writing files so that a failure leaves what was there, and telling whether a file has changed."""

import hashlib
import os
import secrets
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from qtquant.errors import FileError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".avif")
# A data.yaml and a COCO file list images that lie elsewhere.
INDEX_SUFFIXES = (".yaml", ".yml", ".json")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_SAMPLE_SUFFIXES = (*IMAGE_SUFFIXES, ".npy", ".npz", ".csv", ".tsv")
_SAVED_MODEL_PARTS = ("saved_model.pb", "keras_metadata.pb", "fingerprint.pb", "variables", "assets", "assets.extra")
_LONGEST_NAME = 255
_LAYER_REPORT_START = "name,op,precision,macs,".encode("utf-8-sig")


@dataclass(frozen=True)
class FileVersion:
    """A file or folder as it was at one time. Projects store the hash, so the way it is made never changes."""

    path: Path
    sha256: str
    # Other files that belong to it, such as a model's weights.
    companions: tuple[Path, ...] = field(default=(), compare=False)

    @classmethod
    def of(cls, path: Path, companions: Sequence[Path] = ()) -> Self:
        """A folder's hash covers the names and contents of its visible files."""
        files = [path]
        if path.is_dir():
            files = [file for file in path.rglob("*") if not file.name.startswith(".")]
            # Paths themselves would be sorted without regard to case on Windows.
            files.sort(key=lambda file: file.parts)
        digest = hashlib.sha256()
        for file in filter(Path.is_file, files):
            with file.open("rb") as content:
                digest.update(f"{file.relative_to(path).as_posix()}\0".encode(errors="replace"))
                digest.update(hashlib.file_digest(content, "sha256").digest())
        for file in filter(Path.is_file, companions):
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
        return cls(path.absolute(), digest.hexdigest(), tuple(file.absolute() for file in companions))

    @property
    def files(self) -> tuple[Path, ...]:
        return self.path, *self.companions

    def is_current(self) -> bool:
        return self.path.exists() and self.of(self.path, self.companions) == self


@dataclass(frozen=True)
class FileSet:
    """Files that are to be written together."""

    contents: Mapping[Path, bytes]
    # What they must not overwrite.
    sources: Sequence[Path] = ()

    def write(self) -> None:
        write_all(self.contents, self.sources)


def check_destination(path: Path, sources: Iterable[Path] = ()) -> None:
    """Refuses a path that cannot be written, or that is one of `sources` or a part of one."""
    # Windows would not say so before the writing.
    if len(path.name) > _LONGEST_NAME:
        raise FileError(f"{path.name[:40]}…: the name is too long")
    try:
        _check_writable(path)
        if path.exists():
            _check_not_a_source(path, sources)
    except OSError as error:
        raise _cannot_write(path, error) from error


def _check_writable(path: Path) -> None:
    if path.is_dir():
        raise FileError(f"{path}: is a folder; give a file name")
    if not path.parent.is_dir():
        raise FileError(f"{path}: the folder {path.parent} does not exist")
    if not _is_stream(path) and not os.access(path.parent, os.W_OK):
        raise FileError(f"{path}: the folder {path.parent} is read-only")


def _check_not_a_source(path: Path, sources: Iterable[Path]) -> None:
    for source in filter(Path.exists, sources):
        if path.samefile(source) or _is_part_of(path, source):
            raise FileError(f"{path}: would overwrite the source {source.name}; choose another name")


def _is_stream(path: Path) -> bool:
    """Whether it is a device or a pipe, such as /dev/null. Those are written to, since a rename would replace them."""
    return path.exists() and not path.is_file()


def _cannot_write(path: Path, error: OSError) -> FileError:
    return FileError(f"{path}: cannot be written: {error.strerror}")


def _is_part_of(path: Path, source: Path) -> bool:
    """Whether the file is read as part of that folder. An earlier result that only lies there is not."""
    folder = source.resolve()
    # Either a link in the folder or its target may be the sample.
    for file in (path.resolve(), path.parent.resolve() / path.name):
        if not file.is_relative_to(folder):
            continue
        if (folder / "saved_model.pb").is_file():
            return file.relative_to(folder).parts[0] in _SAVED_MODEL_PARTS
        if file.suffix.lower() in _SAMPLE_SUFFIXES and not is_layer_report(file):
            return True
    return False


def is_layer_report(path: Path) -> bool:
    """Whether it is our own CSV report, which must not pass for the labels of the samples beside it."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_LAYER_REPORT_START)) == _LAYER_REPORT_START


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
                if _is_stream(path):
                    path.write_bytes(content)
                    continue
                # Not in a temporary folder, whose private permissions a file keeps on Windows.
                drafts[path] = path.resolve().with_name(f".qtquant-{secrets.token_hex(8)}")
                cleanup.callback(drafts[path].unlink, missing_ok=True)
                _write_to_disk(drafts[path], content)
            for path, draft in drafts.items():
                draft.replace(path.resolve())
    except OSError as error:
        raise _cannot_write(path, error) from error


def _write_to_disk(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
