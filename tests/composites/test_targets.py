"""Candidates share work inside wrappers that derive their children's targets."""

import pickle
import warnings

import numpy as np
import pytest
from helpers import (
    assert_same_results,
    classification,
    counting,
    quiet,
    regression,
    without_side_fits,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from joblib import parallel_backend
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, VotingRegressor
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, PowerTransformer, StandardScaler
from sklearn.svm import SVC

from sknested import FoldSafePipeline, LeakageError, NestedSearchCV
from sknested._composites.base import StepNode
from sknested._composites.registry import split_metadata
from sknested._composites.wrappers import TransformedTargetAdapter
from sknested._engine.candidates import explicit_scorers
from sknested._scoring.predictions import Predictions
from sknested._scoring.scorers import Scorers
from sknested._shared_fits.base import FoldData

X, LABELS = classification(48, 5, classes=3)
XR, TARGETS = regression(48, 5, n_targets=2)
POSITIVE = np.exp(TARGETS / 200)
MULTILABEL = np.column_stack([LABELS == 0, X[:, 0] > 0]).astype(int)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, 48)
FOLDS = {"cv": KFold(2), "outer_cv": KFold(2, shuffle=True, random_state=0)}
N_TRAINING_SETS, N_REFITS = 6, 3


def compare(model, grid, X, y, params=None, **options):
    """Check the final search against GridSearchCV, and return the NestedSearchCV."""
    params = params or {}
    ours = NestedSearchCV(model, grid, **FOLDS, **options)
    # The engine's own check would hide a difference, by fitting plainly.
    with without_side_fits(), counting(StandardScaler, Ridge) as ours.fits:
        ours.fit(X, y, **params)
    theirs = GridSearchCV(model, grid, cv=FOLDS["cv"], **options).fit(X, y, **params)
    assert_same_results(ours.cv_results_, theirs.cv_results_)
    return ours


def on_logs(regressor):
    return TransformedTargetRegressor(regressor, func=np.log, inverse_func=np.exp)


def scores_the_fitted_model(model, X, y):
    return pickle.loads(pickle.dumps(model)).score(X, y) + model.n_features_in_


def prefixed(model, grid):
    """Return a grid under the full names that its parameters have in a model."""
    names = model.get_params()
    return {
        next(n for n in names if n.endswith(f"__{key}")): v for key, v in grid.items()
    }


REGRESSORS = [(Ridge(), {"alpha": [0.1, 3, 90]})]
REGRESSORS += [(KNeighborsRegressor(), {"n_neighbors": [1, 3]})]
REGRESSION_WRAPPERS = [
    on_logs,
    MultiOutputRegressor,
    lambda m: TransformedTargetRegressor(m, transformer=PowerTransformer("box-cox")),
    lambda m: TransformedTargetRegressor(m, transformer=PCA()),
    lambda m: make_pipeline(StandardScaler(), MultiOutputRegressor(on_logs(m))),
    lambda m: on_logs(MultiOutputRegressor(make_pipeline(PCA(3), m))),
]


