"""Commands as text to paste into this computer's shell: PowerShell on Windows, and a POSIX one elsewhere."""

import re
import shlex
import sys
from collections.abc import Iterable

_PLAIN_IN_POWERSHELL = re.compile(r"(--?|\w)[\w=./\\:-]*", re.ASCII)
# PowerShell takes the typographic ones for quotes too.
_SINGLE_QUOTE = re.compile("['\u2018\u2019\u201a\u201b]")
_TOML_STRING = re.compile(r'"([^"\\]*(?:\\.[^"\\]*)*)"')


def command_text(words: Iterable[str]) -> str:
    return powershell_text(words) if sys.platform == "win32" else shlex.join(words)


def powershell_text(words: Iterable[str]) -> str:
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    if _PLAIN_IN_POWERSHELL.fullmatch(word):
        return word
    # Before version 7.3 it drops the double quotes in an argument. Only settings have any, and TOML takes single ones.
    word = _TOML_STRING.sub(lambda found: found[0] if {*found[1]} & {"'", "\\"} else f"'{found[1]}'", word)
    return "'" + _SINGLE_QUOTE.sub(r"\g<0>\g<0>", word) + "'"
