"""The RLlib callback that runs both aggregations and pools the radio map, between iterations.

It reaches the algorithm's parts through `learner_group` and `env_runner_group`, and asks of them
only what the protocols here name.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from ray.rllib.callbacks.callbacks import RLlibCallback

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.federation.access.exchange import WeightExchange
from fedslice.federation.access.horizontal import MaskedSum
from fedslice.federation.access.map_pooling import pool
from fedslice.federation.access.methods import METHODS
from fedslice.federation.access.radio_map import Grid, RadioMap, Readings
from fedslice.federation.access.vertical import Valuation

_MIN_PRICE_STEP = 0.1
_WATCHED_DEVICES = 3


class DeviceLearner(Protocol):
    services: IntArray  # of each network's owner
    exchange: WeightExchange

    def local_models(self) -> tuple[FloatArray, IntArray]:
        """Return a row of weights for each device, and the amount of data behind it."""

    def exchange_weights(self, round_number: int) -> None:
        """Have the devices take their part in this round."""

    def local_readings(self) -> tuple[RadioMap, Grid, list[Readings]] | None:
        """Hand over the map and the readings that are not in it yet, if devices keep a map."""

    def adopt_map(self, radio_map: RadioMap) -> None: ...

    def move_prices(self, price_per_mhz: FloatArray, step: float) -> FloatArray:
        """Go this share of the way to new prices, one per service type, and return the result."""


class DeviceRunner(Protocol):
    def aggregate_vertically(self) -> Valuation:
        """Have the third party install its best scheme in the worlds and value the services."""


class FederationCallback(RLlibCallback):
    """Adds what it did to each result, under `federation`."""

    def __init__(self) -> None:
        super().__init__()
        self._masked_sum = MaskedSum()

    def on_train_result(self, *, algorithm: Any, result: Any, **_: Any) -> None:
        config = algorithm.config
        method = METHODS[config.method]
        services, weights = _ask(algorithm, lambda own: (own.services, own.local_models()[0]))
        report = result["federation"] = _convergence(weights, services)
        if config.hyperparameters().averages_weights:
            _ask(algorithm, lambda own: own.exchange_weights(algorithm.iteration))
            algorithm.push_weights()
        report["weight_bytes"] = _ask(algorithm, lambda own: own.exchange.ledger.bytes)
        if _map_is_due(algorithm.iteration, config):
            report |= self._pool_readings(algorithm)
        if method.prices and algorithm.iteration % config.vertical_every == 0:
            report |= self._aggregate_vertically(algorithm)
            algorithm.push_weights()

    def _pool_readings(self, algorithm: Any) -> dict[str, float]:
        local = _ask(algorithm, lambda own: own.local_readings())
        if local is None:
            return {}
        known, grid, pages = local
        pooled = pool(known, grid, pages, self._masked_sum if algorithm.config.sealed else None)
        _ask(algorithm, lambda own: own.adopt_map(pooled))
        algorithm.push_weights()
        return {"map_tiles": len(pooled.keys)}

    def _aggregate_vertically(self, algorithm: Any) -> dict[str, float]:
        config = algorithm.config
        valuations = algorithm.on_sampling_runners(_vertical_step)
        if not valuations:
            return {}  # the next iteration reports the lost runners
        shapley = np.mean([valuation.shapley for valuation in valuations], axis=0)
        seen = np.mean([valuation.price_per_mhz for valuation in valuations], axis=0)
        # One slot is a noisy sample of the load, so prices are a running mean over the samples.
        step = max(config.vertical_every / algorithm.iteration, _MIN_PRICE_STEP)
        prices = _ask(algorithm, lambda own: own.move_prices(config.price_scale * seen, step))
        return {
            f"{figure}_{service}": float(value)
            for figure, values in (("shapley", shapley), ("price", prices))
            for service, value in enumerate(values)
        }


def _map_is_due(rounds: int, config: Any) -> bool:
    """Return whether this round is the first, or passed a multiple of `map_every_slots`."""
    past_a_multiple = rounds * config.slots_per_round % config.map_every_slots
    return bool(rounds == 1 or past_a_multiple < config.slots_per_round)


def _vertical_step(runner: DeviceRunner) -> Valuation:
    return runner.aggregate_vertically()


def _ask(algorithm: Any, question: Callable[[DeviceLearner], Any]) -> Any:
    (answer,) = algorithm.learner_group.foreach_learner(question)
    return answer.get()


def _convergence(weights: FloatArray, services: IntArray) -> dict[str, float]:
    """Return how far devices of one type have drifted apart, and one weight on three of them."""
    means = np.empty_like(weights)
    for service in np.unique(services):
        means[services == service] = weights[services == service].mean(axis=0, dtype=float)
    alike = weights[services == services[0]]
    watched = {f"weight_{i}": float(row[-1]) for i, row in enumerate(alike[:_WATCHED_DEVICES])}
    return {"weight_spread": float(np.sqrt(np.mean((weights - means) ** 2))), **watched}
