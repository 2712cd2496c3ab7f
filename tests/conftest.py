import gc
import os

import pytest
from hypothesis import HealthCheck, Phase, settings
from sklearn import config_context
from threadpoolctl import threadpool_limits

os.environ["MPLBACKEND"] = "agg"

settings.register_profile(
    "quick",
    max_examples=12,
    deadline=None,
    derandomize=True,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # shrinking a search takes minutes
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), max_examples=600, derandomize=False
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    # Threads only slow such small fits down.
    with threadpool_limits(1):
        yield


def pytest_collection_finish():
    # Saves walking all imported modules in every garbage collection.
    gc.freeze()


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"])
def routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield request.param


@pytest.fixture
def routing_on():
    with config_context(enable_metadata_routing=True):
        yield
