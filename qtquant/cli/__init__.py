"""The `qtquant` command. It parses and prints; a worker process does the rest, so that a crash is one clear line."""

import codecs
import io
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from qtquant.cli.dispatch import perform
from qtquant.cli.requests import CompareRequest, ConvertRequest, ExportRequest, InspectRequest, Request
from qtquant.cli.terminal import TerminalProgress, show, show_error
from qtquant.errors import QtquantError
from qtquant.logs import log_to_terminal
from qtquant.progress import Stopped
from qtquant.search.limits import Limit, Measure
from qtquant.version import __version__

F = TypeVar("F", bound=Callable[..., Any])
_PATH = click.Path(path_type=Path, readable=False)
_NOT_GOOD, _BAD_INPUT, _INTERRUPTED = 1, 2, 130
_PLAIN_SIGNS = {"−": "-", "–": "-", "×": "x", "±": "+/-", "≥": ">=", "≤": "<=", "→": "->", "…": "..."}

_settings = click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="Change a recipe key. VALUE is TOML or a bare word."
)
_output = click.option(
    "-o",
    "--output",
    type=_PATH,
    required=True,
    help="A .tflite, a .zip for a firmware library, or a .c or .cc for a C array.",
)
_snippet = click.option("--snippet", type=_PATH, help="Also write code that calls the model: .py, .cc or .kt.")
_allow_code = click.option("--allow-code", is_flag=True, help="Let the model run its own code, such as a Lambda layer.")
_as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _size(text: str) -> int:
    from qtquant.recipe.boards import parse_size

    size = parse_size(text.removeprefix("+").replace("_", ""))
    if not isinstance(size, int) or size < 1:
        raise ValueError("should be at least one byte")
    return size


def _log_if(context: click.Context, option: click.Parameter, verbose: bool) -> None:
    if verbose:
        log_to_terminal()


_VERBOSE_FLAGS = ("-v", "--verbose")
_verbose = click.option(
    *_VERBOSE_FLAGS, is_flag=True, expose_value=False, callback=_log_if, help="Log each step on standard error."
)


def _conversion_options(function: F) -> F:
    options = [
        click.argument("model", type=_PATH),
        _output,
        click.option(
            "--preset",
            metavar="NAME",
            help="int8 (default), int8-fast, int4, int16x8, dynamic, dynamic-int4, weight-only, float16, float or tvm.",
        ),
        click.option("--recipe", type=_PATH, help="A recipe file, in place of a preset."),
        _settings,
        click.option("--data", type=_PATH, help="Samples that calibrate."),
        click.option("--eval", "evaluation", type=_PATH, help="Samples that measure the result."),
        click.option("--report", type=_PATH, help="Also write a report: .html, .json, or .csv for the layers."),
        click.option("--save-recipe", type=_PATH, help="Also write the recipe that gives this result."),
        _snippet,
        click.option("--vela", "compiled", is_flag=True, help="Write the model as Vela compiles it for the target."),
        click.option("--check", is_flag=True, help="Exit with 1, after writing the files, unless the verdict is good."),
        _allow_code,
        _verbose,
    ]
    for option in reversed(options):
        function = option(function)
    return function


