"""The errors that this package raises on purpose. Each message names the cause and the fix."""

from __future__ import annotations


class CompletionError(Exception):
    """Something that the user can fix. The command line prints it as one line."""


class SettingsError(CompletionError, ValueError):
    """A setting, parameter file or recipe is wrong."""


class DataError(CompletionError, ValueError):
    """An array, file or folder is not what it should be."""


class ModelError(CompletionError):
    """A model or checkpoint is missing, damaged or too new."""


class BackendError(CompletionError):
    """An inference backend cannot start, or cannot go on."""


class FrameError(CompletionError, ValueError):
    """One frame is unusable; the next may be fine. `cause` is the name it is counted under."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause
