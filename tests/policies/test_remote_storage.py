"""Ray Tune with its storage on a file system that is not the local one."""

import pyarrow.fs
import pytest
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm

from fedslice.policies.rllib import FDRL, FDRLConfig


@pytest.mark.slow
def test_a_trial_goes_on_from_its_checkpoint_in_remote_storage(ray_running, tmp_path):
    bucket = pyarrow.fs.SubTreeFileSystem(str(tmp_path), pyarrow.fs.LocalFileSystem())
    crashed = tmp_path / "crashed"

    def crash_once(algorithm, **_):
        if algorithm.iteration == 2 and not crashed.exists():
            crashed.touch()
            raise RuntimeError("a node is lost")

    config = FDRLConfig().environment(env_config={"devices": 3, "slots": 5})
    config.training(slots_per_round=5).callbacks(on_train_result=crash_once)
    run_config = tune.RunConfig(
        storage_path="team",
        storage_filesystem=bucket,
        stop={"training_iteration": 3},
        checkpoint_config=tune.CheckpointConfig(checkpoint_frequency=1),
        failure_config=tune.FailureConfig(max_failures=1),
        verbose=0,
    )
    (result,) = tune.Tuner(FDRL, param_space=config, run_config=run_config).fit()

    assert crashed.exists()
    assert result.metrics["iterations_since_restore"] < 3
    checkpoint = result.checkpoint
    for restored in (
        Algorithm.from_checkpoint(checkpoint),
        Algorithm.from_checkpoint(checkpoint.path, filesystem=checkpoint.filesystem),
    ):
        assert (restored.iteration, restored.learner.slots_trained) == (3, 15)
