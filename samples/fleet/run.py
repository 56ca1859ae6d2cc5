"""Runs the fleet on this machine, and compares its model with the other ways to get one.

It starts a SuperLink and a SuperNode for each person, on the loopback address only.
"""

import argparse
import contextlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import rondo

HERE = Path(__file__).resolve().parent
DATA = HERE / "data"
MODEL = DATA / "model.tflite"
LOOPBACK = "127.0.0.1"


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def settings(values: dict[str, object]) -> str:
    """In the form that Flower's flags take: TOML values, whose strings are as JSON's."""
    return " ".join(f"{key}={json.dumps(value, default=str)}" for key, value in values.items())


def kill_family(pid: int) -> None:
    """Some of what Flower starts leaves the process group, so this follows Linux's lists."""
    with contextlib.suppress(ProcessLookupError, FileNotFoundError):
        os.kill(pid, signal.SIGSTOP)
        for children in list(Path(f"/proc/{pid}/task").glob("*/children")):
            with contextlib.suppress(ProcessLookupError, FileNotFoundError):
                for child in children.read_text().split():
                    kill_family(int(child))
        os.kill(pid, signal.SIGKILL)


def kill(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        kill_family(process.pid)
        process.wait()


class Processes(contextlib.ExitStack):
    """Flower's programs, each with a log. All end with this, and so does what they have started."""

    def __init__(self, home: Path, logs: Path) -> None:
        super().__init__()
        self.running: dict[str, subprocess.Popen[bytes]] = {}
        self._home = home
        self._logs = logs
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("FLWR_")}
        self._environment = inherited | {
            "FLWR_TELEMETRY_ENABLED": "0",
            "FLWR_DISABLE_UPDATE_CHECK": "1",
            "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
            "NO_PROXY": LOOPBACK,
            "no_proxy": LOOPBACK,
            "OMP_NUM_THREADS": "1",
            # Each message starts a Python, which is slow if it must compile Flower each time.
            "PYTHONDONTWRITEBYTECODE": "",
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        }

    def start(self, name: str, *command: object) -> None:
        with self.log(name).open("wb") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                env=self._environment | {"FLWR_HOME": str(self._home / name)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.running[name] = process
        self.callback(kill, process)

    def log(self, name: str) -> Path:
        return self._logs / f"{name}.log"

    def wait_until(self, ready: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not ready():
            for name, process in self.running.items():
                if process.poll() is not None and not ready():
                    sys.exit(f"{name} has ended: see {self.log(name)}")
            if time.monotonic() > deadline:
                sys.exit(f"nothing has come of {seconds} s: see the logs in {self._logs}")
            time.sleep(0.1)


def federate(options: argparse.Namespace, output: Path) -> None:
    with tempfile.TemporaryDirectory() as home, Processes(Path(home), output.parent) as processes:
        link, *ports = free_ports(1 + options.nodes)
        listen = ("--insecure", "--host", LOOPBACK, "--port")
        processes.start("superlink", "flower-superlink", *listen, link)
        processes.wait_until(lambda: is_listening(link), options.timeout + 60)
        for node, port in enumerate(ports):
            config: dict[str, object] = {name: DATA / f"node{node}_{name}.npy" for name in "xy"}
            config["model"] = MODEL
            if node == 0:
                config["program"] = options.device.resolve()
            flags = ("--superlink", f"{LOOPBACK}:{link}", "--node-config", settings(config))
            processes.start(f"node{node}", "flower-supernode", *listen, port, *flags)

        (Path(home) / "run").mkdir()
        (Path(home) / "run/config.toml").write_text(
            f'[superlink]\ndefault = "here"\n'
            f'[superlink.here]\naddress = "{LOOPBACK}:{link}"\ninsecure = true\n'
        )
        config = {key: getattr(options, key) for key in ("nodes", "rounds", "timeout")}
        config |= {"model": MODEL, "output": output}
        flags = ("here", "--stream", "--run-config", settings(config))
        processes.start("run", "flwr", "run", HERE / "app", *flags)
        seconds = options.rounds * options.timeout + 300
        if options.kill_in_round:
            victim = f"node{options.nodes - 1}"
            log = processes.log(victim)
            processes.wait_until(
                lambda: log.read_text().count("Received successfully") >= options.kill_in_round,
                seconds,
            )
            kill(processes.running.pop(victim))
            print(f"Killed {victim} in round {options.kill_in_round}.")
        processes.wait_until(lambda: processes.running["run"].poll() is not None, seconds)
        if not output.with_suffix(".json").exists():
            sys.exit(f"the run has failed: see {processes.log('run')}")


def alternatives(options: argparse.Namespace) -> Iterator[tuple[str, rondo.Model]]:
    """The models that train as long as the fleet does, by its recipe."""
    app = runpy.run_path(str(HERE / "app/fleet.py"))
    data = {
        f"node {node} alone": [np.load(DATA / f"node{node}_{name}.npy") for name in "xy"]
        for node in range(options.nodes)
    }
    data["pooled"] = [np.concatenate(parts) for parts in zip(*data.values(), strict=True)]
    yield "shipped", rondo.Model.load(MODEL)
    for name, (x, y) in data.items():
        trainer = rondo.Trainer(MODEL, **app["RECIPE"])
        trainer.fit(x, y, epochs=options.rounds * app["EPOCHS"], progress=False)
        yield name, trainer.model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=Path, default=HERE / "../../build/bin/fleet_device")
    parser.add_argument("--output", type=Path, default=Path("build/fleet"), help="a folder")
    parser.add_argument("--nodes", type=int, default=4, choices=(2, 3, 4))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--timeout", type=int, default=120, help="the seconds that a round waits")
    parser.add_argument("--kill_in_round", type=int, help="kill the last node while it trains")
    options = parser.parse_args()
    if not options.device.exists():
        parser.error(f"there is no {options.device}: build the target fleet_device")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    options.output.mkdir(parents=True, exist_ok=True)
    output = options.output.resolve() / "federated.tflite"
    output.with_suffix(".json").unlink(missing_ok=True)

    print(f"Federating {options.nodes} nodes. The logs are in {options.output}.", flush=True)
    federate(options, output)
    for number, one in enumerate(json.loads(output.with_suffix(".json").read_text()), 1):
        print(
            f"round {number}: {one['accepted']} of {one['nodes']} updates, "
            f"{one['bytes_down']} bytes to each node, {one['bytes_up']} from all"
        )
    print("\nAccuracy on the test windows of all four people")
    for name, model in [*alternatives(options), ("federated", rondo.Model.load(output))]:
        print(f"{name:<13} {model.evaluate(DATA / 'test_x.npy', DATA / 'test_y.npy').accuracy:.1%}")


if __name__ == "__main__":
    main()