class _Commands(click.Group):
    """Anything that is no command opens the window."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        first = next((word for word in args if word not in _VERBOSE_FLAGS), None)
        known = first in (*self.commands, "--help", "-h", "--version")
        return super().parse_args(ctx, args if known else ["open", *args])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="qtquant")
@_verbose
def commands() -> None:
    """Turn a trained model into the smallest accurate .tflite that its target can run.

    Without a command, as in 'qtquant model.keras --data images', it opens the window.
    """


@commands.command("open")
@click.argument("path", type=_PATH, required=False)
@click.option("--data", type=_PATH, help="Samples that calibrate.")
@click.option(
    "--example", is_flag=True, help="Open the example and convert it; in the terminal if there is no display."
)
@_verbose
def open_window(path: Path | None, data: Path | None, example: bool) -> None:
    """Open the window, on a model or project if one is given."""
    from qtquant.gui.platform import check_libraries, has_display

    if path and not path.exists():
        raise QtquantError(f"{path}: no such file or command; see qtquant --help")
    if example and (path or data):
        raise click.UsageError("--example brings its own model and data")
    if not has_display():
        if not example:
            raise QtquantError("there is no display for the window; see qtquant --help for the commands")
        _perform(ConvertRequest.for_example())
        return
    check_libraries()
    from qtquant.gui.application import run

    sys.exit(run(path, data, example))


@commands.command()
@_conversion_options
def convert(**options: Any) -> None:
    """Convert an .onnx, .tflite, .keras, .h5 or SavedModel."""
    _perform(ConvertRequest(**options))


@commands.command()
@_conversion_options
@click.option("--max-bytes", type=_size, metavar="SIZE", help="The most flash to allow, as 307200 or 300KiB.")
@click.option("--max-ram", type=_size, metavar="SIZE", help="The most RAM to allow, on Micro or an Ethos-U.")
@click.option("--min-sqnr", type=float, metavar="DB", help="The least SQNR to allow.")
@click.option("--max-drop", type=float, metavar="POINTS", help="The most of the task's score to lose.")
def tune(
    max_bytes: int | None, max_ram: int | None, min_sqnr: float | None, max_drop: float | None, **options: Any
) -> None:
    """Find the most accurate result that fits, or the smallest that is accurate enough.

    Give any of the limits together. The device's flash and RAM always hold too, so a board alone is enough.
    """
    values = {Measure.FLASH: max_bytes, Measure.RAM: max_ram, Measure.SQNR: min_sqnr, Measure.DROP: max_drop}
    if not options["data"]:
        raise click.UsageError("tuning needs --data")
    limits = tuple(Limit(measure, value) for measure, value in values.items() if value is not None)
    _perform(ConvertRequest(**options, limits=limits))


@commands.command()
@_as_json
def boards(as_json: bool) -> None:
    """List the boards that device.board knows."""
    from qtquant.cli.boards import list_boards

    show(list_boards(as_json=as_json))


@commands.command()
@click.argument("models", type=_PATH, nargs=-1, required=True)
@click.option("--data", type=_PATH, required=True, help="Samples to measure on.")
@_settings
@_as_json
@_allow_code
@_verbose
def compare(**options: Any) -> None:
    """Measure models side by side, against the first."""
    _perform(CompareRequest(**options))


@commands.command()
@click.argument("model", type=_PATH)
@_output
@_snippet
@_settings
@_verbose
def export(**options: Any) -> None:
    """Package a finished .tflite as it is, byte for byte."""
    _perform(ExportRequest(**options))


@commands.command()
@click.argument("path", type=_PATH, metavar="MODEL|PROJECT")
@_settings
@_as_json
@_allow_code
@_verbose
def inspect(**options: Any) -> None:
    """Show a model's inputs, outputs and layers, or a project's runs."""
    _perform(InspectRequest(**options))


def _perform(request: Request) -> None:
    from qtquant.process.worker import Worker

    with Worker() as worker, TerminalProgress() as progress:
        outcome = worker.run(perform, request, progress=progress)
    if outcome.files:
        outcome.files.write()
    show(outcome)
    if outcome.failed_check:
        sys.exit(_NOT_GOOD)


def _plainer(error: UnicodeError) -> tuple[str, int]:
    """For an encoding that lacks our signs, as a pipe's does on Windows. A figure must not lose its minus."""
    assert isinstance(error, UnicodeEncodeError)
    return "".join(_PLAIN_SIGNS.get(sign, "?") for sign in error.object[error.start : error.end]), error.end


def main() -> None:
    codecs.register_error("plainer", _plainer)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="plainer")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        commands(standalone_mode=False, prog_name="qtquant")
    except QtquantError as error:
        show_error(error)
        sys.exit(_BAD_INPUT)
    except click.ClickException as error:
        show_error(QtquantError(error.format_message()))
        sys.exit(_BAD_INPUT)
    except (Stopped, KeyboardInterrupt, click.Abort):
        click.echo("qtquant: stopped; nothing was written", err=True)
        sys.exit(_INTERRUPTED)
