"""The scripts behind the manual's figures, on tiny inputs whose answers are known."""

import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fedslice

EXAMPLES = Path(__file__).parents[2] / "examples"


def script(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


@pytest.mark.slow
def test_newcomers_are_measured_in_a_federation_and_alone(ray_running, capsys):
    script("newcomers")["main"]({"preset": "streets", "devices": 20, "slots": 10}, 2)
    lines = re.findall(r"(\w+), after (\d+) min of its own: (\S+)", capsys.readouterr().out)
    cases = [("federated", "0"), ("federated", "2"), ("alone", "1"), ("alone", "2")]
    assert [line[:2] for line in lines] == cases
    assert all(float(line[2]) > 0 for line in lines)


@pytest.mark.parametrize("belongs_to_the_place", [True, False])
def test_a_map_helps_only_with_a_signal_that_belongs_to_the_place(tmp_path, belongs_to_the_place):
    passes, samples, random = 8, 30, np.random.default_rng(0)
    number, step = np.divmod(np.arange(passes * samples), samples)
    signal_db = random.normal(-70, 6, (passes * samples, 4))
    table = pd.DataFrame(signal_db[step] if belongs_to_the_place else signal_db).assign(
        timestamp=pd.Timestamp("2022-07-11") + pd.to_timedelta(600 * number + 4 * step, "s"),
        tx_x_coord=40 + 1.5e-4 * step,
        tx_y_coord=-111 + 1.5e-4 * step,
    )
    table.to_csv(tmp_path / "signal.csv", index=False)

    example = script("measured_signal")
    found = example["read_passes"](tmp_path / "signal.csv")
    errors_db = example["errors_db"](found, example["forecasts"](found, tile_m=8), ahead=1)
    assert len(found) == passes
    gain = errors_db["a linear filter"] / errors_db["that filter with the map"]
    assert (gain > 1.5) == belongs_to_the_place


@pytest.mark.slow
def test_the_latency_papers_figures_find_the_load_in_synthetic_rows():
    figures = script("latency_paper")["figures"](fedslice.synthetic_amf(2000), 10, rounds=60)
    assert figures["6 to 8: order by shap"].startswith("n ")
    assert figures["4a: R2 and slope"][1] > 0
    assert figures["5: LIME's weight"] > 0


@pytest.mark.slow
def test_each_strategy_and_network_gives_its_own_error(tmp_path, capsys):
    fedslice.synthetic_amf(600).to_csv(tmp_path / "amf.csv", index=False)
    script("latency_strategies")["main"](tmp_path / "amf.csv", splits=("load",), rounds=2)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    errors = {(strategy, network): float(mae) for strategy, network, mae in rows}
    assert len(errors) == 7
    assert errors["summed", "quantile"] != errors["fedavg", "paper"]
