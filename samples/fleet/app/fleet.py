"""The Flower app: what each node runs, and what the server runs."""

import dataclasses
import json
import time
from pathlib import Path
from typing import Any

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

import rondo
from rondo import flower

RECIPE: dict[str, Any] = {"optimizer": "adam", "learning_rate": 0.003, "batch_size": 16}
EPOCHS = 5  # On each node, in each round.
CLIP_NORM = 3.0


def learner_of(context: Context) -> flower.Learner:
    model, x, y = (str(context.node_config[key]) for key in ("model", "x", "y"))
    if "program" in context.node_config:
        return flower.Program(str(context.node_config["program"]), model, x, y)
    return flower.Client(model, x, y)


client = flower.client_app(learner_of)
server = ServerApp()


@server.main()
def main(grid: Grid, context: Context) -> None:
    config: dict[str, Any] = context.run_config
    while len(list(grid.get_node_ids())) < config["nodes"]:
        time.sleep(0.5)
    trainer = rondo.Trainer(config["model"], **RECIPE)
    strategy = FedAvg(fraction_evaluate=0)
    fleet = flower.CompactUpdates(strategy, trainer, epochs=EPOCHS, clip_norm=CLIP_NORM)
    result = fleet.start(grid, fleet.initial_arrays(), config["rounds"], config["timeout"])
    fleet.to_model(result.arrays).save(config["output"])
    rounds = [dataclasses.asdict(one) for one in fleet.rounds]
    Path(config["output"]).with_suffix(".json").write_text(json.dumps(rounds))
