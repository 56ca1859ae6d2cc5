"""Compact updates, and what Flower's strategies get of them. No server runs here."""

from types import SimpleNamespace

import numpy as np
import pytest
from flwr.app import ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg, FedMedian, FedProx
from flwr.supercore.task_identity import TaskIdentity

import rondo
from rondo import flower


def flat(weights):
    return np.concatenate([np.ravel(values) for values in weights.values()])


@pytest.mark.parametrize("rank", [0, 2])
def test_an_update_carries_training_to_another_trainer(watch, rank):
    sender, receiver = (rondo.Trainer(watch.model, rank=rank) for _ in range(2))
    base = dict(sender.parameters)
    sender.fit(watch.x, watch.y, epochs=2)
    change = flat(sender.parameters) - flat(base)
    update = sender.make_update(base, "int8")
    assert len(update) == 64 + change.size + 2 * -(-change.size // 64)
    assert receiver.apply_update(update) == pytest.approx(np.linalg.norm(change), rel=0.01)
    assert flat(receiver.parameters) - flat(base) == pytest.approx(
        change, abs=float(abs(change).max()) / 250
    )
    with pytest.raises(ValueError, match="applied already"):
        receiver.apply_update(update)


@pytest.fixture
def one_round(watch, monkeypatch):
    """Three nodes that each have a third of the data. `spoil` may change the last one's reply."""
    for name in "_task_id", "_run_id", "_node_id":
        monkeypatch.setattr(TaskIdentity, name, 1)
    grid = SimpleNamespace(get_node_ids=lambda: [10, 11, 12])
    app = flower.client_app(
        lambda node: flower.Client(watch.model, watch.x[node - 10 :: 3], watch.y[node - 10 :: 3])
    )

    def run(strategy, spoil=lambda content: None, **options):
        trainer = rondo.Trainer(watch.model, optimizer="sgd", learning_rate=0.1)
        fleet = flower.CompactUpdates(strategy, trainer, **{"dtype": "float32"} | options)
        messages = fleet.configure_train(1, fleet.initial_arrays(), ConfigRecord(), grid)
        messages = sorted(messages, key=lambda message: message.metadata.dst_node_id)
        replies = [app(message, message.metadata.dst_node_id) for message in messages]
        spoil(replies[-1].content)
        arrays, _ = fleet.aggregate_train(1, replies)
        return flat(fleet.to_model(arrays).parameters), fleet.rounds[0]

    return run


def one_step_on(watch, rows):
    trainer = rondo.Trainer(watch.model, optimizer="sgd", learning_rate=0.1)
    trainer.step(watch.x[rows], watch.y[rows])
    return flat(trainer.parameters)


def test_flowers_strategies_aggregate(watch, one_round):
    weights, traffic = one_round(FedAvg())
    assert weights == pytest.approx(one_step_on(watch, slice(None)), abs=1e-6)
    assert traffic.bytes_up == 3 * traffic.bytes_down == 3 * (64 + 4 * weights.size)
    each = [one_step_on(watch, slice(node, None, 3)) for node in range(3)]
    assert one_round(FedMedian())[0] == pytest.approx(np.median(each, axis=0), abs=1e-6)


def test_clipping_bounds_a_round(watch, one_round):
    weights, _ = one_round(FedAvg(), dtype="int8", clip_norm=0.01)
    assert 0.003 < np.linalg.norm(weights - flat(watch.model.parameters)) <= 0.01


def flip_a_bit(content):
    update = bytearray(flower._update_in(content))
    update[100] ^= 1
    content["arrays"] = flower._record_of(bytes(update))


@pytest.mark.parametrize(
    "spoil",
    [
        flip_a_bit,
        lambda content: content.pop("arrays"),
        lambda content: content.pop("metrics"),
        lambda content: content.update(metrics=MetricRecord({"num-examples": -8, "loss": 1})),
    ],
)
def test_a_bad_reply_costs_only_itself(watch, one_round, spoil):
    weights, traffic = one_round(FedAvg(), spoil)
    assert (traffic.accepted, traffic.refused) == (2, 1)
    assert weights == pytest.approx(one_step_on(watch, np.arange(24) % 3 < 2), abs=1e-6)


def test_a_strategy_that_the_nodes_cannot_follow_is_refused(one_round):
    with pytest.raises(rondo.UnsupportedError, match="proximal"):
        one_round(FedProx(proximal_mu=0.1))


def test_a_node_reads_labels_that_are_words(watch):
    update = rondo.Trainer(watch.model).make_update(watch.model.parameters)
    settings = {"epochs": 1, "round": 1, "dtype": "int8", "clip_norm": 0}
    classes = np.array(list("abcdefg"))
    client = flower.Client(watch.model, watch.x, classes[watch.y], classes=classes)
    assert client(update, settings) == flower.Client(watch.model, watch.x, watch.y)(
        update, settings
    )


@pytest.mark.parametrize("label", [lambda: 31337, lambda: int("31337 Main Street")])
def test_a_nodes_error_does_not_quote_its_data(watch, one_round, label):
    app = flower.client_app(lambda _: flower.Client(watch.model, watch.x[:1], [label()]))
    content = {"arrays": flower._record_of(b"any"), "config": ConfigRecord({"epochs": 1})}
    with pytest.raises(rondo.RondoError) as caught:
        app(Message(RecordDict(content), 10, "train"), None)
    assert "31337" not in str(caught.value)
