"""Warnings, errors and the user's code, on their way back from tasks."""

import os
import pickle
import threading
import warnings
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum

import joblib
import numpy as np
import pytest
from helpers import assert_same_search, regression
from scipy import sparse, stats
from sklearn import config_context, get_config
from sklearn.exceptions import ConvergenceWarning, InconsistentVersionWarning
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVR

from sknested import NestedSearchCV, make_fold_safe_pipeline
from sknested._exceptions import warn_of_leak
from sknested._utils.parallel import Workers
from sknested._utils.warning_log import WarningLog

X, y = regression()
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@dataclass
class Call:
    function: object

    def run(self, shared):
        return self.function()


def run(functions, n_jobs=1):
    with Workers(None, WarningLog(), n_jobs) as workers:
        return dict(workers.run([Call(function) for function in functions]))


@contextmanager
def shown(action="default"):
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter(action)
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        yield raised


def texts(raised):
    return [str(warning.message) for warning in raised]


def warn_twice():
    for _ in range(2):
        warnings.warn("slow", ConvergenceWarning, stacklevel=1)


@pytest.fixture(autouse=True)
def one_pool():
    """Map all arrays read-only. Other settings would start other loky workers."""
    with joblib.parallel_config(max_nbytes=1):
        yield


@pytest.fixture(
    params=[
        "sequential",
        pytest.param("loky", marks=pytest.mark.slow),
        pytest.param("multiprocessing", marks=pytest.mark.slow),
    ]
)
def backend(request):
    with joblib.parallel_config(backend=request.param):
        yield request.param


@pytest.mark.parametrize("action", ["default", "always", "once", "module"])
def test_each_warning_is_shown_once_with_its_count(backend, action):
    with shown(action) as raised:
        before = list(warnings.filters), warnings.showwarning
        with Workers(None, WarningLog(), 2) as workers:
            list(workers.run([Call(warn_twice)] * 3))
            workers.run_here(Call(warn_twice))
            workers.run_here(Call(lambda: warnings.warn("other", stacklevel=1)))
        assert (warnings.filters, warnings.showwarning) == before
    assert texts(raised) == ["slow [given 8 times]", "other"]
    first = raised[0]
    assert type(first.message) is first.category is ConvergenceWarning
    assert first.filename == __file__
    assert first.lineno == warn_twice.__code__.co_firstlineno + 2


def test_a_thread_goes_on_counting_after_another_has_finished():
    both_started, first_arrived = threading.Barrier(2), threading.Event()

    def late():
        both_started.wait(60)
        first_arrived.wait(60)
        warnings.warn("slow", stacklevel=1)

    def early():
        both_started.wait(60)
        warnings.warn("slow", stacklevel=2)

    with (
        shown("always") as raised,
        joblib.parallel_config(backend="threading"),
        Workers(None, WarningLog(), 2) as workers,
    ):
        for _ in workers.run([Call(early), Call(late)]):
            if not first_arrived.is_set():
                warnings.warn("ours", stacklevel=1)
            assert texts(raised) == ["ours"]
            first_arrived.set()
    assert texts(raised) == ["ours", "slow [given 2 times]"]


def test_a_hook_that_a_thread_puts_back_swallows_nothing():
    with shown() as raised:
        (hook,) = run([lambda: warnings.showwarning]).values()
        warnings.showwarning = hook
        warnings.warn("later", stacklevel=1)
    assert texts(raised) == ["later"]


def leak_while_silenced():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warn_of_leak("blunts")
        warn_of_leak("invalidates", invalidates=True)


@pytest.mark.parametrize("kind", ["sequential", "threading"])
@pytest.mark.parametrize("action", ["ignore", "default"])
def test_leaks_reach_the_log_whatever_the_filters(kind, action):
    log, nested = WarningLog(), Call(lambda: run([leak_while_silenced]))
    with (
        shown(action) as raised,
        joblib.parallel_config(backend=kind),
        Workers(None, log, 2) as workers,
    ):
        list(workers.run([nested]))
    assert log.messages == workers.leaks == ["blunts", "invalidates"]
    assert log.leaks == ["invalidates"]
    assert texts(raised) == ([] if action == "ignore" else log.messages)


@pytest.mark.parametrize("action", ["ignore", "always"])
def test_a_log_issues_each_warning_of_a_block_once(action):
    log = WarningLog("warn")
    with shown(action) as raised:
        for _ in range(2):
            with log.collecting():
                log.leak("own leak")
                log.warn("own")
                warn_of_leak("blunts")
                warn_twice()
    assert log.messages == ["own leak", "blunts", "own", "slow"]
    assert log.leaks == ["own leak"]
    assert texts(raised) == ([] if action == "ignore" else log.messages)


def error_of_warning():
    with pytest.raises(ConvergenceWarning) as error:
        warn_twice()
    return str(error.value)


def test_filters_act_inside_the_tasks(backend):
    with shown("ignore") as raised:
        run([warn_twice] * 2, 2)
    assert not raised
    with shown("error"):
        assert run([error_of_warning], 2) == {0: "slow"}
    with shown("error") as raised:
        warnings.filterwarnings("default", module=__name__)
        run([warn_twice] * 2, 2)
    assert texts(raised) == ["slow [given 4 times]"]


def run_two_and_warn():
    run([warn_twice] * 2, 2)
    warn_twice()


def test_nested_counts_add_up(backend):
    with shown() as raised:
        run([run_two_and_warn] * 3, 2)
    assert texts(raised) == ["slow [given 18 times]"]


def test_category_that_takes_no_text():
    warning = InconsistentVersionWarning(
        estimator_name="SVC",
        current_sklearn_version="2",
        original_sklearn_version="1",
    )
    with pytest.warns(InconsistentVersionWarning, match="(?s)SVC from.*2 times"):
        run([lambda: warnings.warn(warning, stacklevel=1)] * 2)


