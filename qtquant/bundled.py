"""Where the files under `resources/` are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent

# A wheel holds them inside the package; a checkout, beside it.
RESOURCES = _PACKAGE / "resources" if (_PACKAGE / "resources").is_dir() else _PACKAGE.parent / "resources"
