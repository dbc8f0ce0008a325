"""An outage sends its devices to the AMF all at once. Do the limits that `advise` picks help?

fedslice latency train amf-performance.csv --preset amf --slices 10 --out runs/real
python attach_storm.py runs/real 8    # the SLA, in seconds
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.scenario import Scenario
from fedslice.envs.simulator import Simulator
from fedslice.explain.latency.advice import advise
from fedslice.federation.latency.model import load_model
from fedslice.policies.assessment import prepare_scenario
from fedslice.policies.catalogue import open_policy
from fedslice.policies.evaluation import play
from fedslice.policies.runs import Run
from fedslice.policies.training import train

SCENARIO = Path(__file__).with_suffix(".yaml")
STORM_LOAD = 160  # the background, and a slice's part of the storm
LEVEL_SLOTS = 20
ROUNDS = 12


def served_shares(policy: str | Path, scenario: Scenario) -> np.ndarray:
    """In each slot, as a mean over the test episodes."""
    simulator = Simulator(scenario)
    steps = play(open_policy(policy, simulator).policy, simulator, episodes_for(Purpose.TEST, 8))
    return np.array([step.outcome.served.mean() for step in steps])


def recovery(shares: np.ndarray, scenario: Scenario) -> str:
    """From the outage's start until the served share is back within 5% of its former level."""
    start = scenario.outages[0].start_slot
    level, after = shares[start - LEVEL_SLOTS : start].mean(), shares[start:]
    (back,) = np.nonzero(after >= 0.95 * level)
    took = f"{back[0] * scenario.slot_s:g} s" if len(back) else "never"
    return f"served {level:.1%} before and {after.min():.1%} at worst, back in {took}"


def main(model_folder: Path, sla_s: float) -> None:
    model = load_model(model_folder)
    advice = advise(model, {"n": STORM_LOAD}, sla_s)
    print("The latency model is synthetic. " * model.synthetic + advice.reason)
    as_written = {"registration.model": model_folder}
    cases = {"tight": as_written}
    if advice.recommendation:
        cases["advised"] = as_written | {"registration.slices.0.limits": advice.recommendation}
    for limits, overrides in cases.items():
        scenario = prepare_scenario(SCENARIO, overrides)
        with tempfile.TemporaryDirectory() as run:
            train(Run(scenario=scenario), Path(run), ROUNDS)
            for name, policy in (("fdrl", run), ("a3", "a3")):
                shares = served_shares(policy, scenario)
                print(f"{limits} limits, {name}: {recovery(shares, scenario)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