class OwnSearch(GridSearchCV):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("kind", [GridSearchCV, OwnSearch])
def test_results_hold_the_callers_own_code(kind):
    class Mode(Enum):
        PLAIN, ROBUST = 1, 2

    class Note(UserWarning):
        def describe(self): ...

    class Helper:
        def describe(self): ...

    class Model(Ridge):
        def fit(self, X, y):
            self.helper_, self.mode_, self.pid_ = Helper(), Mode.PLAIN, os.getpid()
            warnings.warn("noted", Note, stacklevel=1)
            return super().fit(X, y)

    methods = Model.fit, Helper.describe, Note.describe
    functions = [lambda X: X, lambda X: X**2]
    inner = kind(
        make_pipeline(FunctionTransformer(), Model()),
        {"functiontransformer__func": functions},
        cv=2,
    )
    with pytest.warns(Note, match="noted .given"):
        search = NestedSearchCV(inner, return_estimator=True, n_jobs=2).fit(X, y)
    assert (Model.fit, Helper.describe, Note.describe) == methods
    for fitted in search.outer_results_["estimator"]:
        step, model = fitted.best_estimator_
        assert model.pid_ != os.getpid() and model.mode_ is Mode.PLAIN
        assert type(model.helper_) is Helper and step.func in functions
    for params in search.best_params_per_fold_:
        assert params["functiontransformer__func"] in functions


def test_threads_pickle_nothing():
    lock = threading.Lock()
    with joblib.parallel_config(backend="threading"):
        assert run([lambda: lock], 2)[0] is lock


@pytest.mark.slow
def test_any_backend_with_processes_can_send_local_code():
    def local(): ...

    with joblib.parallel_config(backend="multiprocessing"):
        assert run([lambda: local], 2)[0] is local


@pytest.mark.parametrize("n_jobs", [None, 1])
def test_backend_without_generators_and_one_worker(n_jobs):
    search = NestedSearchCV(Lasso(), {"alpha": [1, 2]}, cv=2, n_jobs=n_jobs)
    with joblib.parallel_config(backend="multiprocessing"):
        search.fit(X, y)
    assert_same_search(
        search, NestedSearchCV(Lasso(), {"alpha": [1, 2]}, cv=2).fit(X, y)
    )


def with_unsorted_indices(X):
    matrix = sparse.csr_matrix(X[:, ::-1])
    return sparse.csr_matrix(
        (matrix.data, X.shape[1] - 1 - matrix.indices, matrix.indptr)
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", [GridSearchCV, OwnSearch])
@pytest.mark.parametrize("container", [np.array, with_unsorted_indices, "frame"])
def test_estimators_may_write_to_data_that_workers_map_read_only(kind, container):
    if container == "frame":
        container = pytest.importorskip("pandas").DataFrame
    model = make_pipeline(StandardScaler(copy=False, with_mean=False), SVR())
    inner = kind(model, {"svr__C": [1, 10]}, cv=2, error_score="raise")
    search = NestedSearchCV(inner, n_jobs=2).fit(container(X), y)
    assert_same_search(search, NestedSearchCV(inner).fit(container(X), y))


class ReportsItsSetting(Ridge):
    def fit(self, X, y):
        self.pid_ = os.getpid()
        self.setting_ = joblib.effective_n_jobs(2), get_config()["working_memory"]
        return super().fit(X, y)


@pytest.mark.slow
def test_workers_get_the_configuration_and_no_workers_of_their_own():
    search = NestedSearchCV(
        ReportsItsSetting(), {"alpha": [1, 2]}, cv=2, n_jobs=2, return_estimator=True
    )
    with config_context(working_memory=77):
        search.fit(X, y)
    assert search.best_estimator_.pid_ == os.getpid()
    for fitted in search.outer_results_["estimator"]:
        model = fitted.best_estimator_
        assert model.pid_ != os.getpid() and model.setting_ == (1, 77)


@pytest.mark.parametrize(
    "kind", ["sequential", "threading", pytest.param("loky", marks=pytest.mark.slow)]
)
def test_a_silenced_leak_of_a_pipeline_reaches_the_report(kind):
    leaky = FunctionTransformer(stats.zscore)
    pipeline = make_fold_safe_pipeline(leaky, Ridge(), on_leak="warn")
    search = NestedSearchCV(pipeline, {"ridge__alpha": [1, 2]}, cv=2, n_jobs=2)
    with shown("ignore"), joblib.parallel_config(backend=kind):
        report = search.fit(X, y).report()
    (leak,) = search._record.leaks
    assert "learns from the rows it transforms" in leak and "leak" in report.methods()


def warn_and_fail(error):
    warn_twice()
    raise error


# These come last, since loky replaces its workers after an error.


def test_an_error_keeps_its_warnings_its_traceback_and_the_callers_code(backend):
    class Refusal(Exception):
        def describe(self): ...

    class Refuse:
        def run(self, shared):
            warn_and_fail(Refusal(shared))

    method = Refusal.describe
    # The multiprocessing backend sends what is shared with plain pickle.
    shared = warn_twice if backend == "multiprocessing" else lambda: None
    with (
        shown() as raised,
        pytest.raises(Refusal) as error,
        Workers(shared, WarningLog(), 2) as workers,
    ):
        list(workers.run([Refuse()]))
    assert texts(raised) == ["slow [given 2 times]"]
    assert "in warn_and_fail" in str(error.getrepr(style="native"))
    assert Refusal.describe is method and error.value.args == (shared,)


@pytest.mark.slow
def test_unpicklable_task_is_reported_by_joblib():
    with pytest.raises(pickle.PicklingError):
        run([threading.Lock().acquire], 2)
