"""From a path to a checked source."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qtquant.errors import ModelError
from qtquant.files import FileVersion
from qtquant.importers.base import ImportOptions
from qtquant.importers.cache import recall, remember
from qtquant.importers.check import check_import
from qtquant.importers.choice import importer_for
from qtquant.importers.sniff import Kind, identify
from qtquant.importers.source import Source, quantization_findings
from qtquant.progress import SILENT, Progress

_log = logging.getLogger(__name__)
_NEED_TENSORFLOW = (Kind.KERAS_ARCHIVE, Kind.KERAS_HDF5, Kind.SAVED_MODEL)


def open_source(path: Path, options: ImportOptions | None = None, progress: Progress = SILENT) -> Source:
    options = options or ImportOptions()
    progress.begin(f"Open {path.name}")
    with _reading(path):
        kind, path = identify(path)
        version = FileVersion.of(path) if kind in _NEED_TENSORFLOW else None
    if version and (source := recall(version, options)):
        _log.info("Opened %s from the cache", path)
        return source
    source = _imported(kind, path, options)
    # Unless it was being written meanwhile.
    if version and source.version == version:
        remember(source)
    return source


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror or 'the file is truncated or damaged'}", repr(error)) from error


def _imported(kind: Kind, path: Path, options: ImportOptions) -> Source:
    with _reading(path):
        imported = importer_for(kind).load(path, options)
        version = FileVersion.of(path, imported.companions)
    findings = [*imported.findings, *quantization_findings(imported.model)]
    if imported.framework:
        findings += check_import(imported.model, imported.framework, path)
    _log.info("Opened %s as %s: %d operators", path, imported.format, len(imported.model.main.nodes))
    return Source(
        imported.model,
        imported.format,
        kind,
        version,
        options,
        imported.content,
        tuple(findings),
        framework=imported.framework,
        unsettled=imported.unsettled,
        follows_samples=imported.follows_samples,
    )
