"""TensorFlow's errors, which run to pages, as one line. It imports no TensorFlow."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qtquant.errors import ModelError, QtquantError, RunError


@contextmanager
def explaining(path: Path) -> Iterator[None]:
    """For loading and converting the model at that path."""
    try:
        yield
    except (QtquantError, MemoryError):
        raise
    # Keras has no error type of its own, and a model that may run its code can raise anything.
    except Exception as error:
        raise ModelError(f"{path}: {_explanation(error)}", _plain(error)) from error


@contextmanager
def running() -> Iterator[None]:
    """For calling a model that has loaded."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise RunError(f"TensorFlow cannot run it: {_first_line(error)}", _plain(error)) from error


def _explanation(error: Exception) -> str:
    # TensorFlow tells these two apart only in its words.
    text = _plain(error)
    if unknown := re.search(r"(?:Unknown \w+(?: function)?:|Could not locate \w+) '?([\w>]+)", text):
        return (
            f"has the custom layer or function '{unknown[1]}', whose code is not in the file; "
            "where that code is, export the model as a SavedModel or .tflite"
        )
    if missing := re.search(r"(?:TF Select|Custom) ops: (.*)", text):
        return f"uses operations that TFLite lacks: {missing[1]}"
    return f"TensorFlow cannot import the model: {_first_line(error)}"


def _plain(error: Exception) -> str:
    """Without a terminal's colour codes."""
    return re.sub(r"\x1b\[[0-9;]*m", "", str(error))


def _first_line(error: Exception) -> str:
    return _plain(error).strip().partition("\n")[0][:200] or type(error).__name__
