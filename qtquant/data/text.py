"""Text, JSON and YAML files, with errors that name the file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import webencodings  # type: ignore[import-untyped]

from qtquant.errors import DataError
from qtquant.wording import size_text

_START_BYTES = 64 << 10
_MOST_YAML_BYTES = 16 << 20


def read_text(path: Path, most_bytes: int | None = None, save_as: str = "UTF-8") -> str:
    if most_bytes and (size := path.stat().st_size) > most_bytes:
        raise DataError(f"{path}: has {size_text(size)}; the limit for such a file is {size_text(most_bytes)}")
    try:
        # A byte order mark overrides the encoding given here.
        text, _ = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        raise DataError(f"{path}: is not UTF-8 text; save it as {save_as}") from error
    return str(text)


def read_start(path: Path) -> str:
    """Enough to tell what kind of file it is. It may end within a character."""
    with path.open("rb") as file:
        text, _ = webencodings.decode(file.read(_START_BYTES), "utf-8", errors="replace")
    return str(text)


def read_yaml(path: Path) -> Mapping[str, Any]:
    """Every value is text, so that a class named "no" or "on" stays a name."""
    import yaml

    try:
        content = yaml.load(read_text(path, _MOST_YAML_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise DataError(f"{path}: is not valid YAML: {' '.join(str(error).split())}") from error
    return {str(key).lower(): value for key, value in content.items()} if isinstance(content, dict) else {}


def read_json(path: Path, most_bytes: int) -> Any:
    try:
        return json.loads(read_text(path, most_bytes))
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path}: is not valid JSON: {error}") from error