@settings(max_examples=settings().max_examples // 3)
@given(
    wrap=st.sampled_from(REGRESSION_WRAPPERS),
    case=st.sampled_from(REGRESSORS),
    scoring=st.sampled_from([None, "neg_mean_absolute_error", scores_the_fitted_model]),
)
def test_regression_wrappers_equal_grid_search(wrap, case, scoring):
    model = wrap(case[0])
    grid = prefixed(model, case[1])
    compare(model, grid, XR, POSITIVE, scoring=scoring, return_train_score=True)


@pytest.mark.parametrize("wrap", [MultiOutputRegressor, TransformedTargetRegressor])
def test_regression_wrapper_of_a_classifier_equals_grid_search(wrap):
    model = wrap(SVC())
    y = MULTILABEL if wrap is MultiOutputRegressor else LABELS
    compare(model, prefixed(model, {"C": [0.1, 10]}), X, y)


FOREST = RandomForestClassifier(random_state=0), {"n_estimators": [1, 3]}
NEIGHBORS = KNeighborsClassifier(), {"n_neighbors": [1, 4]}
RIDGE = RidgeClassifier(), {"alpha": [0.1, 30]}
SVM = SVC(), {"C": [0.1, 10]}
ONE_LABEL_IS_CONSTANT = np.column_stack([np.ones(48, int), MULTILABEL])


@pytest.mark.parametrize(
    "wrap, case, y, scoring",
    [
        (OneVsRestClassifier, RIDGE, np.array(list("cab"))[LABELS], "f1_macro"),
        (OneVsRestClassifier, RIDGE, LABELS == 0, "roc_auc"),
        (OneVsRestClassifier, RIDGE, MULTILABEL, "roc_auc"),
        (OneVsRestClassifier, SVM, ONE_LABEL_IS_CONSTANT, None),
        (OneVsRestClassifier, NEIGHBORS, LABELS, None),
        (OneVsRestClassifier, FOREST, LABELS, "neg_log_loss"),
        (OneVsRestClassifier, REGRESSORS[0], LABELS, "accuracy"),
        (OneVsRestClassifier, SVM, LABELS == 0, scores_the_fitted_model),
        (MultiOutputClassifier, NEIGHBORS, MULTILABEL, "roc_auc"),
        (MultiOutputClassifier, RIDGE, MULTILABEL, "f1_micro"),
        (MultiOutputClassifier, FOREST, MULTILABEL, None),
    ],
    ids=range(11),
)
def test_classification_wrappers_equal_grid_search(wrap, case, y, scoring):
    model = wrap(make_pipeline(StandardScaler(), case[0]))
    grid = prefixed(model, case[1])
    with quiet():
        fits = compare(model, grid, X, y, scoring=scoring).fits
    n_targets = 2 if y.ndim == 2 else 1 if y.dtype == bool else 3
    n_unshared = n_targets * (len(*grid.values()) * N_TRAINING_SETS + N_REFITS)
    assert fits[StandardScaler] < n_unshared


@pytest.mark.parametrize(
    "wrap, y, n_targets",
    [(on_logs, POSITIVE[:, 0], 1), (MultiOutputRegressor, TARGETS, 2)],
)
@pytest.mark.parametrize("routing", [False, True])
def test_ridge_is_fitted_only_to_refit(wrap, y, n_targets, routing):
    with config_context(enable_metadata_routing=routing):
        ridge = Ridge()
        if routing:
            ridge.set_fit_request(sample_weight=True)
        model = wrap(ridge)
        if routing:
            model.set_score_request(sample_weight=True)
        grid = prefixed(model, {"alpha": np.logspace(-1, 2, 8)})
        fits = compare(model, grid, XR, y, {"sample_weight": WEIGHTS}).fits
    assert fits[Ridge] == n_targets * N_REFITS


def test_wrappers_nest_in_any_order_with_workers_and_a_checkpoint(tmp_path):
    columns = make_column_transformer((PCA(), [0, 1, 2]), (StandardScaler(), [3, 4]))
    model = on_logs(FoldSafePipeline([("pre", columns), ("ridge", Ridge())]))
    grid = prefixed(model, {"n_components": [1, 2], "alpha": [1, 30]})
    expected = compare(model, grid, XR, POSITIVE)
    search = clone(expected).set_params(n_jobs=2, checkpoint=tmp_path / "run")
    with parallel_backend("threading"), counting(StandardScaler) as fits:
        assert_same_results(search.fit(XR, POSITIVE).cv_results_, expected.cv_results_)
    assert fits[StandardScaler] <= 2 * N_TRAINING_SETS + N_REFITS
    with parallel_backend("threading"), counting(StandardScaler) as fits:
        assert search.fit(XR, POSITIVE).nested_score_ == expected.nested_score_
    assert fits[StandardScaler] <= N_REFITS


def test_failing_candidates_fail_as_in_grid_search():
    model = MultiOutputRegressor(make_pipeline(StandardScaler(), KNeighborsRegressor()))
    grid = prefixed(model, {"n_neighbors": [-1, 2, 3, 40]})
    with quiet():
        search = compare(model, grid, XR, TARGETS)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [1, 0, 0, 1]


def test_weights_that_the_wrapper_refuses_are_not_passed():
    search = NestedSearchCV(
        OneVsRestClassifier(RidgeClassifier()),
        {"estimator__alpha": [1, 2]},
        error_score="raise",
    )
    with pytest.raises(ValueError, match="only supported if enable_metadata_routing"):
        search.fit(X, LABELS, fit_keyword=WEIGHTS)


def test_child_that_writes_into_its_input_affects_the_next_target():
    model = MultiOutputRegressor(make_pipeline(StandardScaler(copy=False), Ridge()))
    compare(model, prefixed(model, {"alpha": [1, 9]}), XR + 5, TARGETS)


def test_error_bounds_grow_with_the_slope_of_the_inverse():
    wrapper = on_logs(Ridge())
    child = StepNode("regressor", wrapper.regressor, False, 0)
    node = StepNode("", wrapper, False, 1, children=(child,))
    data = FoldData(X, POSITIVE[:, 0], {}, [X[:2]], (("predict",),))
    values, bounds = np.array([[0.0, 10.0]]), np.array([[1e-6]])
    inexact = Predictions([0], None, [{"predict": values}], [{"predict": bounds}])
    (found,) = TransformedTargetAdapter().fit([node], data, lambda *_: [inexact])
    ratio = found.error_bounds[0]["predict"] / (1e-6 * np.exp([0, 10]))
    assert ((ratio >= 1) & (ratio < 3)).all()


@pytest.mark.parametrize(
    "model, y",
    [
        (OneVsRestClassifier(Ridge()), LABELS),
        (TransformedTargetRegressor(Ridge(), transformer=PCA()), TARGETS),
    ],
    ids=["labels", "mixed outputs"],
)
def test_no_error_bounds_where_they_cannot_be_passed_on(model, y):
    search = compare(model, prefixed(model, {"alpha": [1, 9]}), X, y)
    assert "exact to the bit" in " ".join(search.report()._record.not_shared)


def test_responses_beyond_working_memory_are_not_held():
    model = MultiOutputRegressor(Ridge())
    with config_context(working_memory=0.001):
        search = compare(model, prefixed(model, {"alpha": [1, 9]}), XR, TARGETS)
    assert "the responses would not fit" in " ".join(search.report()._record.not_shared)


def test_unseeded_child_of_a_wrapper_that_is_fitted_whole_passes_the_check():
    model = OneVsRestClassifier(RandomForestClassifier(2))
    grid, scoring = {"estimator__max_depth": [2, 5]}, scores_the_fitted_model
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        search = NestedSearchCV(model, grid, scoring=scoring, **FOLDS).fit(X, LABELS)
    assert "several targets" in " ".join(search.report()._record.not_shared)


def test_trusted_names_skip_the_wrappers_parameter():
    centers = FunctionTransformer(lambda X: X - X.mean(axis=0))
    inner = Pipeline([("centers", centers), ("ridge", Ridge())])
    model = FoldSafePipeline([("logs", on_logs(inner))])
    search = NestedSearchCV(model, {"logs__regressor__ridge__alpha": [1, 2]}, **FOLDS)
    with pytest.raises(LeakageError, match="Step 'logs__centers' learns"):
        search.fit(XR, POSITIVE)
    model.set_params(trusted=["logs__centers"])
    assert search.fit(XR, POSITIVE).n_outer_splits_ == 2
    own = on_logs(FoldSafePipeline(inner.steps, trusted=["centers"]))
    compare(own, {"regressor__ridge__alpha": [1, 2]}, XR, POSITIVE)


@pytest.mark.parametrize(
    "wrap",
    [
        on_logs,
        MultiOutputRegressor,
        lambda model: make_pipeline("passthrough", on_logs(make_pipeline(model))),
        lambda model: VotingRegressor([("only", model)]),
    ],
)
def test_precomputed_distances_inside_a_wrapper(wrap):
    y = POSITIVE if wrap is MultiOutputRegressor else POSITIVE[:, 0]
    scores = []
    for metric, data in [("euclidean", XR), ("precomputed", pairwise_distances(XR))]:
        model = wrap(KNeighborsRegressor(metric=metric))
        search = NestedSearchCV(
            model, prefixed(model, {"n_neighbors": [2, 5]}), **FOLDS
        )
        scores.append(search.fit(data, y).nested_score_)
    assert_allclose(*scores)


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_a_pipeline_with_a_search_inside_wrappers(routing):
    class Subclass(FoldSafePipeline):
        pass

    inner = Subclass([("search", GridSearchCV(Ridge(), {}, cv=GroupKFold(2)))])
    model = Pipeline([("logs", on_logs(inner))])
    with config_context(enable_metadata_routing=routing):
        assert split_metadata(model) == {
            "groups" if routing else "logs__groups": "groups"
        }
        # This wrapper takes no keywords without routing.
        assert bool(split_metadata(OneVsRestClassifier(inner))) == routing
        search = NestedSearchCV(model, outer_cv=GroupKFold(2), error_score="raise")
        search.fit(XR, POSITIVE, groups=np.arange(48) % 6)
    assert np.isfinite(search.nested_score_)


def test_imbalanced_learn_pipeline_resamples_once_per_training_set():
    pipeline = pytest.importorskip("imblearn.pipeline", exc_type=ImportError)
    from imblearn.over_sampling import RandomOverSampler

    sampler = RandomOverSampler(random_state=0)
    model = pipeline.make_pipeline(StandardScaler(), sampler, KNeighborsClassifier())
    grid, y = (
        prefixed(model, {"n_neighbors": [1, 3, 5]}),
        np.array(["a", "b", "b"])[LABELS],
    )
    compare(model, grid, X, y, scoring=scores_the_fitted_model)
    compare(model, grid, X, y, scoring="roc_auc", return_train_score=True)
    with counting(RandomOverSampler, method="fit_resample") as fits:
        NestedSearchCV(model, grid, scoring="roc_auc", **FOLDS).fit(X, y)
    assert fits[RandomOverSampler] == N_TRAINING_SETS + N_REFITS


@pytest.mark.parametrize("n_classes", [2, 3])
def test_default_score_of_several_outputs_shares_predictions(n_classes):
    y = np.column_stack([LABELS % n_classes, X[:, 0] > 0]).astype(int)
    model = MultiOutputClassifier(KNeighborsClassifier())
    grid = {"estimator__n_neighbors": [1, 3, 5]}
    with counting(KNeighborsClassifier) as fits:
        compare(model, grid, X, y)
    # Two outputs, in our search and in one GridSearchCV.
    assert fits[KNeighborsClassifier] == 2 * (N_TRAINING_SETS + N_REFITS + 2 * 3 + 1)


@pytest.mark.parametrize(
    "wrapper",
    [
        MultiOutputClassifier(SVC()),
        MultiOutputRegressor(Ridge()),
        OneVsRestClassifier(SVC()),
        TransformedTargetRegressor(Ridge()),
    ],
    ids=lambda wrapper: type(wrapper).__name__,
)
def test_default_score_needs_only_predictions(wrapper):
    scorers = Scorers.resolve(None, wrapper, {})
    assert explicit_scorers(scorers, make_pipeline(PCA(), wrapper)).methods
