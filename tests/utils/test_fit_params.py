"""Every fit gets its own copy of the fit parameters that it could change."""

import pickle
from collections import OrderedDict
from functools import partial

import numpy as np
import pytest
from helpers import regression
from scipy import sparse
from sklearn.linear_model import Ridge

from sknested import FoldSafePipeline, NestedSearchCV
from sknested._utils.indexing import copy_fit_params


class Counts:
    def __init__(self, held=None):
        self.calls, self.held, self.me = [], held, self

    def __call__(self):
        self.calls.append(1)


class AfterIteration:
    def after_iteration(self):
        self.seen = True


def function(): ...


def test_what_a_fit_changes_stays_in_its_copy():
    bound = partial(function)
    bound.name = "bound"
    params = {
        "step__callbacks": [Counts(Counts()), AfterIteration(), function, bound],
        "monitor": Counts(),
        "nested": OrderedDict(metrics=(["a"], {"b"})),
        "rng": np.random.RandomState(0),
    }
    before = pickle.dumps(params)
    own = copy_fit_params(params)
    counts, other, wrapped, rebound = own["step__callbacks"]
    counts(), counts.held(), other.after_iteration(), own["monitor"]()
    wrapped.order = rebound.order = 1
    own["nested"]["metrics"][0].append("c")
    own["nested"]["metrics"][1].add("c")
    own["rng"].rand()
    assert counts.calls == counts.me.calls == counts.held.calls == [1]
    assert pickle.dumps(params) == before and not vars(function)


def test_data_models_and_code_are_not_copied():
    large = [np.ones((2, 2)), sparse.eye(2).todok(), Ridge(), function, np.log, Counts]
    own = copy_fit_params({"values": large, "callbacks": [Counts(large)]})
    for copied in (own["values"], own["callbacks"][0].held):
        assert copied is not large and list(map(id, copied)) == list(map(id, large))


@pytest.mark.filterwarnings("ignore:Early stopping is not available in dart")
def test_a_dart_candidate_leaves_early_stopping_on_for_the_others():
    lightgbm = pytest.importorskip("lightgbm")
    model = lightgbm.LGBMRegressor(
        n_estimators=20, learning_rate=0.9, min_child_samples=2, n_jobs=1, verbose=-1
    )
    pipeline = FoldSafePipeline([("model", model)], validation=0.3)
    params = {
        "model__callbacks": [lightgbm.early_stopping(1, verbose=False)],
        "model__eval_metric": ["l1"],
    }
    before = pickle.dumps(params)
    after_dart, alone = (
        NestedSearchCV(pipeline, {"model__boosting_type": kinds}, cv=2)
        .fit(*regression(), **params)
        .cv_results_["mean_test_score"][-1]
        for kinds in (["dart", "gbdt"], ["gbdt"])
    )
    assert after_dart == alone and pickle.dumps(params) == before
