"""From a path to a checked source."""

import logging
from pathlib import Path

from qtquant.errors import ModelError
from qtquant.files import FileVersion
from qtquant.importers.base import ImportOptions
from qtquant.importers.check import check_import
from qtquant.importers.choice import importer_for
from qtquant.importers.sniff import identify
from qtquant.importers.source import Source, quantization_findings
from qtquant.progress import SILENT, Progress

_log = logging.getLogger(__name__)


def open_source(path: Path, options: ImportOptions | None = None, progress: Progress = SILENT) -> Source:
    options = options or ImportOptions()
    progress.begin(f"Open {path.name}")
    try:
        kind, path = identify(path)
        imported = importer_for(kind).load(path, options)
        version = FileVersion.of(path, imported.companions)
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror or 'the file is truncated or damaged'}", repr(error)) from error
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
