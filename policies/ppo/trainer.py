"""Proximal policy optimisation (Schulman et al., 2017) on the batched simulator, with no Ray."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch

from fedslice.common.arrays import IntArray
from fedslice.common.errors import UserError
from fedslice.envs.admission import Outcome
from fedslice.envs.candidates import chosen
from fedslice.envs.features import GAIN_UNIT
from fedslice.envs.randomness import Episode, Purpose
from fedslice.envs.scenario import Scenario
from fedslice.envs.simulator import Observation, Simulator
from fedslice.envs.turns import take_turns
from fedslice.policies.ppo.hyperparameters import PPOHyperparameters
from fedslice.policies.ppo.networks import summarised, turn_log_probabilities
from fedslice.policies.ppo.policy import PPOPolicy
from fedslice.policies.ppo.stored import StoredPPO

_STATE_FILE = "training.safetensors"
_PPO_STREAM = len(Purpose) + 3  # apart from the episodes' and the DDQN's
MAX_ROLLOUT = 30_000_000  # candidates, at about 120 bytes each

_VALUE_WEIGHT, _MAX_GRADIENT_NORM = 0.5, 0.5
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


class Rollout(NamedTuple):
    """Each device's slots. Leading axes are (slots, worlds, devices), or one axis over those."""

    features: torch.Tensor
    allowed: torch.Tensor
    may_stay: torch.Tensor
    offered: torch.Tensor
    action: torch.Tensor
    logits: torch.Tensor
    summary: torch.Tensor  # the critic's inputs
    next_summary: torch.Tensor
    reward: torch.Tensor  # scaled so that returns are near 1
    present: torch.Tensor
    stays_on: torch.Tensor  # it is still there after the slot


