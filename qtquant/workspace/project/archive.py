"""The zip around a project."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from qtquant.errors import FileError
from qtquant.formats import limits
from qtquant.workspace.project import migration
from qtquant.workspace.project.schema import FORMAT_VERSION, Index

SUFFIX = ".qtquant"
_INDEX = "project.json"
# A zip's first member has its name at this offset.
_NAME_OFFSET = 30
# A flipped bit can mark a member as encrypted or oddly compressed, which are RuntimeErrors, or garble its name.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError, KeyError, ValueError)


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


def damaged(path: Path, cause: Exception) -> FileError:
    return FileError(f"{path}: the project is damaged", str(cause))


def unpacked(path: Path) -> tuple[Index, dict[str, bytes]]:
    """The index at today's version, and the other members by name."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(archive, path)
            text = archive.read(_INDEX)
            members = {name: archive.read(name) for name in archive.namelist() if name != _INDEX}
    except OSError as error:
        raise FileError(f"{path}: {error.strerror or 'the project is damaged'}") from error
    except _ZIP_ERRORS as error:
        raise damaged(path, error) from error
    return _index(text, path), members


def _check_size(archive: zipfile.ZipFile, path: Path) -> None:
    unpacked_bytes = sum(member.file_size for member in archive.infolist())
    if unpacked_bytes > 4 * limits.UNPACKED_BYTES or archive.getinfo(_INDEX).file_size > 4 * limits.CONFIG_BYTES:
        raise FileError(f"{path}: unpacks to more than a project can hold")


def _index(text: bytes, path: Path) -> Index:
    try:
        index = json.loads(text)
        while index["version"] in migration.STEPS:
            index = migration.STEPS[index["version"]](index)
        if index["version"] == FORMAT_VERSION:
            return Index.model_validate(index)
    # A migration works on JSON that nothing has checked yet.
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise damaged(path, error) from error
    raise FileError(
        f"{path}: is a project of version {index['version']}; this qtquant reads up to version {FORMAT_VERSION}"
    )
