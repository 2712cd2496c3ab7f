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


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips",
        action="store_true",
        help="fail on a skipped test, and on a test file without tests",
    )


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    is_empty = type(collector) is pytest.Module and report.passed and not report.result
    return _unless_forbidden(report, collector.config, report.skipped or is_empty)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    return _unless_forbidden(report, item.config, report.skipped)


def _unless_forbidden(report, config, is_left_out):
    if is_left_out and config.getoption("--no-skips", False):
        report.outcome = "failed"
        report.longrepr = f"Not run, despite --no-skips: {report.longrepr}"
    return report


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
