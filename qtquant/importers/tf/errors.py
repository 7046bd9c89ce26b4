"""TensorFlow's errors, which run to pages, as one line. It imports no TensorFlow."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qtquant.errors import ModelError, QtquantError, RunError

_SAVE_AGAIN = "where the model was made, save it again with model.export(), and open that folder"


class Unsupported(ValueError):
    """A refusal in our own words, which say what to do. `explaining` puts the file's name before them."""


class UnsupportedOperation(Unsupported):
    """`reason` goes on from the name of the layer that holds the TensorFlow operation of that name."""

    def __init__(self, operation: str, reason: str) -> None:
        self.operation, self.reason = operation, reason
        # Keras names a scope after each layer, and a call adds scopes that mean nothing to the user.
        scopes = [scope for scope in operation.split("/") if scope and "PartitionedCall" not in scope]
        subject = f"the layer at '{'/'.join(scopes)}'" if scopes else "a layer"
        super().__init__(f"{subject} {reason}")


class OpenLoop(UnsupportedOperation):
    def __init__(self, operation: str) -> None:
        super().__init__(operation, "loops over open sizes; fix them with data.shapes, or open the model's .keras file")


@contextmanager
def explaining(path: Path) -> Iterator[None]:
    """For loading and converting the model at that path."""
    try:
        yield
    except (QtquantError, MemoryError):
        raise
    # Keras has no error type of its own, and a model that may run its code can raise anything.
    except Exception as error:
        raise ModelError(f"{path}: {_explanation(error)}", _plain(error.__cause__ or error)) from error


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
    if isinstance(error, Unsupported):
        return str(error)
    # Keras tells the other cases apart only in its words.
    text = _plain(error)
    if unknown := re.search(r"(?:Unknown \w+(?: function)?:|Could not locate \w+) '?([\w>]+)", text):
        return (
            f"has the custom layer or function '{unknown[1]}', whose code is not in the file; "
            "where that code is, export the model as a SavedModel or .tflite"
        )
    if layer := re.search(r"""(?:[Ll]ayer|deserializing class) ['"]([^'"\n]+)['"]""", text):
        return f"the layer '{layer[1]}' does not load; {_SAVE_AGAIN}"
    return f"TensorFlow cannot import the model; {_SAVE_AGAIN}"


def _plain(error: BaseException) -> str:
    """Without a terminal's colour codes."""
    return re.sub(r"\x1b\[[0-9;]*m", "", str(error))


def _first_line(error: Exception) -> str:
    return _plain(error).strip().partition("\n")[0][:200] or type(error).__name__
