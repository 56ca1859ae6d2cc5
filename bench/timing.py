"""Timing calls from Python, and timing the rondo command."""

import json
import math
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROUNDS = 8

# Measures for about so many seconds, and returns the least seconds that one call took.
Timer = Callable[[float], float]


def timer(call: Callable[[], Any]) -> Timer:
    """As LeastTime in bench/timing.h."""

    def least_time(seconds: float) -> float:
        deadline = time.process_time() + seconds
        least, group = math.inf, 1
        while True:
            start = time.process_time()
            for _ in range(group):
                call()
            end = time.process_time()
            if end - start < 200e-6:
                group *= 2
                continue
            least = min(least, (end - start) / group)
            if end >= deadline:
                return least

    return least_time


def in_turns(seconds: float, timers: dict[str, Timer]) -> dict[str, float]:
    """The least time of each. They take turns, so that a slow spell hits them all."""
    times = dict.fromkeys(timers, math.inf)
    for _ in range(ROUNDS):
        for name, measure in timers.items():
            times[name] = min(times[name], measure(seconds / ROUNDS))
    return times


@dataclass
class Rondo:
    command: Path

    def __call__(self, *words: object) -> bytes:
        return subprocess.check_output([str(word) for word in (self.command, *words)])

    def timer(self, model: Path, *flags: str) -> Timer:
        def least_time(seconds: float) -> float:
            timing = json.loads(self("bench", model, *flags, f"--seconds={seconds}", "--json"))
            return float(timing["min_us"]) * 1e-6

        return least_time
