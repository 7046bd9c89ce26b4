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
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")))


def packages_for(ldd_output: str) -> list[str]:
    """The Debian packages that hold the libraries that `ldd` did not find."""
    packages = set()
    for library, stem, version in re.findall(r"((lib\S+)\.so\.(\d+)) => not found", ldd_output):
        packages.add(_DEBIAN_NAMES.get(library) or f"{stem.lower()}{'-' if stem[-1].isdigit() else ''}{version}")
    return sorted(packages)


def check_libraries() -> None:
    """Qt's own message names one library, whichever is missing."""
    spec = importlib.util.find_spec("PySide6")
    if (
        sys.platform != "linux"
        or os.environ.get("QT_QPA_PLATFORM", "xcb") != "xcb"
        or not (spec and spec.origin and shutil.which("ldd"))
    ):
        return
    plugin = Path(spec.origin).parent / "Qt" / "plugins" / "platforms" / "libqxcb.so"
    if packages := packages_for(subprocess.run(["ldd", plugin], capture_output=True, text=True, check=False).stdout):
        raise QtquantError(f"Qt lacks system libraries; on Debian or Ubuntu: sudo apt install {' '.join(packages)}")
