"""One adapter lets sharing, the leak checks and feature tracing into a new wrapper."""

import numpy as np
import pytest
from helpers import assert_same_search, counting, quiet, regression
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import BaggingRegressor, RandomForestClassifier, StackingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sknested import LeakageError, NestedSearchCV, make_fold_safe_pipeline
from sknested._composites.inputs import is_pairwise, may_overwrite_input
from sknested._composites.registry import ADAPTERS
from sknested._composites.wrappers import TargetsAdapter
from sknested._utils.indexing import is_same_data
from sknested._utils.introspection import qualified_name

X, _ = regression(40, 4)
y = 9 * X[:, 2] + X[:, 0]
FOLDS = {"cv": KFold(2), "outer_cv": KFold(2, shuffle=True, random_state=0)}


class Doubled(RegressorMixin, BaseEstimator):
    """Fits a model on twice the target. Only an adapter can find the fitted one."""

    def __init__(self, model):
        self.model = model

    def fit(self, X, y):
        self.fitted = clone(self.model).fit(X, 2 * y)
        return self

    def predict(self, X):
        return self.fitted.predict(X) / 2

    def __sklearn_is_fitted__(self):
        return hasattr(self, "fitted")


class Subclass(Doubled):
    pass


@pytest.fixture(params=[False, True], ids=["unknown", "registered"])
def is_registered(request, monkeypatch):
    if request.param:
        adapter = TargetsAdapter("model", "fitted")
        monkeypatch.setitem(ADAPTERS, qualified_name(Doubled), adapter)
    return request.param


@pytest.mark.parametrize("kind", [Doubled, Subclass])
def test_work_is_shared_inside_the_exact_type(kind, is_registered):
    model = kind(make_pipeline(StandardScaler(), Ridge()))
    search = NestedSearchCV(model, {"model__ridge__alpha": [1, 5, 30]}, **FOLDS)
    with counting(StandardScaler) as fits:
        search.fit(X, y)
    n_per_training_set = 1 if is_registered and kind is Doubled else 3
    assert fits[StandardScaler] == 6 * n_per_training_set + 3
    assert_same_search(search, clone(search).set_params(share_work=False).fit(X, y))


@pytest.mark.parametrize("kind", [Doubled, Subclass])
def test_leaks_are_found_inside(kind, is_registered):
    centers = FunctionTransformer(lambda X: X - X.mean(axis=0))
    pipeline = make_fold_safe_pipeline(kind(make_pipeline(centers, Ridge())))
    if is_registered:
        with pytest.raises(LeakageError, match="__functiontransformer' learns"):
            pipeline.fit(X, y)
    else:
        assert pipeline.fit(X, y).predict(X).shape == y.shape


@pytest.mark.parametrize("kind", [Doubled, Subclass])
def test_features_are_traced_inside(kind, is_registered):
    model = kind(make_pipeline(SelectKBest(f_regression, k=1), Ridge()))
    report = NestedSearchCV(model, cv=2).fit(X, y).report()
    if is_registered:
        assert report.feature_stability().frequency.tolist() == [0, 0, 1, 0]
    else:
        with pytest.raises(ValueError, match="could not be traced"):
            report.feature_stability()


def test_needs_of_the_child_are_seen(is_registered):
    model = Doubled(KNeighborsRegressor(metric="precomputed"))
    assert is_pairwise(model) == is_registered
    assert may_overwrite_input(Doubled(Ridge(copy_X=False)))
    assert may_overwrite_input(Doubled(Ridge())) != is_registered


@pytest.mark.parametrize(
    "step, may_overwrite",
    [
        (RandomForestClassifier(class_weight={0: 1, 1: 5}), False),
        (BaggingRegressor(Ridge()), False),
        (BaggingRegressor(Ridge(copy_X=False)), True),
        (BaggingRegressor(Subclass(Ridge())), True),
        (StackingRegressor([("own", Subclass(Ridge()))]), True),
        (KNeighborsRegressor(metric_params={"f": lambda X: X}), True),
        (GridSearchCV(Ridge(), {"copy_X": [False]}), True),
        (CountVectorizer(tokenizer=str.split), False),
        (CountVectorizer(tokenizer=list.pop, lowercase=False), True),
        (CountVectorizer(analyzer=list.pop), True),
    ],
)
def test_settings_decide_whether_a_step_may_overwrite(step, may_overwrite):
    assert may_overwrite_input(step) == may_overwrite


def test_subclass_of_a_union_is_checked_by_its_parts():
    class Union(FeatureUnion):
        pass

    union = Union([("centers", FunctionTransformer(lambda X: X - X.mean(axis=0)))])
    with pytest.raises(LeakageError, match="'union__centers' learns"):
        make_fold_safe_pipeline(union, Ridge()).fit(X, y)


@pytest.mark.parametrize(
    "library, name", [("xgboost", "XGBRegressor"), ("lightgbm", "LGBMRegressor")]
)
def test_boosting_libraries_leave_their_input_alone(library, name):
    pd = pytest.importorskip("pandas")
    options = {"verbose": -1} if library == "lightgbm" else {"enable_categorical": True}
    model = getattr(pytest.importorskip(library), name)(
        n_estimators=2, n_jobs=1, **options
    )
    assert not may_overwrite_input(model)
    assert may_overwrite_input(clone(model).set_params(objective=lambda y, p: (p, y)))
    values = np.where(X > 1, np.nan, X).astype(np.float32)
    frame = (
        pd.DataFrame(values).add_prefix("x").assign(c=pd.Categorical(list("ab") * 20))
    )
    for data in (values, frame, sparse.csr_matrix(values)):
        given, target, weights = data.copy(), y.astype(np.float32), np.ones(40, "f")
        with quiet():
            clone(model).fit(given, target, sample_weight=weights).predict(given)
        assert is_same_data(data, given)
        assert_array_equal([target, weights], [y.astype(np.float32), np.ones(40)])


class Columns(dict):
    """Named arrays that are sliced by row, as in skorch's SliceDict."""

    def __init__(self, **arrays):
        super().__init__(arrays)

    def __len__(self):
        return len(next(iter(self.values())))

    @property
    def shape(self):
        return (len(self),)

    def __getitem__(self, key):
        if isinstance(key, str):
            return super().__getitem__(key)
        return Columns(**{name: value[key] for name, value in self.items()})


def doubled_in_place(columns):
    columns["left"] *= 2
    return np.column_stack([columns["left"], columns["right"]])


@pytest.mark.parametrize("make", [make_pipeline, make_fold_safe_pipeline])
def test_dict_that_is_sliced_by_row(make):
    data = Columns(left=X[:, :2].copy(), right=X[:, 2:].copy())
    grid = {"ridge__alpha": [1, 30]}
    model = make(FunctionTransformer(doubled_in_place), Ridge())
    ours = NestedSearchCV(model, grid, **FOLDS).fit(data, y)
    theirs = NestedSearchCV(make(Ridge()), grid, **FOLDS).fit(X * [2, 2, 1, 1], y)
    assert_allclose(ours.nested_score_, theirs.nested_score_)
    assert_array_equal(data["left"], X[:, :2])
    assert "Nested" in str(ours.report())
