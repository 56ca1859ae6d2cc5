"""A progress bar, and a model's graph, for a terminal or a notebook."""

from __future__ import annotations

import base64
import contextlib
import html
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator

MOST_DRAWN_LINES = 300  # Of DOT. Graphviz takes too long over more, and nobody can read them.


class Bar:
    """One line that is rewritten in place. By default it shows only where a person is watching."""

    WIDTH = 20

    def __init__(self, shown: bool | None) -> None:
        in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
        self._stream = sys.stdout if in_notebook else sys.stderr
        if shown is None:
            shown = in_notebook or (self._stream is not None and self._stream.isatty())
        self._shown = shown
        self._columns = sys.maxsize if in_notebook else shutil.get_terminal_size().columns - 1
        self._length = 0
        self._due = 0.0

    def show(self, text: str, share: float | None = None) -> None:
        if not self._shown or (time.monotonic() < self._due and share != 1):
            return
        self._due = time.monotonic() + 0.1
        if share is not None:
            filled = round(self.WIDTH * min(share, 1))
            text = f"[{'#' * filled}{'.' * (self.WIDTH - filled)}] {text}"
        line = text[: self._columns]
        print("\r" + line.ljust(self._length), end="", file=self._stream, flush=True)
        self._length = len(line)

    def close(self, notes: Iterable[str] = ()) -> None:
        if self._length > 0:
            print("", *notes, sep="\n", file=self._stream, flush=True)
            self._length = 0


_activity = threading.local()


@contextlib.contextmanager
def busy(doing: str, shown: bool | None = None) -> Iterator[None]:
    """Shows the time that a call of unknown length has taken, once that is a second."""
    outer, bar = getattr(_activity, "current", None), Bar(shown)
    _activity.current = doing, bar, time.monotonic()
    try:
        yield
    finally:
        _activity.current = outer
        bar.close()


def tick() -> None:
    """The binding calls this now and then from within a long call."""
    if current := getattr(_activity, "current", None):
        doing, bar, start = current
        if (seconds := time.monotonic() - start) >= 1:
            bar.show(f"{doing}: {seconds:.0f} s")


def graph_html(summary: str, listing: str, dot: str) -> str:
    """The graph as Graphviz draws it, if that is installed, and otherwise as a listing."""
    if shutil.which("dot") and dot.count("\n") <= MOST_DRAWN_LINES:
        source = dot.encode(errors="replace")
        drawn = subprocess.run(["dot", "-Tsvg"], input=source, capture_output=True, check=False)
        if drawn.returncode == 0:
            image = base64.b64encode(drawn.stdout).decode()
            return f'{_pre(summary)}<img alt="graph" src="data:image/svg+xml;base64,{image}">'
    return _pre(f"{summary}\n\n{listing}")


def _pre(text: str) -> str:
    return f"<pre>{html.escape(text.encode(errors='replace').decode())}</pre>"
