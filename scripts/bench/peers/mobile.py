"""Device-steps per second of mobile-env's `large` scenario, with one agent for each device."""

import importlib
import json
import sys
import time
from typing import Any

import gymnasium
import numpy as np

if __name__ == "__main__":
    importlib.import_module("mobile_env")  # registers its names
    env: Any = gymnasium.make("mobile-large-ma-v0", disable_env_checker=True)
    rng, rates = np.random.default_rng(0), []
    for _ in range(1 + int(sys.argv[1])):
        observations, _ = env.reset()
        started, steps, over = time.perf_counter(), 0, False
        while not over:
            actions = dict(zip(observations, rng.integers(14, size=len(observations)), strict=True))
            observations, _, terminated, truncated, _ = env.step(actions)
            steps, over = steps + len(actions), terminated or truncated
        rates.append(steps / (time.perf_counter() - started))
    print(json.dumps(rates[1:]))
