"""What to write, and where."""

from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from qtquant.errors import FileError

_C_SUFFIXES = (".c", ".cc", ".cpp", ".h")
_REPORT_SUFFIXES = (".html", ".htm", ".json", ".csv")
SNIPPET_SUFFIXES = (".py", ".cc", ".cpp", ".kt")


class Content(Enum):
    # The path's suffix chooses among a `.tflite`, C source and a firmware library.
    MODEL = auto()
    # The same, as the target's compiler leaves it.
    COMPILED_MODEL = auto()
    # The suffix chooses among HTML, JSON, and CSV for the layers.
    REPORT = auto()
    RECIPE = auto()
    # Code that calls the model. The suffix chooses the language.
    SNIPPET = auto()


@dataclass(frozen=True)
class Destination:
    path: Path
    content: Content

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def is_c_source(self) -> bool:
        return self.content in (Content.MODEL, Content.COMPILED_MODEL) and self.suffix in _C_SUFFIXES

    @property
    def is_firmware(self) -> bool:
        return self.content in (Content.MODEL, Content.COMPILED_MODEL) and self.suffix == ".zip"

    @property
    def is_for_micro(self) -> bool:
        return self.is_c_source or self.is_firmware

    def paths(self) -> list[Path]:
        """The files that it stands for: C source comes with its header. Refuses a name that cannot serve."""
        path = self.path
        if self.content is Content.REPORT and self.suffix not in _REPORT_SUFFIXES:
            raise FileError(f"{path}: a report's name must end in .html, .json or .csv")
        if self.content is Content.SNIPPET and self.suffix not in SNIPPET_SUFFIXES:
            raise FileError(f"{path}: a snippet's name must end in .py, .cc or .kt")
        if not self.is_c_source:
            return [path]
        if any(character in path.name for character in '"\\\n'):
            raise FileError(f"{path}: C cannot include a file of that name")
        return [path.with_suffix(".c") if self.suffix == ".h" else path, path.with_suffix(".h")]
