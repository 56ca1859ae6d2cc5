"""Federated learning on Flower: a ready client, and compact updates around any of its strategies.

Install it with `pip install rondo[flower]`. Each round, the server sends the change from the
shipped weights to the fleet's, and each node answers with the change that its own training made to
those. So a node keeps nothing between rounds, and may miss any.
"""

from __future__ import annotations

import math
import os
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from logging import INFO, WARNING, getLogger
from typing import Any, Literal

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from ._errors import InvalidArgumentError, RondoError, UnsupportedError
from ._model import Model, as_model
from ._reports import Metrics
from ._sources import Data, Path, TableOptions
from ._trainer import Trainer

__all__ = ["Client", "CompactUpdates", "Learner", "Program", "Reply", "Round", "client_app"]

_log = getLogger("flwr").log
# What decides which weights an update holds, and what else of a trainer the server may set.
_LAYOUT = ("trainable", "freeze", "add_biases", "rank", "seed")
_RECIPE = ("optimizer", "learning_rate", "momentum", "batch_size")


@dataclass(frozen=True)
class Reply:
    """A node's answer: how the fleet's model did on its data, and what training then changed."""

    metrics: Metrics
    update: bytes


#: From the fleet's update and the round's settings to a reply. With 0 `epochs` it only evaluates.
Learner = Callable[[bytes, Mapping[str, Any]], Reply]


class Client:
    """A learner that trains in this process.

    Args:
        model: The shipped model, which the server has too.
        x: With `y` and `lengths`, the node's own data, as for `Trainer.fit`. It stays here.
        options: For `Trainer`, such as a loss or a memory budget. The server's settings come first.
            Those of `TableOptions`, such as `classes`, say how to read the data.
    """

    def __init__(
        self, model: Model | Path, x: Data, y: Data = None, *, lengths: Data = None, **options: Any
    ) -> None:
        self._model = as_model(model)
        table = {key: options.pop(key) for key in TableOptions.__annotations__ if key in options}
        self._data = {"x": x, "y": y, "lengths": lengths, **table}
        self._options = options

    def __call__(self, update: bytes, settings: Mapping[str, Any]) -> Reply:
        chosen = {key: settings[key] for key in _LAYOUT + _RECIPE if key in settings}
        trainer = Trainer(self._model, **self._options | chosen)
        trainer.prepare(**self._data)
        trainer.apply_update(update)
        base = dict(trainer.parameters)
        metrics = trainer.evaluate(**self._data)
        if settings["epochs"] == 0:
            return Reply(metrics, b"")
        trainer.fit(**self._data, epochs=settings["epochs"], seed=settings["round"], progress=False)
        return Reply(metrics, trainer.make_update(base, settings["dtype"], settings["clip_norm"]))


class Program:
    """A learner that is another program, such as one written against the C SDK.

    It gets the settings as further arguments, NAME=VALUE, and the fleet's update on standard input.
    It writes a line with its samples, loss and accuracy (or nan), and then its own update.
    """

    def __init__(self, *command: Path) -> None:
        self._command = [os.fspath(part) for part in command]

    def __call__(self, update: bytes, settings: Mapping[str, Any]) -> Reply:
        arguments = [
            f"{key}={int(value) if isinstance(value, bool) else value}"
            for key, value in settings.items()
            if key in (*_LAYOUT, *_RECIPE, "epochs", "round", "dtype", "clip_norm")
        ]
        done = subprocess.run(self._command + arguments, input=update, capture_output=True)
        if done.returncode != 0:
            reason = done.stderr.decode(errors="replace").strip()
            raise RondoError(f"{self._command[0]} ended with status {done.returncode}: {reason}")
        line, _, answer = done.stdout.partition(b"\n")
        samples, loss, accuracy = map(float, line.split())
        return Reply(
            Metrics(loss, None if math.isnan(accuracy) else accuracy, int(samples)), answer
        )


