"""Fine-tuning, with every setting in the caller's hands."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from . import _core, _options
from ._arrays import Array, as_array, cast
from ._errors import InvalidArgumentError, warn
from ._fit import Callback, run_fit
from ._model import Model, as_model, loss_options
from ._named import Arrays, WritableArrays
from ._options import Names, Precision, Size
from ._reports import Evaluation, History, Metrics, Plan, Progress, Tensor
from ._sources import Data, Path, Sources, TableOptions, is_path, is_table
from ._threads import Owner

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._model import ClassWeights, Losses

CONTINUED = "the run to be continued"  # So begins the SDK's refusal of another fit's data.
RESTARTS = "the trainer keeps its weights, but restarts its optimizer"


class Trainer:
    """Trains a copy of a model's weights by backprop through time, with torch.optim's formulas.

    >>> trainer = rondo.Trainer(model, learning_rate=0.003)
    >>> trainer.fit(x, y, epochs=5)
    >>> trainer.model.save("tuned.tflite")

    Data always has the sample first, whatever the model's layout. The first data settles the shape
    of a sample and the loss. A trainer is for one thread at a time.

    Args:
        model: A model, or the path of one. Its training metadata, if any, changes the defaults.
        loss: "cross_entropy", "sparse_cross_entropy", "binary_cross_entropy", "mse", "mae",
            "huber", "ctc", or a model from (output, target) to one value; or a list with one for
            each target. By default, what suits the model and the targets.
        optimizer: By default "adam".
        learning_rate: By default 0.001, and for RMSprop 0.01.
        batch_size: By default 32, and for a stream the model's own batch.
        trainable: "all", "last:N" layers, or names of layers, parameters or the file's tensors.
        freeze: What does not train although `trainable` has it.
        add_biases: Gives a bias to each layer that lacks one.
        clip_norm: Bounds the global norm of the gradient.
        schedule: How the rate decays, after `warmup_steps`, to `final_fraction` of itself at
            `total_steps`. That is by default the length of the fit.
        class_weights: A weight for each class, or "balanced" by the counts of the labels.
        rank: If positive, trains adapters of this rank in place of dense and recurrent weights.
        dropout: Zeroes this share of what each layer hands to the next.
        teacher: A frozen model to distil from, at `temperature`, with `teacher_weight` of the loss.
        seed: Of dropout, of the adapters' first values and, by default, of shuffling.
        stream: Takes the samples as consecutive windows, and carries the state between them.
        state: "auto" or "IN:OUT,..." trains through the calls of a model that takes a frame at a
            time. A sample is then [calls, ...].
        calls: With `state`, the calls in a sample, if the data does not tell.
        memory_budget: The most bytes to train in. The fastest plan that fits is taken.
        threads: To share each batch among.
        precision: "mixed" rounds the factors of large products to 16 bits, for speed.
    """

    def __init__(
        self,
        model: Model | Path,
        *,
        loss: Losses | None = None,
        optimizer: Literal["sgd", "adam", "adamw", "rmsprop"] | None = None,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        trainable: Names | None = None,
        freeze: Names | None = None,
        add_biases: bool = False,
        momentum: float | None = None,
        weight_decay: float | None = None,
        clip_norm: float | None = None,
        beta1: float | None = None,
        beta2: float | None = None,
        epsilon: float | None = None,
        schedule: Literal["constant", "linear", "cosine", "exponential"] | None = None,
        warmup_steps: int | None = None,
        total_steps: int | None = None,
        final_fraction: float | None = None,
        class_weights: ClassWeights | None = None,
        label_smoothing: float | None = None,
        rank: int = 0,
        dropout: float = 0,
        teacher: Model | Path | None = None,
        teacher_weight: float = 0.5,
        temperature: float = 2,
        seed: int = 0,
        stream: bool = False,
        state: str | None = None,
        calls: int | None = None,
        memory_budget: Size | None = None,
        threads: int = 1,
        precision: Precision = "float32",
    ) -> None:
        given = {name: value for name, value in locals().items() if name not in ("self", "model")}
        self._original = as_model(model)
        self._options = given | loss_options(loss, class_weights)
        self._options["trainable"] = _options.names(trainable)
        self._options["freeze"] = _options.names(freeze or None)
        self._options["memory_budget"] = _options.size(memory_budget)
        self._options["teacher"] = None if teacher is None else as_model(teacher)._core
        self._files_read: list[str] = self._options["loss_files"]  # Nothing may be written to them.
        if isinstance(teacher, str | os.PathLike):
            self._files_read.append(os.fsdecode(teacher))
        _core.check_trainer_options(self._original._core, self._options)
        self._prepared: _core.Trainer | None = None
        self._facts: dict[str, Any] = {}  # The prepared one's description.
        self._has_data = False  # Whether it was prepared for data, or restored.
        self._is_restored = False  # Whether a checkpoint was loaded since the last fit.
        self._owner = Owner("trainer")

    def fit(
        self,
        x: Data,
        y: Data = None,
        *,
        epochs: int | None = None,
        shuffle: bool = True,
        seed: int | None = None,
        lengths: Data = None,
        sample_weights: Data = None,
        validation_x: Data = None,
        validation_y: Data = None,
        validation_lengths: Data = None,
        validation_sample_weights: Data = None,
        validation_split: float = 0,
        patience: int = 0,
        keep_best: bool = True,
        output: Path | None = None,
        checkpoint: Path | None = None,
        checkpoint_every: int = 0,
        resume: bool = False,
        log: Path | None = None,
        save_adapter: Path | None = None,
        allow_worse: bool = False,
        callback: Callback | None = None,
        progress: bool | None = None,
        **table: Unpack[TableOptions],
    ) -> History:
        """Trains for some epochs.

        After Ctrl-C, a callback that stopped it, or a checkpoint from within a fit, the same call
        goes on from there, and ends on the same weights as an unbroken one. Another call starts a
        new fit from the present weights, unless they are from a checkpoint.

        Args:
            x: The samples: an array, a data frame or a data file, or a tuple with one per input.
            y: Their targets, likewise. Without them, `label_column` names a column of `x`.
            epochs: By default 10.
            lengths: Each sample's number of steps, if they differ.
            validation_split: In place of validation data, the share of the samples to hold out.
            patience: Stops after this many epochs without a better validation loss.
            keep_best: With validation, ends on the weights that did best, which may be the first.
            output: Saves the model there with the guards of `rondo train`, which refuse one that
                is worse than the original unless `allow_worse` is set.
            checkpoint: With `output`, is saved after each epoch, every `checkpoint_every` steps and
                on Ctrl-C. `resume` goes on from it, if it exists.
            log: With `output`, gets a line of JSON per epoch.
            save_adapter: With `output`, gets what `adapter` gives.
            callback: Gets the `Progress` after each epoch, and stops the fit by returning False.
                It may read the trainer, evaluate and save a checkpoint.
            progress: Whether to show a bar. By default, in a terminal or a notebook.
            table: How to read tables and logs: see `TableOptions`.
        """
        original, state = self._original, self._options["state"]
        sources = original._examples(x, y, lengths, sample_weights, state, table)
        sources.add_each("validation_x", validation_x, original._carried(original.inputs, state))
        sources.add_each("validation_y", validation_y, original._carried(original.outputs, state))
        sources.add("validation_lengths", validation_lengths)
        sources.add("validation_sample_weights", validation_sample_weights)
        validates = validation_x is not None or validation_split != 0
        files = {
            "output": output,
            "checkpoint": checkpoint,
            "log": log,
            "save_adapter": save_adapter,
        }
        options = {
            **original._load,
            **{key: path and os.fsdecode(path) for key, path in files.items()},
            "inputs": sources.paths + self._files_read,
            "epochs": epochs,
            "shuffle": shuffle,
            "seed": self._options["seed"] if seed is None else seed,
            "patience": patience,
            "validation_split": validation_split,
            "checkpoint_every": checkpoint_every,
            "resume": resume,
            "allow_worse": allow_worse,
        }
        classes = sources.fields().get("classes")
        with self._owner.held():
            examples = self._read(sources, keep_best and validates)
            trainer = self._prepare_for(examples)
            # Who loads a checkpoint means to go on from it, and is told if that cannot be.
            may_start_anew = not (resume or self._is_restored)
            if may_start_anew and isinstance(epochs, int) and 0 < epochs < self.progress.epoch:
                trainer = self._start_anew(examples, "the interrupted fit was past these epochs")
            try:
                history = run_fit(trainer, examples, options, classes, callback, progress)
            except InvalidArgumentError as failure:
                if not (may_start_anew and str(failure).startswith(CONTINUED)):
                    raise
                reason = str(failure).replace(CONTINUED, "the interrupted fit")
            else:
                self._is_restored = False
                return history
            trainer = self._start_anew(examples, reason)
            return run_fit(trainer, examples, options, classes, callback, progress)

    def step(
        self,
        x: Data,
        y: Data = None,
        *,
        lengths: Data = None,
        sample_weights: Data = None,
        **table: Unpack[TableOptions],
    ) -> Metrics:
        """`accumulate`, then `update`. The metrics are from before the update."""
        return self._take_batch(x, y, lengths, sample_weights, table, update=True)

    def accumulate(
        self,
        x: Data,
        y: Data = None,
        *,
        lengths: Data = None,
        sample_weights: Data = None,
        **table: Unpack[TableOptions],
    ) -> Metrics:
        """Adds the gradients of any number of samples to those held."""
        return self._take_batch(x, y, lengths, sample_weights, table, update=False)

    def update(self) -> None:
        """Moves the weights along the mean of the gradients held, and drops them."""
        self._ready.update()

    def evaluate(
        self,
        x: Data,
        y: Data = None,
        *,
        lengths: Data = None,
        sample_weights: Data = None,
        **table: Unpack[TableOptions],
    ) -> Evaluation:
        """Evaluates `model` with this trainer's losses."""
        shared = ("loss", "class_weights", "balance_classes", "label_smoothing", "batch_size")
        options = {key: self._options[key] for key in (*shared, "stream", "state", "calls")}
        model = self.model
        sources = model._examples(x, y, lengths, sample_weights, options["state"], table)
        return model._evaluate(sources, options)

    def plan(
        self, x: Data = None, y: Data = None, *, lengths: Data = None, **table: Unpack[TableOptions]
    ) -> Plan:
        """The memory that training takes: on such data, or else as the trainer stands."""
        if x is None and self._prepared is not None:
            return Plan(**self._prepared.plan())
        examples = None if x is None else self._read(self._batch(x, y, lengths, None, table))
        return Plan(**_core.plan_trainer(self._original._core, self._options, examples))

    def prepare(
        self, x: Data, y: Data = None, *, lengths: Data = None, **table: Unpack[TableOptions]
    ) -> None:
        """Settles the shape of a sample and the loss without training, as for a checkpoint."""
        with self._owner.held():
            self._prepare_for(self._read(self._batch(x, y, lengths, None, table)))

    @property
    def model(self) -> Model:
        """The model with the present weights."""
        return self.to_model()

    def to_model(self, rounding: Literal["nearest", "keep_update"] = "nearest") -> Model:
        """The same. In a narrow type, "keep_update" keeps the sum of changes too small to show."""
        if rounding not in ("nearest", "keep_update"):
            raise InvalidArgumentError(
                f"`rounding` is {rounding!r}, expected nearest or keep_update"
            )
        if self._prepared is None:
            return self._original
        return Model(self._prepared.to_model(rounding == "keep_update"), self._original._load)

    def adapter(self) -> bytes:
        """What has trained, alone, for `Model.with_adapter`. With a rank it is a small file."""
        return self._ready.adapter()

    @property
    def parameters(self) -> WritableArrays:
        """The weights that train, by name. Assign to a name to change them."""
        return WritableArrays(
            self._tensors("parameters"),
            lambda name, array: self._ready.read_parameter(name, array),
            lambda name, array: self._ready.write_parameter(name, array),
            self._original._file_tensors,
        )

    @property
    def gradients(self) -> Arrays:
        """By name, the mean of the gradients that `accumulate` has gathered, before clipping."""
        return Arrays(
            self._tensors("parameters"),
            lambda name, array: self._ready.read_gradient(name, array),
            self._original._file_tensors,
        )

    @property
    def progress(self) -> Progress:
        """The steps taken, and where the fit in hand stands."""
        return Progress._of(self._ready.progress())

    def reset_state(self) -> None:
        """Starts every stream afresh."""
        if self._prepared is not None:
            self._prepared.reset_state()

    def save_checkpoint(self, path: Path) -> None:
        """Saves all that training has changed. It replaces only a checkpoint or an empty file."""
        self._ready.save_checkpoint(os.fsdecode(path))

    def load_checkpoint(self, path: Path) -> None:
        """Restores a checkpoint of the same model and settings. A failure changes nothing.

        If its samples had other shapes than the model's own, or lengths, or a loss that was chosen
        by the targets, call `prepare` with such data first.
        """
        with self._owner.held():
            self._ready.check_idle()
            # The options do not say whether the fit validated, and so kept its best weights.
            failures = []
            for trainer in (self._ready, self._ready.with_other_keep_best(self._original._core)):
                try:
                    trainer.restore_checkpoint(os.fsdecode(path))
                except InvalidArgumentError as failure:
                    failures.append(failure)
                else:
                    self._is_restored = True
                    return self._adopt(trainer)
            raise min(failures, key=lambda failure: "best" in str(failure))

    def make_update(
        self,
        base: Mapping[str, Any],
        dtype: Literal["int8", "float32"] = "float32",
        clip_norm: float = 0,
    ) -> bytes:
        """The change from `base` to the present weights, in the compact form that the C SDK takes.

        Args:
            base: `dict(trainer.parameters)` from before.
            clip_norm: If positive, a change of a larger Euclidean norm is scaled down to it.
        """
        parameters = self.parameters
        weights = [parameters._checked(name, base[name]).ravel() for name in parameters]
        flat = np.concatenate([np.empty(0, np.float32), *weights])
        return self._ready.make_update(flat, {"dtype": dtype, "clip_norm": clip_norm})

    def apply_update(self, update: bytes, clip_norm: float = 0) -> float:
        """Adds a change to the weights, which must be its base. Returns its norm before clipping.

        One for another model or other weights, or that is damaged or not finite, changes nothing.
        """
        return self._ready.apply_update(bytes(memoryview(update)), clip_norm)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a Trainer does not pickle: save a checkpoint, or pickle its `model`")

    @property
    def _ready(self) -> _core.Trainer:
        with self._owner.held():
            if self._prepared is None:
                self._prepared = _core.prepare_trainer(self._original._core, self._options, None)
                self._facts = self._prepared.describe()
            return self._prepared

    def _tensors(self, role: str) -> list[Tensor]:
        return [Tensor(**record) for record in self._ready.describe()[role]]

    def _adopt(self, trainer: _core.Trainer) -> None:
        self._prepared, self._facts = trainer, trainer.describe()
        self._has_data = True

    def _batch(
        self, x: Data, y: Data, lengths: Data, weights: Data, table: TableOptions
    ) -> Sources:
        return self._original._examples(x, y, lengths, weights, self._options["state"], table)

    def _read(self, sources: Sources, keep_best: bool = False) -> _core.Examples:
        options = self._options | {"keep_best": keep_best}
        data = sources.fields(balance_classes=options["balance_classes"])
        examples = _core.read_examples(self._original._core, data, options)
        warn(examples.notes())
        return examples

    def _prepare_for(self, examples: _core.Examples) -> _core.Trainer:
        """Prepares a trainer for the examples, and hands it what the present one has learnt."""
        old = self._prepared
        if old is not None:
            old.check_idle()
        new = _core.prepare_trainer(self._original._core, self._options, examples)
        if old is not None:
            checkpoint = old.checkpoint()
            try:
                new.restore_checkpoint(checkpoint)
            except InvalidArgumentError as failure:
                if old.progress()["step"] > 0:
                    reason = str(failure).replace("the checkpoint was made", "it has trained")
                    warn([f"{RESTARTS}: {reason}"])
                for name, array in self.parameters.items():
                    new.write_parameter(name, array)
        self._adopt(new)
        return new

    def _start_anew(self, examples: _core.Examples, reason: str) -> _core.Trainer:
        """Leaves an interrupted fit behind."""
        warn([f"{RESTARTS}: {reason}"])
        new = _core.prepare_trainer(self._original._core, self._options, examples)
        for name, array in self.parameters.items():
            new.write_parameter(name, array)
        self._adopt(new)
        return new

    def _take_batch(
        self, x: Data, y: Data, lengths: Data, weights: Data, table: TableOptions, update: bool
    ) -> Metrics:
        with self._owner.held():
            if self._has_data and lengths is None and weights is None and not table:
                inputs = self._as_prepared(x, "inputs")
                targets = self._as_prepared(y, "targets") if inputs else None
                if inputs and targets and len(inputs[0]) == len(targets[0]):
                    samples = len(inputs[0])
                    return Metrics(
                        **self._ready.accumulate_arrays(samples, inputs, targets, update)
                    )

            sources = self._batch(x, y, lengths, weights, table)
            if not self._has_data:
                if self._options["balance_classes"]:
                    raise InvalidArgumentError(
                        "balanced `class_weights` need all the labels: give them to `prepare`"
                    )
                self._prepare_for(self._read(sources))
            examples = self._ready.read_batch(self._original._core, sources.fields())
            warn(examples.notes())
            return Metrics(**self._ready.accumulate(examples, update))

    def _as_prepared(self, value: Data, role: str) -> list[Array] | None:
        """The arrays, if they need no interpreting to be the trainer's inputs or targets."""
        records: Sequence[dict[str, Any]] = self._facts[role]
        if len(records) != 1 or isinstance(value, tuple | dict) or value is None:
            return None
        if is_path(value) or is_table(value) or records[0]["scale"] != 0:
            return None
        array = as_array(value, "x" if role == "inputs" else "y")
        if array.ndim == 0 or array.size == 0 or array.shape[1:] != records[0]["shape"]:
            return None
        typed = cast(array, np.dtype(records[0]["dtype"]))
        return None if typed is None else [typed]
