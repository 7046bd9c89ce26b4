"""Settings as `KEY=VALUE` words, the form that the command line takes."""

import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

import tomli_w

from qtquant.errors import RecipeError
from qtquant.shell import command_text
from qtquant.wording import listed


def parse_value(text: str) -> Any:
    """A TOML value, or else a bare word."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return text.strip()


def parse_assignments(words: Iterable[str]) -> dict[str, Any]:
    values = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals or not key.strip():
            raise RecipeError(f"--set {word}: needs the form KEY=VALUE, such as quantize.weight_bits=4")
        values[key.strip()] = parse_value(text)
    return values


def value_text(value: Any) -> str:
    """On one line, as `parse_value` reads it."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(value_text, value))}]"
    if isinstance(value, dict):
        pairs = (f"{tomli_w.dumps({key: 0}).rpartition(' =')[0]} = {value_text(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    return tomli_w.dumps({"value": value}).partition("= ")[2].strip()


def as_options(values: Mapping[str, Any]) -> list[str]:
    """The command line's words for these changes. TOML has no way to unset a key, so those are left out."""
    words = []
    for key, value in values.items():
        if value is not None:
            words += ["--set", assignment(key, value)]
    return words


def remedy_text(title: str, values: Mapping[str, Any]) -> str:
    """A remedy with the options that make it, quoted for the shell."""
    unset = [key for key, value in values.items() if value is None]
    return f"{title}: {command_text(as_options(values))}" + (f", without {listed(unset)}" if unset else "")


def assignment(key: str, value: Any) -> str:
    bare = isinstance(value, str) and parse_value(value) == value
    return f"{key}={value if bare else value_text(value)}"
