"""Loss curves and confusion matrices, with Matplotlib."""

from __future__ import annotations

import importlib.util
import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays import Array
from ._errors import InvalidArgumentError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Curves = Mapping[str, tuple[Sequence[int], Sequence[float]]]
MOST_LABELLED_CLASSES = 20


def figure(curves: Curves, confusion: Array | None, classes: Sequence[str] | None) -> Figure:
    """A figure of pyplot's, which `pyplot.show` shows."""
    from matplotlib import pyplot

    if not curves and confusion is None:
        raise InvalidArgumentError("there is neither a loss curve nor a confusion matrix to plot")
    result = pyplot.figure(layout="constrained")
    _draw(result, curves, confusion, classes)
    return result


def png(curves: Curves, confusion: Array | None, classes: Sequence[str] | None) -> bytes | None:
    if not curves or importlib.util.find_spec("matplotlib") is None:
        return None
    from matplotlib.figure import Figure

    result = Figure(layout="constrained")
    _draw(result, curves, confusion, classes)
    file = io.BytesIO()
    result.savefig(file, format="png")
    return file.getvalue()


def _draw(
    into: Figure, curves: Curves, confusion: Array | None, classes: Sequence[str] | None
) -> None:
    count = bool(curves) + (confusion is not None)
    into.set_size_inches(4.5 * count, 3.8)
    panels = into.subplots(1, count, squeeze=False)[0]
    if curves:
        for name, (epochs, losses) in curves.items():
            panels[0].plot(epochs, losses, marker=".", label=name)
        panels[0].set(xlabel="epoch", ylabel="loss")
        panels[0].locator_params(axis="x", integer=True)
        panels[0].legend()
    if confusion is not None:
        _draw_confusion(panels[-1], confusion, classes)


def _draw_confusion(axes: Any, confusion: Array, classes: Sequence[str] | None) -> None:
    axes.imshow(confusion, cmap="Blues", vmin=0)
    axes.set(xlabel="predicted class", ylabel="true class")
    if len(confusion) > MOST_LABELLED_CLASSES:
        return
    ticks = range(len(confusion))
    names = classes if classes and len(classes) == len(ticks) else list(map(str, ticks))
    axes.set_xticks(ticks, names, parse_math=False, rotation=45 if classes else 0)
    axes.set_yticks(ticks, names, parse_math=False)
    for row, column in np.argwhere(confusion):
        count = confusion[row, column]
        colour = "white" if 2 * count > confusion.max() else "black"
        axes.text(column, row, str(count), ha="center", va="center", color=colour)
