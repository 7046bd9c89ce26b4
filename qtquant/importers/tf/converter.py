"""Running TensorFlow's converter: quietly, and with its refusals traced to one operation."""

import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tensorflow.lite.python.convert_phase import ConverterError

from qtquant.formats.tflite import read_tflite
from qtquant.graph import Model
from qtquant.importers.tf.errors import OpenLoop, UnsupportedOperation

_log = logging.getLogger(__name__)


def run_converter(make: Callable[[], Any]) -> Model:
    """`make` returns the converter."""
    logging.getLogger("absl").setLevel(logging.ERROR)
    try:
        with _standard_error_logged():
            return read_tflite(make().convert())
    except ConverterError as error:
        if refusal := _refusal(error):
            raise refusal from error
        raise


def _refusal(error: Any) -> UnsupportedOperation | None:
    if loop := re.search(r'(?:"([^"@]*)[^"]*"]\): )?\'tf\.TensorList\w+\' op', str(error)):
        return OpenLoop(loop[1] or "")
    for entry in error.errors:
        kind = entry.operator.name.removeprefix("tf.")
        # A location starts with the operation's type and a colon, or with its name.
        names = [call.name for call in entry.location.call if call.name and not call.name.endswith(":")]
        if kind in ("", "Const"):
            continue
        name = re.split("[@;]", names[0])[0] if names else ""
        advice = "replace the layer, or do that step outside the model"
        return UnsupportedOperation(name, f"needs the operation {kind} in a form that TFLite lacks; {advice}")
    return None


@contextmanager
def _standard_error_logged() -> Iterator[None]:
    """The converter prints pages from native code, even for an attempt that a second one makes good."""
    try:
        saved = os.dup(2)
    except OSError:
        # A window's process may have no standard error.
        yield
        return
    with tempfile.TemporaryFile() as file:
        os.dup2(file.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)
            file.seek(0)
            if printed := file.read(4000).decode(errors="replace"):
                _log.debug("The converter printed: %s", printed)
