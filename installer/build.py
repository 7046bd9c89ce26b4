"""Builds the standalone application into `dist/`: an archive, and this system's installer where its tool is."""

import platform
import shutil
import subprocess
import sys
from pathlib import Path

from qtquant import __version__

HERE = Path(__file__).resolve().parent
BUILD, DIST = HERE.parent / "build", HERE.parent / "dist"
# PyInstaller bundles every library but those that belong to the machine's graphics driver and C runtime.
DEPENDS = f"libc6 (>= {platform.libc_ver()[1]}), libegl1, libgl1, libxcb1, fontconfig-config"
DESKTOP_FILES = {
    HERE / "linux" / "qtquant.desktop": "applications/qtquant.desktop",
    HERE / "linux" / "qtquant.xml": "mime/packages/qtquant.xml",
    HERE.parent / "resources" / "icon.svg": "icons/hicolor/scalable/apps/qtquant.svg",
    HERE.parent / "LICENSE": "doc/qtquant/copyright",
}


def freeze() -> Path:
    options = "--noconfirm", "--log-level", "WARN", "--workpath", BUILD / "work", "--distpath", BUILD / "frozen"
    subprocess.run([sys.executable, "-m", "PyInstaller", *options, HERE / "qtquant.spec"], check=True)
    return BUILD / "frozen" / ("qtquant.app" if sys.platform == "darwin" else "qtquant")


def archive(application: Path) -> Path:
    name = DIST / f"qtquant-{__version__}-{platform.system().lower()}-{platform.machine().lower()}"
    if sys.platform == "win32":
        return Path(shutil.make_archive(str(name), "zip", application.parent, application.name))
    subprocess.run(["tar", "-czf", f"{name}.tar.gz", "-C", application.parent, application.name], check=True)
    return Path(f"{name}.tar.gz")


def debian_package(application: Path) -> Path:
    root = BUILD / "debian"
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(application, root / "opt" / "qtquant", symlinks=True)
    for source, place in DESKTOP_FILES.items():
        (root / "usr" / "share" / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, root / "usr" / "share" / place)
    (root / "usr" / "bin").mkdir()
    (root / "usr" / "bin" / "qtquant").symlink_to("/opt/qtquant/qtquant")
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    size = sum(path.lstat().st_size for path in root.rglob("*")) // 1024
    control = (HERE / "linux" / "control").read_text()
    (root / "DEBIAN").mkdir()
    (root / "DEBIAN" / "control").write_text(
        control.format(version=__version__, architecture=architecture, size=size, depends=DEPENDS)
    )
    package = DIST / f"qtquant_{__version__}_{architecture}.deb"
    subprocess.run(["dpkg-deb", "--root-owner-group", "-Zzstd", "--build", root, package], check=True)
    return package


def windows_setup(application: Path) -> Path:
    setup = DIST / f"qtquant-{__version__}-setup.exe"
    values = f"/DVersion={__version__}", f"/DApplication={application}", f"/O{DIST}", f"/F{setup.stem}"
    subprocess.run(["iscc", "/Q", *values, HERE / "windows" / "qtquant.iss"], check=True)
    return setup


def disk_image(application: Path) -> Path:
    root, image = BUILD / "image", DIST / f"qtquant-{__version__}-{platform.machine()}.dmg"
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(application, root / application.name, symlinks=True)
    (root / "Applications").symlink_to("/Applications")
    subprocess.run(["hdiutil", "create", "-ov", "-volname", "qtquant", "-srcfolder", root, image], check=True)
    return image


def main() -> None:
    DIST.mkdir(exist_ok=True)
    application = freeze()
    print(archive(application))
    if sys.platform == "win32":
        tool, make_installer = "iscc", windows_setup
    elif sys.platform == "darwin":
        tool, make_installer = "hdiutil", disk_image
    else:
        tool, make_installer = "dpkg-deb", debian_package
    if shutil.which(tool):
        print(make_installer(application))
    else:
        print(f"There is no installer, because {tool} is not on the path.")


if __name__ == "__main__":
    main()
