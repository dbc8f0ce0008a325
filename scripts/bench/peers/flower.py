"""FedAvg rounds per second in Flower's simulation: the paper's network, an epoch at batch 64."""

import itertools
import json
import sys
import time
from typing import Any

import torch
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation

WARM_UP_ROUNDS = ROUNDS_PER_REPEAT = 3


def network() -> torch.nn.Module:
    layers = [torch.nn.Linear(*shape) for shape in itertools.pairwise((5, 20, 20, 20, 20, 1))]
    return torch.nn.Sequential(
        *[part for layer in layers for part in (layer, torch.nn.ReLU())][:-1]
    )


def main(repeats: int, slices: int, rows: int) -> None:
    client, server, round_ends = ClientApp(), ServerApp(), []

    def train(message: Any, context: Any) -> Any:
        model, table = network(), torch.rand(rows, 6)
        model.load_state_dict(message.content["arrays"].to_torch_state_dict())
        adam = torch.optim.Adam(model.parameters(), 0.005, fused=True)
        for batch in table[torch.randperm(rows)].split(64):
            adam.zero_grad()
            torch.nn.functional.l1_loss(model(batch[:, :5]), batch[:, 5:]).backward()
            adam.step()
        reply = {
            "arrays": ArrayRecord(model.state_dict()),
            "metrics": MetricRecord({"num-examples": rows}),
        }
        return Message(RecordDict(reply), reply_to=message)

    def serve(grid: Any, context: Any) -> None:
        FedAvg(fraction_evaluate=0, min_train_nodes=slices, min_available_nodes=slices).start(
            grid,
            ArrayRecord(network().state_dict()),
            WARM_UP_ROUNDS + repeats * ROUNDS_PER_REPEAT,
            evaluate_fn=lambda *_: round_ends.append(time.perf_counter()),
        )

    client.train()(train)
    server.main()(serve)
    # One CPU for each client, so that it uses every core as we do. Its default is two.
    backend = {
        "client_resources": {"num_cpus": 1, "num_gpus": 0},
        "init_args": {"include_dashboard": False},
    }
    run_simulation(server, client, slices, backend_config=backend)
    marks = round_ends[WARM_UP_ROUNDS::ROUNDS_PER_REPEAT]
    print(
        json.dumps([ROUNDS_PER_REPEAT / (end - start) for start, end in itertools.pairwise(marks)])
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
