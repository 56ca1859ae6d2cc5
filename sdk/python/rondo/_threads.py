"""Objects that are for one thread at a time."""

import contextlib
import threading
from collections.abc import Iterator

from ._errors import InvalidArgumentError


class Owner:
    """The binding guards each of its objects. This also covers replacing one with another."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        if not self._lock.acquire(blocking=False):
            raise InvalidArgumentError(f"another thread is using this {self._what}")
        try:
            yield
        finally:
            self._lock.release()
