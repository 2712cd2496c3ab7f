import numpy as np
import pytest
from helpers import Recorder, classification, numbered, regression
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KernelCenterer, Normalizer, StandardScaler
from sklearn.tree import ExtraTreeRegressor

from sknested import NestedSearchCV, leakage_curve, make_fold_safe_pipeline

X, y = regression(200)
PIPE = make_pipeline(StandardScaler(), Ridge())


def test_protocol():
    pipe = make_pipeline(Recorder("head"), make_pipeline(Recorder("model"), Ridge()))
    scored = []

    def scorer(model, rows, targets):
        scored.append(set(rows[:, 0]))
        return len(rows)

    curve = leakage_curve(
        pipe, numbered(X), y, sizes=[0.4], n_repeats=2, scoring=scorer, random_state=0
    )
    head, model, leaking_head, leaking_model = (
        set(rows) for _, rows in Recorder.fits[:4]
    )
    test, new, same_test, same_new = scored[:4]
    assert (len(head), len(test), len(new), len(head | test | new)) == (30, 10, 40, 80)
    assert head == model == leaking_model and leaking_head == head | test
    assert (test, new) == (same_test, same_new)
    assert (
        curve.sizes == [80]
        and curve.train_only.error == [30]
        and curve.fit_on_all.bias == [-30]
    )


def test_selection_on_all_rows_is_optimistic():
    noise, labels = np.random.default_rng(0).normal(size=(200, 500)), np.arange(200) % 2
    pipe = make_pipeline(SelectKBest(k=20), LogisticRegression())
    curve = leakage_curve(
        pipe, noise, labels, sizes=[100, 200], n_repeats=8, random_state=0
    )
    assert (curve.fit_on_all.bias_low > 0.1).all() and (
        abs(curve.train_only.bias) < 0.1
    ).all()
    mode = curve.fit_on_all
    assert_allclose(mode.error, np.abs(mode.test_scores - mode.new_scores).mean(axis=1))
    assert (mode.error_low < mode.error).all() and (mode.error < mode.error_high).all()


def test_a_final_nested_search_refuses_no_leak():
    sampling = pytest.importorskip("imblearn.over_sampling", exc_type=ImportError)
    grid, labels = {"C": [0.1, 1]}, y > np.quantile(y, 0.8)
    first, second = (
        leakage_curve(
            make_fold_safe_pipeline(
                StandardScaler(),
                sampling.RandomOverSampler(),
                kind(LogisticRegression(), grid, cv=2),
            ),
            X,
            labels,
            sizes=[200],
            n_repeats=2,
            new_size=0.1,
            random_state=0,
        )
        for kind in (NestedSearchCV, GridSearchCV)
    )
    assert_array_equal(first.fit_on_all.test_scores, second.fit_on_all.test_scores)


@pytest.mark.slow
def test_seeded_parallel_and_verbose(capsys):
    pipe = make_pipeline(
        Normalizer(), GridSearchCV(ExtraTreeRegressor(), {"max_depth": [2, 3]}, cv=2)
    )
    options = {"sizes": [40, 80], "n_repeats": 3, "random_state": 0}
    first = leakage_curve(pipe, X, y, verbose=1, **options)
    assert "6/6 repeats" in capsys.readouterr().out
    second = leakage_curve(pipe, X, y, n_jobs=2, **options)
    # A row-wise step cannot leak, so with the same draws both modes agree.
    for key, values in first.train_only.items():
        assert_array_equal(values, second.train_only[key])
    assert_array_equal(first.train_only.test_scores, first.fit_on_all.test_scores)
    assert pipe[-1].estimator.random_state is None


class Doubles(BaseEstimator):
    def fit_resample(self, X, y):
        return np.vstack([X, X]), np.concatenate([y, y])


def test_groups_stay_whole_and_samplers_see_training_rows():
    pipe = make_fold_safe_pipeline(Doubles(), Recorder(), Ridge())
    leakage_curve(
        pipe,
        numbered(X),
        y,
        sizes=[80],
        n_repeats=2,
        groups=np.arange(200) // 5,
        random_state=0,
    )
    assert [len(rows) for _, rows in Recorder.fits] == [60, 40, 60, 40]
    for _, rows in Recorder.fits:
        assert set(np.bincount(np.unique(rows) // 5)) == {0, 5}


def test_failed_repeats_are_left_out_with_a_warning():
    rows, labels = classification(200)
    pipe = make_pipeline(StandardScaler(), LogisticRegression())
    with pytest.warns(UserWarning, match="of 30 repeats at size 10 failed"):
        curve = leakage_curve(
            pipe, rows, labels, sizes=[10], n_repeats=30, random_state=0
        )
    assert (
        np.isnan(curve.train_only.test_scores).any()
        and np.isfinite(curve.train_only.error).all()
    )


@pytest.mark.parametrize(
    "options, match",
    [
        ({"sizes": [201]}, "too large: X has 200"),
        ({"sizes": [6]}, "too small"),
        ({"sizes": [1.5]}, "numbers of rows or fractions"),
        ({"sizes": []}, "empty"),
        ({"n_repeats": 10**9}, "n_repeats.* == 1000000000, must be <= 1000000"),
        ({"sizes": range(10**12)}, r"len\(sizes\) == 200000000000000, must be"),
        (
            {"X": np.where(X > 0, np.nan, X)},
            r"size 50 all failed\. Cause: Input X contains NaN",
        ),
        ({"scoring": lambda *args: np.inf}, "a score is NaN or infinite"),
        ({"new_size": 1.0}, "new_size"),
        ({"scoring": ["r2"]}, "one metric"),
        ({"pipeline": Ridge()}, "needs a Pipeline"),
        ({"groups": np.arange(200) // 100}, "whole group"),
        (
            {"pipeline": make_pipeline(Normalizer(), GridSearchCV(Ridge(), {}, cv=30))},
            "all failed. Cause: .*30",
        ),
    ],
)
def test_clear_errors(options, match):
    with pytest.raises(ValueError, match=match):
        leakage_curve(**{"pipeline": PIPE, "X": X, "y": y, "sizes": [50]} | options)


def test_setups_that_cannot_work_are_refused_by_their_cause():
    kernel = make_pipeline(KernelCenterer(), Ridge())
    with pytest.raises(ValueError, match="precomputed kernel"):
        leakage_curve(kernel, X @ X.T, y, sizes=[100])

    stopping = make_fold_safe_pipeline(StandardScaler(), Ridge())
    stopping.validation = 0.2
    with pytest.raises(ValueError, match="validation rows"):
        leakage_curve(stopping, X, y, sizes=[100])

    class Halve(BaseEstimator):
        def fit_resample(self, X, y):
            return X[::2], y[::2]

    search = GridSearchCV(Ridge(), {"alpha": [1, 10]}, cv=GroupKFold(2))
    pipe, groups = make_fold_safe_pipeline(Halve(), search), np.arange(200) // 2
    with pytest.raises(ValueError, match="Resampled rows have no groups"):
        leakage_curve(pipe, X, y, sizes=[100], groups=groups)
    search.set_params(cv=2)
    curve = leakage_curve(pipe, X, y, sizes=[100], groups=groups, n_repeats=2)
    assert np.isfinite(curve.train_only.error).all()
