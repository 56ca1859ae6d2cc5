"""What the calls return."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _plots

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Tensor:
    """The name, type and shape of a tensor."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    """With the default size on each dynamic axis."""
    dynamic_axes: tuple[int, ...]
    scale: float
    """If not 0, the tensor is quantised: real = scale * (code - zero_point)."""
    zero_point: int

    def __str__(self) -> str:
        sizes = ("?" if axis in self.dynamic_axes else n for axis, n in enumerate(self.shape))
        return f"{self.name}: {self.dtype}[{','.join(map(str, sizes))}]"


@dataclass(frozen=True)
class Port(Tensor):
    """An input or an output, with what its axes mean."""

    batch_axis: int | None = None
    time_axis: int | None = None
    state_partner: int | None = None
    """For an input, the output that is its value in the next call. For that output, the input."""


@dataclass(frozen=True)
class Inspection:
    """What a model is made of, and the memory that it needs."""

    format: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    parameters: tuple[Tensor, ...]
    weight_count: int
    variables: tuple[Tensor, ...]
    file_tensors: Mapping[Tensor, tuple[str, ...]]
    """The file's own float constants, each with the parameters that hold its elements."""
    ops: Mapping[str, int]
    ops_before_fusion: Mapping[str, int]
    """Empty unless a file was inspected, and fusing changed it."""
    inference_bytes: int | None
    training_bytes: int | None
    """Under default options. If either is None, `notes` says why."""
    doubts: tuple[str, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Metrics:
    """Means over some samples."""

    loss: float
    accuracy: float | None
    """From 0 to 1, if the first loss is a cross-entropy."""
    samples: int


@dataclass(frozen=True, eq=False)
class Evaluation(Metrics):
    """Metrics, and for a classifier the results of each class."""

    loss_name: str
    confusion: NDArray[np.int64] | None = field(repr=False)
    """A row per true class, and a column per predicted one."""
    classes: tuple[str, ...] | None = field(repr=False)

    @property
    def precision(self) -> NDArray[np.float64] | None:
        """For each class. NaN if it is never predicted."""
        return self._share_right(axis=0)

    @property
    def recall(self) -> NDArray[np.float64] | None:
        """For each class. NaN if it never occurs."""
        return self._share_right(axis=1)

    def _share_right(self, axis: int) -> NDArray[np.float64] | None:
        if self.confusion is None:
            return None
        with np.errstate(invalid="ignore"):
            return np.asarray(self.confusion.diagonal() / self.confusion.sum(axis))

    def plot(self) -> Figure:
        """Draws the confusion matrix. It needs Matplotlib."""
        return _plots.figure({}, self.confusion, self.classes)


@dataclass(frozen=True)
class Progress:
    """Where a fit stands."""

    epoch: int
    """The epochs finished."""
    position: int
    """The samples taken from the next one."""
    step: int
    skipped: int
    """The batches dropped for a loss or gradient that is not finite."""
    learning_rate: float
    training: Metrics
    """Over the epoch so far, or the one just finished; before the updates."""
    validation: Metrics | None
    best_epoch: int
    """The one that validated best. 0 is the starting weights."""

    @classmethod
    def _of(cls, record: dict[str, Any]) -> Progress:
        metrics: dict[str, Any] = {
            key: record[key] and Metrics(**record[key]) for key in ("training", "validation")
        }
        return cls(**record | metrics)


@dataclass(frozen=True, eq=False)
class History:
    """The course of a fit. A notebook shows it as a plot, if Matplotlib is there."""

    end: Literal["finished", "stopped_early", "interrupted"]
    progress: Progress
    epochs: tuple[Progress, ...] = field(repr=False)
    """After each epoch of this call."""
    confusion: NDArray[np.int64] | None = field(repr=False)
    """Of the final weights, on the validation data or else on the training data."""
    classes: tuple[str, ...] | None = field(repr=False)
    saved_loss: float | None
    """With `output`, the saved file's loss on the training data."""
    original_loss: float | None
    checkpoint: str | None
    """With `output`, where an interrupted fit was saved."""
    notes: tuple[str, ...]

    @property
    def loss(self) -> list[float]:
        return [epoch.training.loss for epoch in self.epochs]

    @property
    def validation_loss(self) -> list[float]:
        return [epoch.validation.loss for epoch in self.epochs if epoch.validation]

    def plot(self) -> Figure:
        """Draws the losses and the confusion matrix. It needs Matplotlib."""
        return _plots.figure(self._curves(), self.confusion, self.classes)

    def _repr_png_(self) -> bytes | None:
        return _plots.png(self._curves(), self.confusion, self.classes)

    def _curves(self) -> _plots.Curves:
        epochs = [epoch.epoch for epoch in self.epochs]
        curves = {"training": self.loss, "validation": self.validation_loss}
        return {name: (epochs, losses) for name, losses in curves.items() if losses}


@dataclass(frozen=True)
class Adaptation:
    """What `adapt` did. Unless the outcome is "adapted", the weights are the shipped ones."""

    outcome: Literal[
        "adapted", "nothing_to_gain", "too_few_examples", "no_evidence", "lost_in_rounding"
    ]
    share: float
    """Of the way from the shipped weights to the fitted ones."""
    loss_before: float
    loss_after: float
    """On the owner's examples, each while it was held out. So is the accuracy."""
    accuracy_before: float | None
    accuracy_after: float | None
    examples: int
    doubted: int
    """Those that look mislabelled, and were left out."""
    classes: int
    classes_shown: int
    folds: int
    steps: int
    arena_bytes: int
    adapter: bytes | None = field(repr=False)
    """With a rank, what `Model.with_adapter` takes."""


@dataclass(frozen=True)
class Plan:
    """How a trainer spends its memory. The sizes after the first add up to it."""

    arena_bytes: int
    weight_bytes: int
    gradient_bytes: int
    optimizer_bytes: int
    packed_bytes: int
    activation_bytes: int
    samples_at_once: int
    stretch: int
    """If not 0, backprop recomputes the activations, this many steps at a time."""


@dataclass(frozen=True)
class Quantization:
    """What quantising did. The errors are those of the outputs, and NaN if not measured."""

    weight_tensors: int
    integer_layers: int
    float_ops: tuple[str, ...]
    largest_error: float
    mean_error: float
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Conversion:
    """A saved copy, and how it compared with its source."""

    bytes: int
    source_bytes: int
    shapes_checked: int
    difference: float
    quantization: Quantization | None
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Firmware:
    """What `compile` wrote, and the memory that it needs."""

    files: tuple[str, ...]
    constant_bytes: int
    """In flash: the weights and the program's tables."""
    code_bytes: int
    """In flash too. An estimate, for Thumb-2 at -O2."""
    arena_bytes: int
    stack_bytes: int
    trainable_weights: int
    checkpoint_bytes: int
    """Of each of the two slots."""
    stretch: int


@dataclass(frozen=True)
class CheckedGradient:
    """An error is the largest difference in the gradient, over the scale of that gradient."""

    name: str
    largest: float
    """The gradient's largest magnitude. 0 means that no input reached it, which proves nothing."""
    float64_error: float
    """Against finite differences."""
    float32_error: float
    """Of the kernels that train, against float64."""
    ok: bool


@dataclass(frozen=True)
class Gradcheck:
    """It is true if no gradient is wrong."""

    gradients: tuple[CheckedGradient, ...]

    def __bool__(self) -> bool:
        return all(gradient.ok for gradient in self.gradients)


@dataclass(frozen=True)
class Timing:
    """The times of one call of the SDK, without Python."""

    min_us: float
    median_us: float
    calls: int
    arena_bytes: int
    isa: str