def client_app(learner_of: Callable[[Context], Learner]) -> ClientApp:
    """A ClientApp for `CompactUpdates`. The function gives a node's `Client` or `Program`."""
    app = ClientApp()

    def answer(message: Message, context: Context) -> Message:
        try:
            content = message.content
            settings = dict(content.config_records["config"])
            reply = learner_of(context)(_update_in(content), settings)
        except Exception as error:
            # The message may quote the node's data, and Flower would send it to the server.
            _log(WARNING, "This node cannot take part: %s", error)
            raise RondoError(f"{type(error).__name__}: the node's log has the cause") from None
        figures = {"num-examples": reply.metrics.samples, "loss": reply.metrics.loss}
        if reply.metrics.accuracy is not None:
            figures["accuracy"] = reply.metrics.accuracy
        records = {"arrays": _record_of(reply.update), "metrics": MetricRecord(dict(figures))}
        return Message(RecordDict(dict(records)), reply_to=message)

    app.train()(answer)
    app.evaluate()(answer)
    return app


@dataclass
class Round:
    """What went over the air in one round of training."""

    nodes: int
    bytes_down: int
    """To each node."""
    bytes_up: int = 0
    """From all."""
    accepted: int = 0
    refused: int = 0


class CompactUpdates(Strategy):
    """One of Flower's strategies, with Rondo's compact updates between it and the nodes.

    The strategy chooses the nodes and aggregates as it always does, on float32 arrays by name. An
    update that is damaged, not finite, or for another model or round does not reach it.

    >>> fleet = CompactUpdates(FedAvg(), rondo.Trainer(model, learning_rate=0.003))
    >>> result = fleet.start(grid, fleet.initial_arrays(), num_rounds=10)
    >>> fleet.to_model(result.arrays).save("federated.tflite")

    Args:
        strategy: With Flower's default keys for its records.
        trainer: A new one, of the shipped model. The nodes train the parameters that it trains,
            with its optimizer, learning rate, momentum and batch size. `train_config` overrides
            those four, and `epochs`.
        epochs: On each node, in each round.
        dtype: Of the updates, in both directions.
        clip_norm: If positive, bounds the norm of each node's update, on the node and again here.
    """

    def __init__(
        self,
        strategy: Strategy,
        trainer: Trainer,
        *,
        epochs: int = 1,
        dtype: Literal["int8", "float32"] = "int8",
        clip_norm: float = 0,
    ) -> None:
        if epochs < 1:
            raise InvalidArgumentError(f"`epochs` is {epochs}, expected 1 or more")
        self.strategy = strategy
        self.rounds: list[Round] = []
        self._trainer = trainer
        self._dtype = dtype
        self._clip_norm = clip_norm
        self._shipped = dict(trainer.parameters)
        trainer.make_update(self._shipped, dtype, clip_norm)  # Refuses bad options now.
        given = {key: trainer._options[key] for key in _LAYOUT + _RECIPE}
        self._settings = {key: value for key, value in given.items() if value is not None}
        self._settings |= {"epochs": epochs, "dtype": dtype, "clip_norm": float(clip_norm)}
        # Of the round in hand: the fleet's weights, and those weights as the nodes have them.
        self._exact = self._sent = self._shipped

    def initial_arrays(self) -> ArrayRecord:
        """The shipped weights, for `start`."""
        return _arrays_of(self._shipped)

    def to_model(self, arrays: ArrayRecord) -> Model:
        """The model with these weights, which are a result's `arrays` or those of `evaluate_fn`."""
        self._trainer.parameters.update(self._shipped | _weights_in(arrays))
        return self._trainer.model

    def summary(self) -> None:
        _log(INFO, "\t├──> Rondo's compact updates: %s", self._settings)
        self.strategy.summary()

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        messages = list(self.strategy.configure_train(server_round, arrays, config, grid))
        self._exact = _weights_in(arrays)
        update = self._encode(self._exact)
        self._sent = self._decode(self._shipped, update, clip_norm=0)
        self.rounds.append(Round(len(messages), len(update)))
        return self._compacted(messages, update, {"round": server_round})

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        traffic = self.rounds[-1]

        def expand(content: RecordDict) -> dict[str, Any]:
            update = _update_in(content)
            traffic.bytes_up += len(update)
            after = self._decode(self._sent, update, self._clip_norm)
            traffic.accepted += 1
            # The node's change is added to the exact weights, so that rounding does not build up.
            exact = {name: self._exact[name] + (after[name] - self._sent[name]) for name in after}
            return {"arrays": _arrays_of(exact)}

        replies = list(replies)
        kept = _sound_replies(replies, expand)
        traffic.refused = len(replies) - len(kept)
        return self.strategy.aggregate_train(server_round, kept)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        messages = list(self.strategy.configure_evaluate(server_round, arrays, config, grid))
        update = self._encode(_weights_in(arrays))
        return self._compacted(messages, update, {"round": server_round, "epochs": 0})

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        return self.strategy.aggregate_evaluate(server_round, _sound_replies(replies, lambda _: {}))

    def _encode(self, weights: Mapping[str, Any]) -> bytes:
        self._trainer.parameters.update(weights)
        return self._trainer.make_update(self._shipped, self._dtype)

    def _decode(self, base: Mapping[str, Any], update: bytes, clip_norm: float) -> dict[str, Any]:
        self._trainer.parameters.update(base)
        self._trainer.apply_update(update, clip_norm)
        return dict(self._trainer.parameters)

    def _compacted(
        self, messages: Sequence[Message], update: bytes, fixed: Mapping[str, int]
    ) -> Sequence[Message]:
        for message in messages:
            config = {**self._settings, **message.content.config_records["config"], **fixed}
            if config.get("proximal-mu"):
                raise UnsupportedError(
                    "the nodes have no proximal term, so FedProx would be FedAvg"
                )
            records = {"arrays": _record_of(update), "config": ConfigRecord(config)}
            message.content = RecordDict(dict(records))
        return messages


