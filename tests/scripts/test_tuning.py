import pickle
import sys
from types import ModuleType

import pandas as pd
import pytest
from ray import cloudpickle, tune

import fedslice

SWEEP = "set: {devices: 3, slots: 5}\nrounds: 1\nsearch: {gamma: {grid: [0.5]}}"


def store_the_tuner_as_the_release_did(path):
    module = ModuleType("fedslice.scripts.sweeps")
    module._Progress = type("_Progress", (tune.Callback,), {"__module__": module.__name__})
    state = pickle.loads(path.read_bytes())
    state["_run_config"].callbacks = [module._Progress()]
    state["__flattened_param_space_keys"].remove("env_config/scenario/radio/file")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, module.__name__, module)
        path.write_bytes(cloudpickle.dumps(state))
    with pytest.raises(ModuleNotFoundError):
        pickle.loads(path.read_bytes())


@pytest.mark.slow
def test_a_released_sweep_resumes_and_progress_is_shown(ray_running, tmp_path):
    spec, out, shown = tmp_path / "sweep.yaml", tmp_path / "sweep", []
    spec.write_text(SWEEP)
    table = fedslice.tune_access(spec, out=out, progress=lambda *counts: shown.append(counts))
    assert shown[-1] == (1, 1)
    assert b"tune_driver" not in (out / "trials/tuner.pkl").read_bytes()

    store_the_tuner_as_the_release_did(out / "trials/tuner.pkl")
    (out / "sweep.fedslice.json").unlink()
    pd.testing.assert_frame_equal(fedslice.tune_access(spec, out=out, resume=True), table)
