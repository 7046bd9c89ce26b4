"""Whether Qt can open a window here. It would abort the process rather than say."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from qtquant.errors import QtquantError

_DEBIAN_NAMES = {
    "libX11-xcb.so.1": "libx11-xcb1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libgthread-2.0.so.0": "libglib2.0-0",
}


def has_display() -> bool:
    if sys.platform != "linux":
        return True
    return any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))


def packages_for(ldd_output: str) -> list[str]:
    """The Debian packages that hold the libraries that `ldd` did not find."""
    packages = set()
    for library, stem, version in re.findall(r"((lib\S+)\.so\.(\d+)) => not found", ldd_output):
        # Debian puts a hyphen between a name that ends in a digit and its version.
        separator = "-" if stem[-1].isdigit() else ""
        packages.add(_DEBIAN_NAMES.get(library, f"{stem.lower()}{separator}{version}"))
    return sorted(packages)


def check_libraries() -> None:
    """Raises with the packages that Qt's X11 plugin lacks. Qt's own message names one library, whichever is missing."""
    uses_x11 = sys.platform == "linux" and os.environ.get("QT_QPA_PLATFORM", "xcb") == "xcb"
    spec = importlib.util.find_spec("PySide6")
    if not (uses_x11 and spec and spec.origin and shutil.which("ldd")):
        return
    plugin = Path(spec.origin).parent / "Qt" / "plugins" / "platforms" / "libqxcb.so"
    ldd = subprocess.run(["ldd", plugin], capture_output=True, text=True, check=False)
    if packages := packages_for(ldd.stdout):
        raise QtquantError(f"Qt lacks system libraries; on Debian or Ubuntu: sudo apt install {' '.join(packages)}")