def _sound_replies(
    replies: Iterable[Message], expand: Callable[[RecordDict], dict[str, Any]]
) -> list[Message]:
    """Drops those that are refused, and gives the rest the one form that a strategy insists on."""
    failed, sound = [], []
    for reply in replies:
        if reply.has_error():
            failed.append(reply)
            continue
        try:
            metrics = _metrics_in(reply.content)
            reply.content = RecordDict({**expand(reply.content), "metrics": metrics})
            sound.append(reply)
        except RondoError as error:
            _log(WARNING, "Refused the reply of node %d: %s", reply.metadata.src_node_id, error)
    if any("accuracy" not in reply.content["metrics"] for reply in sound):
        for reply in sound:
            reply.content["metrics"].pop("accuracy", None)
    return sound + failed


def _metrics_in(content: RecordDict) -> MetricRecord:
    given = content.metric_records.get("metrics", MetricRecord())
    metrics = {
        key: value
        for key in ("num-examples", "loss", "accuracy")
        if isinstance(value := given.get(key), int | float) and math.isfinite(value)
    }
    if "loss" not in metrics or not 1 <= metrics.get("num-examples", 0) < 2**53:
        raise InvalidArgumentError("it lacks a finite loss, or a count of its examples")
    return MetricRecord(dict(metrics))


def _record_of(update: bytes) -> ArrayRecord:
    array = Array(dtype="uint8", shape=(len(update),), stype="rondo.update", data=update)
    return ArrayRecord({"update": array} if update else {})


def _update_in(content: RecordDict) -> bytes:
    record = content.array_records.get("arrays")
    if record is None or "update" not in record:
        raise InvalidArgumentError("the message has no update of Rondo's")
    return bytes(record["update"].data)


def _arrays_of(weights: Mapping[str, Any]) -> ArrayRecord:
    return ArrayRecord({name: Array(np.asarray(values)) for name, values in weights.items()})


def _weights_in(arrays: ArrayRecord) -> dict[str, Any]:
    return {name: np.asarray(array.numpy(), np.float32) for name, array in arrays.items()}
