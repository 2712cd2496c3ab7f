"""A private name that moves breaks no import, and is not blamed on the estimator."""

import builtins
import importlib
import sys
from unittest import mock

import pytest
from helpers import classification, regression
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from sknested._shared_fits.base import CandidateGroup, CannotShare, FoldData
from sknested._shared_fits.registry import shared_fits_for


def test_import_uses_no_private_name(monkeypatch):
    real_import, used = builtins.__import__, []

    def watched_import(name, globals=None, locals=None, fromlist=(), level=0):
        is_ours = (globals or {}).get("__name__", "").startswith("sknested")
        if is_ours and name.startswith(("sklearn", "scipy")):
            used.extend(f"{name}.{item}" for item in fromlist or [""])
        return real_import(name, globals, locals, fromlist, level)

    monkeypatch.setattr(builtins, "__import__", watched_import)
    monkeypatch.delattr("sklearn.base._fit_context")
    monkeypatch.delattr("sklearn.utils._param_validation.StrOptions")
    for kind in Pipeline, GridSearchCV:
        monkeypatch.setattr(kind, "_parameter_constraints", None)
    with mock.patch.dict(sys.modules):
        for name in [name for name in sys.modules if name.startswith("sknested")]:
            del sys.modules[name]
        importlib.import_module("sknested")
    assert "sklearn.base.BaseEstimator" in used
    assert [name for name in used if "._" in name] == []


def run(model, X, y, **grid):
    """Run a model's first shared fit for two values of one parameter."""
    ((name, values),) = grid.items()
    estimators = [type(model)(**model.get_params() | {name: v}) for v in values]
    is_text = isinstance(model, CountVectorizer)
    data = FoldData(X, y, {}, [X], () if is_text else (("predict",),), is_text)
    return list(shared_fits_for(model)[0].run(CandidateGroup(estimators, data)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model, parameter, target",
    [
        (RandomForestClassifier(), "n_estimators", "forest.TreeGrower.__init__"),
        (RandomForestClassifier(), "n_estimators", "forest.TreeGrower.validated"),
        (RandomForestClassifier(), "n_estimators", "forest.TreeGrower.row_weights"),
        (RandomForestClassifier(), "n_estimators", "forest.TreeGrower.grow"),
        (GradientBoostingClassifier(), "n_estimators", "forest.TreeGrower.grow"),
        (
            HistGradientBoostingClassifier(),
            "max_iter",
            "rounds.first_histogram_stages",
        ),
        (MLPClassifier(2), "max_iter", "mlp.epoch_hook"),
        (SVC(), "C", "svm.solve_libsvm"),
        (CountVectorizer(), "min_df", "text.check_vectorizer"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_error_in_our_code_leaves_the_shared_fit(model, parameter, target):
    X, y = classification()
    X = ["one two", "two three"] * 30 if isinstance(model, CountVectorizer) else X
    assert run(model, X, y, **{parameter: [2, 3]})
    for error in AttributeError, ImportError, TypeError:
        moved = error("moved")
        broken = mock.patch(f"sknested._shared_fits.{target}", side_effect=moved)
        with broken, pytest.raises(error, match="moved"):
            run(model, X, y, **{parameter: [2, 3]})


def test_hook_that_no_longer_finds_its_method_raises(monkeypatch):
    # A release that renames the method also calls it by the new name.
    monkeypatch.setattr(GradientBoostingClassifier, "fit", lambda self, X, y: self)
    monkeypatch.delattr("sklearn.ensemble._gb.BaseGradientBoosting._fit_stage")
    with pytest.raises(AttributeError, match="_fit_stage"):
        run(GradientBoostingClassifier(), *classification(), n_estimators=[2, 3])


@pytest.mark.parametrize(
    "model, parameter",
    [(GradientBoostingClassifier(), "n_estimators"), (MLPClassifier(2), "max_iter")],
)
def test_error_of_the_estimator_inside_a_hook_is_left_to_plain_fits(model, parameter):
    with pytest.raises(CannotShare, match="the estimator raised ValueError"):
        run(model, *regression(), **{parameter: [2, 3]})