class PPOTrainer:
    """A round plays `slots_per_round` slots of every world, and then learns from them.

    It meets the same training episodes as the DDQN does with that seed.
    """

    def __init__(self, scenario: Scenario, hyperparameters: PPOHyperparameters, seed: int) -> None:
        self._settings, self._seed, self._simulator = hyperparameters, seed, Simulator(scenario)
        slots = hyperparameters.slots_per_round * hyperparameters.num_envs_per_env_runner
        if slots * scenario.devices * self._simulator.candidate_count > MAX_ROLLOUT:
            raise UserError(
                f"ppo keeps a round's candidates, and {scenario.devices:,} devices make more than "
                f"the limit of {MAX_ROLLOUT:,}; lower slots_per_round"
            )
        self._policy = PPOPolicy(hyperparameters, scenario.observation, seed)
        self._networks = self._policy.networks
        self._adam = torch.optim.Adam(self._networks.parameters(), hyperparameters.lr, fused=True)
        self.stop_requested = False
        self.slots_trained = self.device_steps = self.device_updates = 0
        self._begin_episodes()

    @property
    def rounds(self) -> int:
        return self.slots_trained // self._settings.slots_per_round

    def policy(self) -> PPOPolicy:
        return self._policy

    def train_round(self) -> dict[str, float] | None:
        """Return the round's figures, or None if a stop was requested before it."""
        if self.stop_requested:
            return None
        draws = np.random.default_rng([_PPO_STREAM, self._seed, self.slots_trained])
        slots, ends, efficiency, served = [], [], [], []
        for _ in range(self._settings.slots_per_round):
            seen = self._simulator.observation
            choice = self._draw_actions(seen, draws)
            outcome = self._step(choice["action"].numpy())
            slots.append(self._transition(seen, choice))
            efficiency.append(outcome.efficiency.sum(axis=1).mean())
            served.append(outcome.served.sum(axis=1).mean())
            ends.append(self._simulator.finished)
            if ends[-1]:
                self._begin_episodes()
        rollout = Rollout(*map(torch.stack, zip(*slots, strict=True)))
        self.device_steps += int(rollout.present.sum())
        played = {"efficiency": np.mean(efficiency), "served_devices": np.mean(served)}
        return {name: float(value) for name, value in played.items()} | self._learn(
            rollout, ends, draws
        )

    def _begin_episodes(self) -> None:
        worlds = self._settings.num_envs_per_env_runner
        first = self.slots_trained // self._simulator.scenario.slots * worlds
        self._simulator.reset(
            [Episode(Purpose.TRAINING, self._seed, first + w) for w in range(worlds)]
        )
        self._actions: list[IntArray] = []

    def _step(self, actions: IntArray) -> Outcome:
        self._actions.append(actions)
        self.slots_trained += 1
        return self._simulator.step(actions)

    def _draw_actions(
        self, seen: Observation, draws: np.random.Generator
    ) -> dict[str, torch.Tensor]:
        """Draw each device's action.

        The largest of logits plus Gumbel noise is a draw from their softmax.
        """
        logits, planned = self._policy.logits(seen, seen.features), self._policy.planned(seen)
        first, second = logits + draws.gumbel(size=(2, *logits.shape))
        actions, offered = take_turns(planned, first, second)
        held = seen.attachment.held_mhz[..., None] > 0
        may_stay = held & seen.candidates.is_last & seen.candidates.allowed
        # One that drew its former pair and found it full had no chance to stay.
        may_stay &= ~(offered.any(-1) & chosen(may_stay, first.argmax(-1)))[..., None]
        arrays = {"may_stay": may_stay, "offered": offered, "action": actions}
        choice = arrays | {"logits": logits.astype(np.float32)}
        return {name: torch.from_numpy(array) for name, array in choice.items()}

    def _transition(self, seen: Observation, choice: dict[str, torch.Tensor]) -> Rollout:
        following = self._simulator.observation
        scale = (1 - self._settings.gamma) / GAIN_UNIT
        return Rollout(
            features=torch.from_numpy(seen.features),
            allowed=torch.from_numpy(seen.candidates.allowed),
            summary=_summary(seen),
            next_summary=_summary(following),
            reward=torch.tensor(scale * self._simulator.rewards, dtype=torch.float32),
            present=torch.from_numpy(seen.conditions.present),
            stays_on=torch.from_numpy(following.conditions.present),
            **choice,
        )

    def _learn(
        self, rollout: Rollout, ends: list[bool], draws: np.random.Generator
    ) -> dict[str, float]:
        settings, networks = self._settings, self._networks
        with torch.no_grad():
            values, following = (
                networks.value(rollout.summary),
                networks.value(rollout.next_summary),
            )
            errors = rollout.reward + settings.gamma * following * rollout.stays_on - values
            advantages = generalised_advantages(
                errors * rollout.present, ends, settings.gamma * settings.gae_lambda
            )
        returns, advantages = (advantages + values)[rollout.present], advantages[rollout.present]
        advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
        data = Rollout(*(column[rollout.present] for column in rollout))
        before, _ = turn_log_probabilities(data.logits, data.may_stay, data.offered, data.action)

        figures = []
        for _ in range(settings.epochs):
            order = torch.from_numpy(draws.permutation(len(returns)))
            for rows in order.chunk(settings.minibatches):
                logits = networks.logits(data.features[rows], data.allowed[rows])
                now, entropy = turn_log_probabilities(
                    logits, data.may_stay[rows], data.offered[rows], data.action[rows]
                )
                ratio = (now - before[rows]).exp()
                clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
                gain = torch.minimum(ratio * advantages[rows], clipped * advantages[rows]).mean()
                value_loss = (networks.value(data.summary[rows]) - returns[rows]).square().mean()
                loss = _VALUE_WEIGHT * value_loss - gain - settings.entropy_weight * entropy.mean()
                self._adam.zero_grad()
                loss.backward()
                for network in (networks.actor, networks.critic):
                    torch.nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM)
                self._adam.step()
                figures.append((value_loss.item(), entropy.mean().item()))
        self.device_updates += len(figures)
        return dict(zip(("value_loss", "entropy"), np.mean(figures, axis=0).tolist(), strict=True))

    def save_to_path(self, folder: Path) -> None:
        state = {
            f"{name}.{index}": moments[name]
            for index, moments in self._adam.state_dict()["state"].items()
            for name in _MOMENTS
        }
        state["actions"] = torch.from_numpy(np.array(self._actions, dtype=np.int16))
        state["work"] = torch.tensor([self.device_steps, self.device_updates])
        with StoredPPO.of(self._policy, self.slots_trained).writing(folder) as draft:
            safetensors.torch.save_file(state, draft / _STATE_FILE)

    def restore_from_path(self, folder: Path) -> None:
        stored, state = StoredPPO.load(folder), safetensors.torch.load_file(folder / _STATE_FILE)
        self._networks.load_state_dict(stored.weights)
        indices = range(len(stored.weights)) if stored.card.slots_trained else ()
        moments = {
            index: {name: state[f"{name}.{index}"] for name in _MOMENTS} for index in indices
        }
        self._adam.load_state_dict(self._adam.state_dict() | {"state": moments})
        self.device_steps, self.device_updates = state["work"].tolist()
        self.slots_trained = stored.card.slots_trained - len(state["actions"])
        self._begin_episodes()
        for actions in state["actions"].numpy():
            self._step(actions)


def generalised_advantages(errors: torch.Tensor, ends: list[bool], decay: float) -> torch.Tensor:
    """Add to each slot's TD error the decayed ones that follow it in its episode."""
    advantages = errors.clone()
    for slot in reversed(range(len(errors) - 1)):
        if not ends[slot]:
            advantages[slot] += decay * advantages[slot + 1]
    return advantages


def _summary(seen: Observation) -> torch.Tensor:
    arrays = (seen.features, seen.candidates.allowed, seen.candidates.is_last)
    return summarised(*map(torch.from_numpy, arrays))
