"""The exceptions, one for each of the SDK's status codes."""

import re
import sys
import warnings
from collections.abc import Iterable

INDEX_COLUMN = "times of the index"  # What the package adds to the table of a frame that has them.


class RondoError(Exception):
    """Any failure that the SDK reports. The message names the cause."""


class InvalidArgumentError(RondoError, ValueError):
    """The options or the data are wrong."""


class InvalidFileError(RondoError, ValueError):
    """A model, data file, checkpoint or update is damaged, or a check of a result failed."""


class UnsupportedError(RondoError, NotImplementedError):
    """The input is valid, but Rondo cannot do this with it."""


class OutOfMemoryError(RondoError, MemoryError):
    """A memory budget or a limit is too small."""


class IoError(RondoError, OSError):
    """The operating system refused a read or a write."""


class NotFiniteError(RondoError, FloatingPointError):
    """A loss or a gradient is NaN or infinite. The weights are as they were."""


class RondoWarning(UserWarning):
    """Something was passed over or assumed, such as a time column or rows that fill no window."""


BY_CODE = {
    1: InvalidArgumentError,
    2: InvalidFileError,
    3: UnsupportedError,
    4: OutOfMemoryError,
    5: IoError,
    6: NotFiniteError,
}


def warn(notes: Iterable[str]) -> None:
    """Issues each note as a warning about the line that called into the package."""
    for note in notes:
        if re.fullmatch(r"[^./]*: line 1 is the header", note):
            continue  # Of a table that the package itself made from a frame or from labels.
        if re.fullmatch(rf"[^./]*: column \d+ \('{INDEX_COLUMN}'\) .* not read", note):
            continue
        level, frame = 1, sys._getframe()
        while frame.f_back and frame.f_globals.get("__package__") == __package__:
            level, frame = level + 1, frame.f_back
        warnings.warn(note, RondoWarning, stacklevel=level)
