"""Device-steps per CPU-second of HandoverLab's A3, on the faster of its two backends.

With `whole`, the time includes the building of the world, which is mostly its radio map.
"""

import importlib
import json
import sys
import time

if __name__ == "__main__":
    lab, repeats, counted = importlib.import_module("handoverlab"), int(sys.argv[1]), sys.argv[2]
    scenario, rates = lab.builtin_scenario("urban-macro-tr37885-4ghz"), []
    for seed in range(1 + repeats):
        started = time.process_time()
        world, running_s = lab.build_world(scenario, seed), []
        building_s = time.process_time() - started if counted == "whole" else 0
        for backend in ("numpy", "numba"):
            world.scenario.run.backend, started = backend, time.process_time()
            lab.run_world(world, [{"rule": "a3"}])
            running_s.append(time.process_time() - started)
        rates.append(world.n_steps * world.n_users / (building_s + min(running_s)))
    print(json.dumps(rates[1:]))
