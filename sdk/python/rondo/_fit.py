"""Watching a fit: its bar, its callback and its history."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _core
from ._display import Bar
from ._errors import warn
from ._reports import History, Metrics, Progress

#: Called after each epoch. Returning False stops the fit.
Callback = Callable[[Progress], object]


def run_fit(
    trainer: _core.Trainer,
    examples: _core.Examples,
    options: dict[str, Any],
    classes: list[str] | None,
    callback: Callback | None,
    shown: bool | None,
) -> History:
    bar = Bar(shown)
    finished: list[Progress] = []

    def on_progress(event: str, record: dict[str, Any], epochs: int, samples: int) -> bool:
        progress = Progress._of(record)
        if event == "epoch":
            finished.append(progress)
        if event != "start":
            share = (progress.epoch + progress.position / samples) / epochs
            bar.show(_text(progress, epochs), share)
        if event != "epoch" or callback is None:
            return True
        answer = callback(progress)
        return not isinstance(answer, bool | np.bool_) or bool(answer)

    try:
        result = trainer.fit(examples, options, on_progress)
        bar.close(result["notes"])
    finally:
        bar.close()
    if result["exception"] is not None:
        if result["checkpoint"]:
            warn([f"to go on, fit with checkpoint={result['checkpoint']!r} and resume=True"])
        raise result["exception"]

    progress = Progress._of(result["progress"])
    if progress.skipped > 0:
        warn([f"skipped {progress.skipped} batches whose loss or gradient was not finite"])
    cells = np.array(result["confusion"], np.int64)
    saved = bool(options["output"]) and result["end"] != "interrupted"
    return History(
        end=result["end"],
        progress=progress,
        epochs=tuple(finished),
        confusion=cells.reshape(math.isqrt(cells.size), -1) if cells.size else None,
        classes=tuple(classes) if classes else None,
        saved_loss=result["saved_loss"] if saved else None,
        original_loss=result["original_loss"] if saved else None,
        checkpoint=result["checkpoint"] or None,
        notes=result["notes"],
    )


def _text(progress: Progress, epochs: int) -> str:
    def figures(metrics: Metrics) -> str:
        accuracy = "" if metrics.accuracy is None else f", {metrics.accuracy:.1%}"
        return f"{metrics.loss:.4g}{accuracy}"

    epoch = progress.epoch + (progress.position > 0)
    text = f"epoch {epoch}/{epochs}  loss {figures(progress.training)}"
    return f"{text}  validation {figures(progress.validation)}" if progress.validation else text
