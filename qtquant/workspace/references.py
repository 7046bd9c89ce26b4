"""Files that a project points to and does not hold."""

import hashlib
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Reference:
    path: Path
    sha256: str

    @classmethod
    def to(cls, path: Path) -> "Reference":
        """A folder's hash covers the names and contents of its visible files."""
        digest = hashlib.sha256()
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file.is_file() and (file == path or not file.name.startswith(".")):
                with file.open("rb") as content:
                    digest.update(f"{file.relative_to(path).as_posix()}\0".encode(errors="replace"))
                    digest.update(hashlib.file_digest(content, "sha256").digest())
        return cls(path.absolute(), digest.hexdigest())
