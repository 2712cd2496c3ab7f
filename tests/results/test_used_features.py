"""Feature stability speaks of the input's columns, or says that it cannot."""

from functools import partial

import numpy as np
import pytest
from helpers import classification
from numpy.testing import assert_array_equal
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingRegressor, VotingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import RFE, SelectKBest, chi2, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
    TargetEncoder,
)
from sklearn.svm import LinearSVC

from sknested import NestedSearchCV

pd = pytest.importorskip("pandas")

X, y = classification(100)
MODEL = LogisticRegression()


RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(120, 4)), columns=["a", "a_b", "c", "d"]).assign(
    kind=list("uvw") * 40
)
TARGET = 9 * TABLE["a_b"] + 20 * (TABLE["kind"] == "u") + RNG.normal(size=120)
NUMBERS = TABLE.iloc[:, :4]
BEST = SelectKBest(f_regression, k=1)


@pytest.mark.parametrize(
    "steps, data, expected",
    [
        ([StandardScaler(), BEST, Ridge()], NUMBERS, {"a_b"}),
        ([BEST, PCA(), Ridge()], NUMBERS.to_numpy(), {"x1"}),
        ([SimpleImputer(), FunctionTransformer(np.cbrt), Lasso(3)], NUMBERS, {"a_b"}),
        ([TransformedTargetRegressor(Lasso(3))], NUMBERS, {"a_b"}),
        ([PolynomialFeatures(include_bias=False), BEST, Ridge()], NUMBERS, {"a_b"}),
        ([make_union(BEST, StandardScaler()), Lasso(3)], NUMBERS, {"a_b"}),
        (
            [FunctionTransformer(lambda d: d.iloc[:, ::-1]), BEST, Ridge()],
            NUMBERS,
            {"a_b"},
        ),
        (
            [make_column_transformer(("passthrough", ["a", "c"])), Ridge()],
            TABLE,
            {"a", "c"},
        ),
        (
            [
                VotingRegressor(
                    [("sparse", Lasso(3)), ("few", make_pipeline(BEST, Ridge()))]
                )
            ],
            NUMBERS,
            {"a_b"},
        ),
        ([RFE(Ridge(), n_features_to_select=1)], NUMBERS, {"a_b"}),
        (
            [
                make_column_transformer(
                    (OneHotEncoder(), ["kind"]), remainder="passthrough"
                ),
                Lasso(1),
            ],
            TABLE,
            {"a_b", "kind"},
        ),
        (
            [
                make_column_transformer((BEST, slice("a", "c")), ("passthrough", [3])),
                Ridge(),
            ],
            TABLE,
            {"a_b", "d"},
        ),
        (
            [
                make_column_transformer(
                    (PCA(1), ["a", "c"]), (StandardScaler(), ["a_b"])
                ),
                BEST,
                Ridge(),
            ],
            TABLE,
            {"a_b"},
        ),
    ],
    ids=range(13),
)
def test_features_are_named_as_in_the_input(steps, data, expected):
    found = (
        NestedSearchCV(make_pipeline(*steps), cv=2)
        .fit(data, TARGET)
        .report()
        .feature_stability()
    )
    assert list(found.feature) == list(
        getattr(data, "columns", ["x0", "x1", "x2", "x3"])
    )
    assert set(found.feature[found.frequency > 0]) == expected and found.stability == 1


def test_frequencies_are_those_of_the_fold_models():
    model = make_pipeline(SelectKBest(k=5), LinearSVC(penalty="l1", C=0.05))
    search = NestedSearchCV(model, {}, cv=3, return_estimator=True).fit(
        *classification(100, 30)
    )
    pipes = [fitted.best_estimator_ for fitted in search.outer_results_["estimator"]]
    used = [pipe[0].inverse_transform(pipe[1].coef_)[0] != 0 for pipe in pipes]
    assert_array_equal(
        search.report().feature_stability().frequency, np.mean(used, axis=0)
    )
    assert "Feature stability" in str(search.report())


def test_terms_of_raw_text():
    texts = [
        f"{'good' if label else 'bad'} filler{row % 3} rare{row}"
        for row, label in enumerate(y)
    ]
    model = make_pipeline(CountVectorizer(), SelectKBest(chi2, k=2), MODEL)
    found = NestedSearchCV(model, cv=2).fit(texts, y).report().feature_stability()
    assert set(found.feature[found.frequency == 1]) == {"good", "bad"}
    with pytest.raises(ValueError, match="X has no columns"):
        NestedSearchCV(make_pipeline(CountVectorizer(), MODEL), cv=2).fit(
            texts, y
        ).report().feature_stability()


