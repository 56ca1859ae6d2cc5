"""Personalisation, with nothing to tune."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from . import _core, _display, _options
from ._errors import InvalidArgumentError, warn
from ._model import Model, as_model, loss_options
from ._options import Names, Size
from ._reports import Adaptation
from ._sources import Data, Path, TableOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._model import Losses


def adapt(
    model: Model | Path,
    x: Data,
    y: Data = None,
    *,
    keep: tuple[Data, Data] | None = None,
    new_classes: int = 0,
    rank: int = 0,
    seed: int = 0,
    trainable: Names | None = None,
    freeze: Names | None = None,
    loss: Losses | None = None,
    lengths: Data = None,
    keep_lengths: Data = None,
    sample_weights: Data = None,
    state: str | None = None,
    calls: int | None = None,
    memory_budget: Size | None = None,
    threads: int = 1,
    output: Path | None = None,
    save_adapter: Path | None = None,
    progress: bool | None = None,
    **table: Unpack[TableOptions],
) -> Model:
    """Fits a model to its owner's few examples, and goes only as far as they support.

    Without evidence that adapting helps, the result has the shipped weights. Its `report` is an
    `Adaptation`, which says what was done. The arguments not listed here are as for `Trainer`.

    >>> tuned = rondo.adapt(model, x, y)
    >>> tuned.report.accuracy_after

    Args:
        keep: (x, y) of what must not be forgotten. Without it, the shipped model is the teacher.
        new_classes: Gives a classifier so many more classes, after its own.
        rank: If positive, trains adapters of this rank. The report then has their bytes.
        output: Also saves the model there, and `save_adapter` the adapter alone.
    """
    model = as_model(model)
    if keep is not None and not (isinstance(keep, tuple | list) and len(keep) == 2):
        raise TypeError("`keep` is a pair: the samples, and their targets")
    if (keep_lengths is not None) != (keep is not None and lengths is not None):
        raise InvalidArgumentError(
            "`keep_lengths` is needed just if there are `keep` and `lengths`"
        )
    sources = model._examples(x, y, lengths, sample_weights, state, table)
    if keep is not None:
        sources.add_each("validation_x", keep[0], model._carried(model.inputs, state), "keep[0]")
        sources.add_each("validation_y", keep[1], model._carried(model.outputs, state), "keep[1]")
        sources.add("validation_lengths", keep_lengths, "keep_lengths")
    options = loss_options(loss, None) | {
        "new_classes": new_classes,
        "rank": rank,
        "seed": seed,
        "trainable": _options.names(trainable),
        "freeze": _options.names(freeze or None),
        "state": state,
        "calls": calls,
        "memory_budget": _options.size(memory_budget),
        "threads": threads,
        "output": output and os.fsdecode(output),
        "save_adapter": save_adapter and os.fsdecode(save_adapter),
    }
    with _display.busy("adapting", progress):
        core, report, notes = _core.adapt(model._core, sources.fields(), options)
    warn(notes)
    return Model(core, model._load, Adaptation(**report))
