"""The sample's fleet on Flower's deployment runtime. `scripts/test fleet` runs these."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rondo

pytestmark = pytest.mark.fleet


def run_fleet(root, *flags):
    script = root / "samples/fleet/run.py"
    done = subprocess.run(
        [sys.executable, script, "--output=.", *flags], capture_output=True, text=True
    )
    print(done.stdout)
    assert done.returncode == 0, done.stderr
    accuracies = {
        name: float(value) for name, value in re.findall(r"(?m)^(.*?) +([\d.]+)%$", done.stdout)
    }
    return accuracies, json.loads(Path("federated.json").read_text())


def test_killing_a_node_loses_only_its_update(root):
    _, rounds = run_fleet(root, "--nodes=3", "--rounds=1", "--kill_in_round=1", "--timeout=30")
    assert [(one["nodes"], one["accepted"]) for one in rounds] == [(3, 2)]

    # The first of the two that are left is the C program.
    data, app = root / "samples/fleet/data", runpy.run_path(root / "samples/fleet/app/fleet.py")
    shipped = rondo.Model.load(data / "model.tflite")
    models, counts = [], []
    for node in 0, 1:
        x, y = (np.load(data / f"node{node}_{name}.npy") for name in "xy")
        trainer, receiver = rondo.Trainer(shipped, **app["RECIPE"]), rondo.Trainer(shipped)
        trainer.fit(x, y, epochs=app["EPOCHS"], seed=1)
        receiver.apply_update(trainer.make_update(shipped.parameters, "int8", app["CLIP_NORM"]))
        models.append(receiver.model)
        counts.append(len(y))
    for name, values in rondo.Model.load("federated.tflite").parameters.items():
        expected = np.average([model.parameters[name] for model in models], 0, counts)
        assert values == pytest.approx(expected, abs=1e-3)
        assert values != pytest.approx(shipped.parameters[name], abs=1e-3)


def test_the_fleet_learns_as_if_its_data_were_pooled(root):
    accuracies, rounds = run_fleet(root)
    assert all(one["accepted"] == 4 for one in rounds)
    federated, pooled = accuracies.pop("federated"), accuracies.pop("pooled")
    assert len(accuracies) == 5 and federated > max(accuracies.values())
    assert federated >= pooled - 3
