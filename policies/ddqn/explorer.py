"""Playing training episodes, and turning them into transitions."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.envs.candidates import UNSERVED, Candidates, gain_weights, list_candidates
from fedslice.envs.measurement import L3Filter
from fedslice.envs.randomness import Episode, Purpose
from fedslice.envs.simulator import Observation, Simulator
from fedslice.federation.access.radio_map import Readings, joined
from fedslice.policies.ddqn.hyperparameters import Hyperparameters
from fedslice.policies.ddqn.policy import LearnedPolicy
from fedslice.policies.ddqn.replay import NEXT_CANDIDATES, pack

_FINAL_NOISE_SHARE = 0.2
_NOISE_STREAM = len(Purpose)  # apart from every episode's


@dataclass(frozen=True)
class Fragment:
    """A few slots of every world. Arrays have shape (slots x worlds, devices)."""

    rows: FloatArray  # packed transitions, with one more axis
    valid: BoolArray  # the device was there in this slot and the next
    efficiency: FloatArray
    served: BoolArray
    readings: Readings | None  # for the radio map, if devices keep one


class Explorer:
    """Its episodes and its noise follow from the seed and the slot alone.

    So the actions chosen in the present episode are all the state that it has.
    """

    def __init__(
        self,
        simulator: Simulator,
        policy: LearnedPolicy,
        hyperparameters: Hyperparameters,
        seed: int,
        runner: int,
    ) -> None:
        self.simulator, self._policy, self._hyperparameters = simulator, policy, hyperparameters
        self._seed, self._runner = seed, runner
        self.seek(0)

    def seek(self, slot: int, actions: IntArray | None = None) -> None:
        """Go to this slot of the run, by the given actions or else with no device served."""
        scenario, worlds = self.simulator.scenario, self._hyperparameters.num_envs_per_env_runner
        self.simulator.reset(self._episodes(slot))
        idle = np.full((slot % scenario.slots, worlds, scenario.devices), UNSERVED, dtype=np.int16)
        self.slot, self._actions = slot, list(idle if actions is None else actions)
        self._coming: IntArray | None = None  # the next slot's actions, once chosen
        for action in self._actions:
            self.simulator.step(action)

    def _episodes(self, slot: int) -> list[Episode]:
        worlds = self._hyperparameters.num_envs_per_env_runner
        first = slot // self.simulator.scenario.slots * worlds
        return [
            Episode(Purpose.TRAINING, self._seed, first + w, self._runner) for w in range(worlds)
        ]

    def install_best_scheme(self) -> None:
        """The coming slot will follow the third party's scheme, with no exploration."""
        view = self._policy.view(self.simulator.observation)
        self._coming = self._policy.choose(view.seen, self._policy.values(*view), jointly=True)

    def typical_candidates(self) -> Candidates:
        """Return a fair sample of the load, on which to value the services.

        Rounds tend to end with episodes. Where the load changes within one, its first slot
        would be no fair sample, so a random slot of the episode just played stands in.
        """
        simulator, seen = self.simulator, self.simulator.observation
        scenario, traffic = seen.scenario, seen.scenario.traffic
        changes = traffic.arriving_share or traffic.leaving_share or scenario.outages
        if seen.conditions.slot or not changes:
            return seen.candidates
        draws = np.random.default_rng([_NOISE_STREAM, self._seed, self._runner, self.slot, 1])
        slots = simulator.course(self._episodes(max(self.slot - 1, 0)))
        now, measurement = next(itertools.islice(slots, int(draws.integers(scenario.slots)), None))
        if measurement:
            now = L3Filter(scenario, filter_k=0).believed(now, measurement)
        weights = gain_weights(scenario)
        return list_candidates(
            seen.network, now, seen.attachment, scenario.candidate_stations, weights
        )

    def play(self, slots: int) -> Fragment:
        simulator, policy, steps, pages = self.simulator, self._policy, [], []
        noise = np.random.default_rng([_NOISE_STREAM, self._seed, self._runner, self.slot])
        view = policy.view(simulator.observation)
        for _ in range(slots):
            seen, actions = view.seen, self._coming
            if actions is None:
                actions = self._explore(seen, policy.values(*view), noise)
            if policy.map_reader and seen.measurement:
                grid = policy.map_reader.grid
                pages.append(grid.readings(seen.measurement, seen.conditions.present))
            outcome = simulator.step(actions)
            self.slot += 1
            self._actions.append(actions.astype(np.int16))

            following = policy.view(simulator.observation)
            values = policy.values(*following)  # once, for the target and for the next choice
            self._coming = self._explore(following.seen, values, noise)
            reward = simulator.rewards - self._prices() * outcome.bandwidth_mhz
            rows = pack(
                _pick(view.features, actions[..., None])[:, :, 0],
                reward - self._hyperparameters.gamma * self._baseline(following.seen),
                _pick(following.features, _best_allowed(values)),
            )
            valid = seen.conditions.present & following.seen.conditions.present
            steps.append((rows, valid, outcome.efficiency, outcome.served))
            view = following
            if simulator.finished:
                self.seek(self.slot)
                view = policy.view(simulator.observation)
        rows, valid, efficiency, served = map(np.concatenate, zip(*steps, strict=True))
        return Fragment(rows, valid, efficiency, served, joined(pages) if pages else None)

    def _prices(self) -> FloatArray:
        networks = self._policy.networks
        return networks.prices(self.simulator.scenario.devices) * networks.shape.pays

    def _baseline(self, seen: Observation) -> FloatArray | float:
        """Return the best gain that a slot offers, which no earlier action affects.

        Taking it out of the target changes no choice, and removes most of the target's variance.
        """
        if not self._hyperparameters.immediate_gain:
            return 0.0
        gains = seen.candidates.gain - self._prices()[:, None] * seen.candidates.need_mhz
        best: FloatArray = gains.max(axis=-1)
        return best

    def _explore(
        self, seen: Observation, values: FloatArray, noise: np.random.Generator
    ) -> IntArray:
        hyperparameters = self._hyperparameters
        jitter = noise.standard_normal(values.shape)
        scale = hyperparameters.exploration_noise * hyperparameters.decayed(
            2 * self.slot, _FINAL_NOISE_SHARE
        )
        noisy = values + scale * jitter
        if hyperparameters.epsilon:
            at_random = noise.random((*values.shape[:2], 1)) < hyperparameters.epsilon
            noisy = np.where(at_random & seen.candidates.allowed, jitter, noisy)
        return self._policy.choose(seen, noisy, jointly=self._policy.method.joint)

    def get_state(self) -> dict[str, Any]:
        return {"slot": self.slot, "actions": np.array(self._actions), "coming": self._coming}

    def set_state(self, state: dict[str, Any]) -> None:
        self.seek(state["slot"], state["actions"])
        self._coming = state["coming"]


def _best_allowed(values: FloatArray) -> IntArray:
    """Return the best few candidates, with `UNSERVED` in place of any that are not allowed."""
    ranks = np.minimum(np.arange(NEXT_CANDIDATES), values.shape[-1] - 1)
    best = np.argsort(-values, axis=-1)[..., ranks]
    return np.where(np.take_along_axis(values, best, axis=-1) > -np.inf, best, UNSERVED)


def _pick(features: FloatArray, candidates: IntArray) -> FloatArray:
    worlds, devices, _ = candidates.shape
    return features[np.arange(worlds)[:, None, None], np.arange(devices)[:, None], candidates]