def test_selection_after_mixing_selects_no_input():
    report = (
        NestedSearchCV(make_pipeline(PCA(), BEST, Ridge()), cv=2)
        .fit(NUMBERS, TARGET)
        .report()
    )
    with pytest.warns(UserWarning, match="every fold uses all features"):
        assert (report.feature_stability().frequency == 1).all()


def test_category_that_looks_like_another_column():
    table = pd.DataFrame(
        {"loan": np.where(y, "type_car", "none"), "loan_type": np.arange(100) % 2}
    )
    model = make_pipeline(OneHotEncoder(drop="first"), SelectKBest(chi2, k=1), MODEL)
    found = NestedSearchCV(model, cv=2).fit(table, y).report().feature_stability()
    assert found.frequency.tolist() == [1, 0]


@pytest.mark.parametrize(
    "wrap",
    [CalibratedClassifierCV, partial(ms.TunedThresholdClassifierCV, thresholds=3)],
)
def test_selection_within_a_wrapper(wrap):
    model = wrap(make_pipeline(SelectKBest(k=1), MODEL), cv=2)
    rows = np.column_stack([X, X[:, 0] + 9 * y])
    found = NestedSearchCV(model, cv=2).fit(rows, y).report().feature_stability()
    assert found.frequency.tolist() == [0] * 6 + [1]


@pytest.mark.parametrize(
    "steps",
    [
        [FunctionTransformer(lambda d: np.asarray(d)[:, ::-1]), BEST, Ridge()],
        [FunctionTransformer(lambda d: d.assign(new=2 * d.pop("a_b"))), BEST, Ridge()],
        [BaggingRegressor(Lasso(3), n_estimators=2)],
    ],
)
def test_what_cannot_be_traced_is_not_guessed(steps):
    report = NestedSearchCV(make_pipeline(*steps), cv=2).fit(NUMBERS, TARGET).report()
    with pytest.raises(ValueError, match="could not be traced"):
        report.feature_stability()
    assert "Feature stability" not in str(report)


def frequencies(model, X, y):
    return NestedSearchCV(model, cv=2).fit(X, y).report().feature_stability().frequency


def test_selector_with_a_sparse_model_counts_it_only_when_it_predicts():
    target = 9 * X[:, 0] + 0.1 * X[:, 1]
    rfe = RFE(Lasso(alpha=3), n_features_to_select=4)
    assert frequencies(make_pipeline(rfe, Ridge()), X, target).sum() == 4
    assert frequencies(make_pipeline("passthrough", rfe), X, target).sum() < 4


def test_derived_column_is_not_credited_to_its_prefix():
    frame = pd.DataFrame(X[:, :3], columns=["debt", "income", "age"])
    step = FunctionTransformer(lambda X: X.assign(debt_ratio=X["income"]))
    model = make_pipeline(step, SelectKBest(k=2), MODEL)
    model[0].set_params(feature_names_out=lambda _, names: [*names, "debt_ratio"])
    with pytest.raises(ValueError, match="feature_names_out"):
        frequencies(model, frame, X[:, 1] > 0)


class OtherLibrarysLasso(RegressorMixin, BaseEstimator):
    def __init__(self, layout=np.asarray):
        self.layout = layout

    def fit(self, X, y):
        self.model_ = Lasso(3).fit(X, y)
        self.coef_, self.n_features_in_ = self.layout(self.model_.coef_), X.shape[1]
        return self

    def predict(self, X):
        return self.model_.predict(X)


def test_zero_coefficients_of_any_library_are_unused():
    target = 9 * NUMBERS["a_b"]
    assert frequencies(OtherLibrarysLasso(), NUMBERS, target).tolist() == [0, 1, 0, 0]
    with pytest.raises(ValueError, match="could not be traced"):
        frequencies(OtherLibrarysLasso(np.vstack), NUMBERS, target)


def test_cox_lasso_uses_the_coefficients_that_it_predicts_with():
    survival = pytest.importorskip("sksurv.linear_model")
    times = np.exp(-NUMBERS["a_b"]).to_numpy()
    target = np.array([(True, t) for t in times], [("event", bool), ("time", float)])
    # As many penalties as features, so that the shape does not tell the axes apart.
    model = survival.CoxnetSurvivalAnalysis(l1_ratio=1, alphas=[9, 5, 0.4, 0.3])
    assert frequencies(model, NUMBERS, target).tolist() == [0, 1, 0, 0]


def test_multiclass_target_encoder():
    labels = np.arange(120) % 3
    table = np.column_stack([np.arange(120) % 2, labels, np.arange(120) % 5])
    model = make_pipeline(TargetEncoder(), SelectKBest(chi2, k=2), MODEL)
    assert_array_equal(frequencies(model, table, labels), [0, 1, 0])
