"""Failures that a user can act on. Anything else that escapes is a bug in qtquant."""

import traceback
from typing import ClassVar

from qtquant.findings import WHOLE_MODEL, Code, Finding, Remedy, Severity, Subject, SubjectKind


class QtquantError(Exception):
    """One line that names the file or key and the cause. `details` is shown only on request."""

    default_code: ClassVar[Code] = Code.OTHER
    default_subject: ClassVar[Subject] = WHOLE_MODEL

    def __init__(
        self,
        message: str,
        details: str = "",
        *,
        code: Code | None = None,
        subject: Subject | None = None,
        remedies: tuple[Remedy, ...] = (),
    ) -> None:
        super().__init__(message)
        self.details = details
        self.finding = Finding(
            code or self.default_code, message, subject or self.default_subject, remedies, Severity.ERROR
        )


class ModelError(QtquantError):
    """A model cannot be read, or is not a valid model."""

    default_code = Code.BAD_MODEL


class UntrustedCodeError(ModelError):
    """Opening a model would run code from it, which the user has not allowed."""

    default_code = Code.UNTRUSTED_CODE


class DataError(QtquantError):
    """Samples cannot be read, or do not fit the model."""

    default_code = Code.BAD_SAMPLES
    default_subject = Subject(SubjectKind.SAMPLES)


class RecipeError(QtquantError):
    """A setting is unknown, invalid, or impossible for this model or target."""

    default_code = Code.BAD_RECIPE
    default_subject = Subject(SubjectKind.SETTINGS)


class RunError(QtquantError):
    """A runtime or compiler refused a model or failed on it."""

    default_code = Code.RUN_FAILED


class ConversionError(QtquantError):
    """A conversion could not produce a file that is known to be right."""

    default_code = Code.CONVERSION_FAILED


class FileError(QtquantError):
    """A project cannot be read, or a file cannot be written."""

    default_code = Code.BAD_FILE
    default_subject = Subject(SubjectKind.FILES)


def internal_error(error: BaseException) -> QtquantError:
    """A bug in one line, with its traceback as the details."""
    cause = str(error).strip().partition("\n")[0]
    return RunError(
        f"internal error, which is a bug in qtquant: {type(error).__name__}: {cause}",
        "".join(traceback.format_exception(error)),
        code=Code.INTERNAL,
    )
