"""What the window can export of a run."""

from typing import NamedTuple

from qtquant.export.destination import Content


class Export(NamedTuple):
    content: Content
    # The file dialog's.
    filters: str
    # How the proposed name ends.
    ending: str


MODEL = Export(Content.MODEL, "TFLite model (*.tflite)", ".tflite")
C_ARRAY = Export(Content.MODEL, "C++ source and header (*.cc);;C source and header (*.c)", ".cc")
FIRMWARE = Export(Content.MODEL, "Firmware library for CMake and Arduino (*.zip)", ".zip")
COMPILED = Export(Content.COMPILED_MODEL, "Compiled model (*.tflite);;C++ source and header (*.cc)", "_vela.tflite")
REPORT = Export(Content.REPORT, "Web page (*.html);;JSON (*.json)", ".html")
LAYERS = Export(Content.REPORT, "CSV (*.csv)", ".csv")
