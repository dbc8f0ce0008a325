"""Every device's replay, optimiser and update, stacked in one Learner."""

import copy
from typing import Any

import numpy as np
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.torch.torch_learner import TorchLearner

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.envs.randomness import Purpose
from fedslice.envs.simulator import Simulator
from fedslice.envs.traffic import device_services
from fedslice.federation.access.exchange import WeightExchange
from fedslice.federation.access.map_pooling import Logbook
from fedslice.federation.access.radio_map import Grid, RadioMap, Readings
from fedslice.policies.ddqn.hyperparameters import Hyperparameters
from fedslice.policies.ddqn.loss import ddqn_losses
from fedslice.policies.ddqn.replay import Replay, pack, unpack
from fedslice.policies.ddqn.stacked import StackedMLP
from fedslice.policies.rllib.module import StackedQModule, widened

ROWS, VALID, TILE, LOSS = "rows", "valid", "tile", "loss"  # the columns of a sampled batch
_BATCH_STREAM = len(Purpose) + 1  # apart from the episodes' and the exploration's


class StackedLearner(TorchLearner):
    """Adam works weight by weight, so one optimiser over the stack is one for each device."""

    grid: Grid
    radio_map: RadioMap | None = None

    @property
    def stack(self) -> StackedQModule:
        module: Any = self.module[DEFAULT_MODULE_ID]
        return module  # type: ignore[no-any-return]

    def build(self) -> None:
        config: Any = self.config
        self.hyperparameters: Hyperparameters = config.hyperparameters()
        super().build()
        actions: Any = self.stack.action_space
        self._inputs = len(self.stack.online.shape.features)
        self.replay = Replay(len(actions.nvec), self.hyperparameters.replay_capacity, self._inputs)
        self.logbook = Logbook()
        self.slots_trained = self.device_updates = 0

    def serve(self, simulator: Simulator) -> None:
        """Learn which service type each network's owner has, and which ground there is to map."""
        shape = self.stack.online.shape
        self.services = device_services(simulator.scenario)[: shape.owners]
        self._accounted = self.stack.online.rows()
        self.exchange = WeightExchange(
            self.hyperparameters, self.services, self._accounted, self.config.seed or 0
        )
        if shape.forecasts:
            self.grid = Grid(simulator.scenario, simulator.layout)
            self.radio_map = RadioMap.empty(self.grid, shared=self.hyperparameters.shares_map)

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        parameters = list(self.stack.online.parameters())
        self._adam = torch.optim.Adam(parameters, self.hyperparameters.lr, fused=True)
        self.register_optimizer(module_id=module_id, optimizer=self._adam, params=parameters)

    def compute_loss_for_module(self, *, batch: Any, **_: Any) -> torch.Tensor:
        return ddqn_losses(
            self.stack.online, self.stack.target, batch, self.hyperparameters.gamma
        ).sum()

    def update(self, *, training_data: Any, slots: int, **_: Any) -> dict[str, Any]:  # type: ignore[override]
        """Remember the new transitions, then take one step for each of the slots that they span."""
        hyperparameters, sampled = self.hyperparameters, training_data.batch[DEFAULT_MODULE_ID]
        self.charge_outside_changes()
        self.replay.add(sampled[ROWS], sampled[VALID])
        if TILE in sampled:
            self.logbook.add(Readings(sampled[TILE], sampled[LOSS]))
        learning = int(np.count_nonzero(self.replay.written))
        draws = np.random.default_rng([_BATCH_STREAM, self.config.seed or 0, self.slots_trained])
        total_loss = 0.0
        for _slot in range(slots):
            (group,) = self._adam.param_groups
            group["lr"] = hyperparameters.lr * hyperparameters.decayed(
                self.slots_trained, hyperparameters.final_lr_share
            )
            loss = self.compute_loss_for_module(
                batch=self.replay.sample(hyperparameters.batch_size, draws)
            )
            gradients = torch.autograd.grad(loss, group["params"])
            for parameter, gradient in zip(group["params"], gradients, strict=True):
                parameter.grad = gradient.nan_to_num_(0, 0, 0)
            self._adam.step()
            total_loss += loss.item()
            self.slots_trained += 1
            if self.slots_trained % hyperparameters.target_update_slots == 0:
                self._reset_target()
        self.device_updates += slots * learning
        self._accounted = self.stack.online.rows()
        self.exchange.ledger.device_slots += slots * len(self.services)
        return {"td_loss": total_loss / (slots * max(learning, 1))}

    def local_models(self) -> tuple[FloatArray, IntArray]:
        return self.stack.online.rows(), self.replay.written

    def exchange_weights(self, round_number: int) -> None:
        self.charge_outside_changes()
        weights, answered = self.exchange.run(round_number, *self.local_models())
        self.stack.online.load_rows(weights)
        self.stack.target.load_rows(np.where(answered[:, None], weights, self.stack.target.rows()))
        self._accounted = weights

    def charge_outside_changes(self) -> None:
        """Charge a round at full precision to each device whose weights a user's code has set."""
        weights = self.stack.online.rows()
        is_changed = (weights.view(np.int32) != self._accounted.view(np.int32)).any(axis=1)
        self.exchange.ledger.charge(int(is_changed.sum()), weights.shape[1])
        self._accounted = weights

    def adopt_models(self, weights: FloatArray) -> None:
        """Give each device a row of weights, as a callback of a user's own may."""
        self.stack.online.load_rows(weights)
        self._reset_target()

    def local_readings(self) -> tuple[RadioMap, Grid, list[Readings]] | None:
        return (self.radio_map, self.grid, self.logbook.take()) if self.radio_map else None

    def adopt_map(self, radio_map: RadioMap) -> None:
        self.radio_map = radio_map

    def move_prices(self, price_per_mhz: FloatArray, step: float) -> FloatArray:
        prices = self.stack.online.price_per_mhz
        prices.lerp_(torch.tensor(price_per_mhz[self.services], dtype=prices.dtype), step)
        self.stack.target.price_per_mhz.copy_(prices)
        return prices[: len(price_per_mhz)].numpy().copy()

    def _reset_target(self) -> None:
        self.stack.target.load_state_dict(self.stack.online.state_dict())

    def get_state(self, components: Any = None, **kwargs: Any) -> dict[str, Any]:
        state = super().get_state(components, **kwargs)
        if self._check_component("devices", components, kwargs.get("not_components")):
            state = copy.deepcopy(state)  # the optimiser's arrays are views of the live ones
            self.charge_outside_changes()
            state["devices"] = {
                "exchange": self.exchange.get_state(),
                "replay": self.replay.get_state(),
                "slots_trained": self.slots_trained,
                "device_updates": self.device_updates,
                "radio_map": self.radio_map.arrays() if self.radio_map else None,
                "logbook": [tuple(page) for page in self.logbook.pages],
            }
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(copy.deepcopy({k: v for k, v in state.items() if k != "devices"}))
        if isinstance(layers := self.stack.online.layers, StackedMLP):
            moments = self._adam.state.get(layers.weights[0], {})
            for name, moment in moments.items():
                if moment.ndim:
                    moments[name] = torch.as_tensor(widened(moment, self._inputs, 1))
        if devices := state.get("devices"):
            chosen, reward, following = unpack(devices["replay"]["rows"])
            rows = pack(
                widened(chosen, self._inputs, -1), reward, widened(following, self._inputs, -1)
            )
            self.replay.set_state(devices["replay"] | {"rows": rows})
            if devices.get("radio_map"):
                self.radio_map = RadioMap.from_arrays(devices["radio_map"])
            self.logbook.pages = [Readings(*page) for page in devices.get("logbook", ())]
            if "exchange" in devices:
                self.exchange.set_state(devices["exchange"])
            self._accounted = self.stack.online.rows()
            self.slots_trained = devices["slots_trained"]
            self.device_updates = devices["device_updates"]
