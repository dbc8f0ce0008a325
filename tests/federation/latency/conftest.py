import pytest

from fedslice.federation.latency.joining import open_federation
from fedslice.federation.latency.runtime.federation import Terms
from fedslice.federation.latency.settings import Settings
from fedslice.federation.latency.sources import Data
from fedslice.federation.latency.synthetic import write_synthetic_amf
from fedslice.federation.latency.tasks import Division, Reply
from fedslice.federation.latency.training import train


@pytest.fixture(scope="session")
def synthetic_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("synthetic") / "amf.csv"
    write_synthetic_amf(path, rows=12_000)
    return path


@pytest.fixture(scope="session")
def train_here():
    """Trains without Ray."""

    def run(data, notify=None, checkpoint=None, progress=None, **settings):
        chosen = Settings(**settings)
        with open_federation(data, notify=notify, in_process=True) as (federation, schema):
            return train(federation, schema, chosen, checkpoint=checkpoint, progress=progress)

    return run


@pytest.fixture(scope="session")
def slices_of():
    """The rows that each slice would hold, which only a test may look at."""

    def look(data, seed=0, method="secret"):
        with open_federation(data, in_process=True) as (federation, _):
            federation.agree_to(Terms(Division(seed, method)))
            return list(federation.run(lambda own: Reply(open=own)).open.values())

    return look


@pytest.fixture(scope="session")
def model(synthetic_file, train_here):
    return train_here(Data((synthetic_file,), preset="amf", slices=4, split="load"))
