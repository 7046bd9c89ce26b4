"""The zip around a project."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from qtquant.errors import FileError, ModelError, RecipeError
from qtquant.formats import limits
from qtquant.workspace.project import migration
from qtquant.workspace.project.schema import FORMAT_VERSION, Index

SUFFIX = ".qtquant"
_INDEX = "project.json"
# A zip's first member has its name at this offset.
_NAME_OFFSET = 30
# What the readers of the zip, of the JSON, and of the models and recipes inside raise on bad content.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    ValueError,
    KeyError,
    TypeError,
    ModelError,
    RecipeError,
)


def is_project(path: Path) -> bool:
    """By its name, or by its first member's, so that looking costs the window nothing."""
    if path.suffix.lower() == SUFFIX:
        return True
    try:
        with path.open("rb") as file:
            start = file.read(_NAME_OFFSET + len(_INDEX))
    except OSError:
        return False
    return start.startswith(b"PK") and start.endswith(_INDEX.encode())


def packed(index: Index, members: Mapping[str, bytes]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(_INDEX, index.model_dump_json(), zipfile.ZIP_DEFLATED)
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


@contextmanager
def unpacking(path: Path) -> Iterator[tuple[Index, zipfile.ZipFile]]:
    """The index at today's version, and the archive. Damage that shows inside the block is reported too."""
    try:
        with zipfile.ZipFile(path) as archive:
            yield _read_index(archive, path), archive
    except OSError as error:
        raise FileError(f"{path}: {error.strerror or 'the project is damaged'}") from error
    except _DAMAGE as error:
        raise FileError(f"{path}: the project is damaged", str(error)) from error


def _read_index(archive: zipfile.ZipFile, path: Path) -> Index:
    unpacked_bytes = sum(member.file_size for member in archive.infolist())
    if unpacked_bytes > 4 * limits.UNPACKED_BYTES or archive.getinfo(_INDEX).file_size > 4 * limits.CONFIG_BYTES:
        raise FileError(f"{path}: unpacks to more than a project can hold")
    index = json.loads(archive.read(_INDEX))
    while index["version"] in migration.STEPS:
        index = migration.STEPS[index["version"]](index)
    if index["version"] != FORMAT_VERSION:
        raise FileError(
            f"{path}: is a project of version {index['version']}; this qtquant reads up to version {FORMAT_VERSION}"
        )
    return Index.model_validate(index)
