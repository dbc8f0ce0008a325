"""A plain Ray Tune sweep over the algorithm, and the best checkpoint back as an Algorithm."""

from pathlib import Path

from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm

from fedslice.common.cluster import start_ray
from fedslice.policies.rllib import FDRL, FDRLConfig

start_ray()  # or start_ray("HOST:PORT")
config = (
    FDRLConfig()
    .environment(env_config={"scenario": "costly-handoff", "devices": 20})
    .training(gamma=tune.grid_search([0.1, 0.9]))
    .evaluation(evaluation_interval=4)
)
results = tune.Tuner(
    FDRL,
    param_space=config,
    run_config=tune.RunConfig(
        storage_path=str(Path("runs").absolute()), stop={"training_iteration": 4}, verbose=0
    ),
).fit()

best = results.get_best_result("evaluation/env_runners/efficiency", "max")
algorithm = Algorithm.from_checkpoint(best.checkpoint)
print(f"best gamma {algorithm.config.gamma}, restored at round {algorithm.iteration}")
