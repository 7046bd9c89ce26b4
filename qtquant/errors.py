"""Failures that a user can act on. Anything else that escapes is a bug in qtquant."""


class QtquantError(Exception):
    """One line that names the file or key and the cause. `details` is shown only on request."""

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details


class ModelError(QtquantError):
    """A model cannot be read, or is not a valid model."""


class UntrustedCodeError(ModelError):
    """Opening a model would run code from it, which the user has not allowed."""


class DataError(QtquantError):
    """Samples cannot be read, or do not fit the model."""


class RecipeError(QtquantError):
    """A setting is unknown, invalid, or impossible for this model or target."""


class RunError(QtquantError):
    """A runtime or compiler refused a model or failed on it."""


class ConversionError(QtquantError):
    """A conversion could not produce a file that is known to be right."""


class FileError(QtquantError):
    """A file cannot be written."""
