"""Where the package's log goes. As a library it goes nowhere; the command and the window give it a place."""

import logging
from logging.handlers import RotatingFileHandler
from pathlib import Path

_FORMAT = logging.Formatter("%(asctime)s %(levelname)-7s %(name)s: %(message)s")
_FILE_BYTES = 1 << 20
_TERMINAL = logging.StreamHandler()


def log_to_terminal() -> None:
    """Everything, on standard error."""
    _add(_TERMINAL)


def log_to_file(path: Path) -> logging.Handler:
    """Everything, in a file of bounded size with one older file beside it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return _add(RotatingFileHandler(path, maxBytes=_FILE_BYTES, backupCount=1, encoding="utf-8", errors="replace"))


def _add(handler: logging.Handler) -> logging.Handler:
    handler.setFormatter(_FORMAT)
    log = logging.getLogger("qtquant")
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    return handler
