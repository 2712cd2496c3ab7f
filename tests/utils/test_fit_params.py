"""Every fit gets its own copy of the fit parameters that it could change."""

import pickle
from collections import OrderedDict
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge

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
