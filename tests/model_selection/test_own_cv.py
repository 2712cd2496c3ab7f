"""A model's own cv that would split groups, and the remedy that the warning names."""

import numpy as np
import pytest
from helpers import SKLEARN_VERSION, classification
from sklearn import config_context
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.feature_selection import RFECV, SequentialFeatureSelector
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier, RidgeClassifierCV
from sklearn.multioutput import ClassifierChain
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from split_helpers import draw

from sknested import NestedSearchCV, WalkForwardSplit, make_fold_safe_pipeline

X, y = classification()
X, GROUPS, MODEL = X[:, :2], np.arange(60) // 3, RidgeClassifier()
ALPHA = {"alpha": [1, 9]}

ROUTABLE = [
    lambda cv: CalibratedClassifierCV(MODEL, cv=cv),
    lambda cv: ms.TunedThresholdClassifierCV(MODEL, cv=cv, thresholds=3),
    lambda cv: RidgeClassifierCV([1], cv=cv),
    lambda cv: make_pipeline(StandardScaler(), ms.GridSearchCV(MODEL, ALPHA, cv=cv)),
    lambda cv: VotingClassifier([("a", CalibratedClassifierCV(MODEL, cv=cv))]),
]
if SKLEARN_VERSION >= (1, 9):
    # Older pipelines do not route groups to these steps' fit_transform.
    ROUTABLE += [
        lambda cv: make_pipeline(RFECV(MODEL, cv=cv), MODEL),
        lambda cv: make_fold_safe_pipeline(RFECV(MODEL, cv=cv), MODEL),
        lambda cv: make_pipeline(SequentialFeatureSelector(MODEL, cv=cv), MODEL),
        lambda cv: make_pipeline(TargetEncoder(cv=cv), MODEL),
    ]


class Tuner(ClassifierMixin, BaseEstimator):
    def __init__(self, cv=3):
        self.cv = cv

    def fit(self, X, y):
        return self


class GroupTuner(Tuner):
    def fit(self, X, y, groups=None):
        return self


@pytest.mark.parametrize("make", ROUTABLE)
def test_warning_names_a_remedy_that_works(make):
    with pytest.warns(UserWarning, match="cv=GroupKFold.*enable_metadata_routing"):
        draw(make(3), X, y, groups=GROUPS)
    with config_context(enable_metadata_routing=True):
        search = NestedSearchCV(make(ms.GroupKFold(2)), cv=2, error_score="raise")
        assert np.isfinite(search.fit(X, y, groups=GROUPS).nested_score_)


@pytest.mark.parametrize(
    "search, match",
    [
        (RidgeClassifierCV(), "of RidgeClassifierCV"),
        (CalibratedClassifierCV(cv=ms.StratifiedKFold(2)), "cv=GroupKFold"),
        (StackingClassifier([("a", RidgeClassifierCV())]), "CV and StackingClassifier"),
        (make_pipeline(Tuner()), "Tuner"),
        (ms.GridSearchCV(Pipeline([("m", MODEL)]), {"m": [MODEL, Tuner()]}), "Tuner"),
        (
            ms.GridSearchCV(RidgeClassifierCV(cv=ms.GroupKFold()), {"cv": [4]}),
            "of RidgeClassifierCV",
        ),
    ],
)
def test_own_folds_warn_once(search, match, routing):
    with pytest.warns(UserWarning, match=match) as raised:
        draw(search, X, y, groups=GROUPS)
    assert len(raised) == 1


@pytest.mark.parametrize(
    "model, outer_cv, params",
    [
        (CalibratedClassifierCV(), None, {}),
        (CalibratedClassifierCV(), None, {"groups": np.arange(60)}),
        (CalibratedClassifierCV(), WalkForwardSplit(2), {"groups": GROUPS}),
        (CalibratedClassifierCV(FrozenEstimator(MODEL)), None, {"groups": GROUPS}),
        (ms.TunedThresholdClassifierCV(MODEL, cv="prefit"), None, {"groups": GROUPS}),
        (ClassifierChain(MODEL), None, {"groups": GROUPS}),
        (Tuner(cv=None), None, {"groups": GROUPS}),
        (GroupTuner(), None, {"groups": GROUPS}),
        (
            make_fold_safe_pipeline(StandardScaler(), ms.GridSearchCV(MODEL, ALPHA)),
            None,
            {"groups": GROUPS},
        ),
        (
            make_pipeline(ms.GridSearchCV(MODEL, ALPHA, cv=ms.GroupKFold(2))),
            None,
            {"groups": GROUPS, "gridsearchcv__groups": GROUPS},
        ),
    ],
)
@pytest.mark.filterwarnings("error")
def test_sound_models_are_silent(model, outer_cv, params):
    assert draw(model, X, y, outer_cv, **params).outer


def test_a_search_that_takes_no_groups_gets_grouped_index_pairs():
    class NoGroups(ms.GridSearchCV):
        def fit(self, X, y):
            return super().fit(X, y)

    ours, theirs = (
        NestedSearchCV(kind(MODEL, ALPHA, cv=2)).fit(X, y, groups=GROUPS)
        for kind in (NoGroups, ms.GridSearchCV)
    )
    assert (
        ours.outer_results_["inner_score"] == theirs.outer_results_["inner_score"]
    ).all()
