"""The one rule for intervals: what widens it, what must not narrow it, and its note."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics
from sklearn import model_selection as ms
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline

from sknested import NestedReport, NestedSearchCV, compare
from sknested._inspection.uncertainty import doubt_notes

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(400, 2)), RNG.normal(size=400)
PATIENTS, Q2 = np.arange(400) // 20, stats.t.ppf(0.975, 19) ** 2


def interval(X, y, groups, **options):
    search = NestedSearchCV(RidgeClassifier(), **options)
    return search.fit(X, y, groups=groups).report().interval()


def test_patients_with_one_label_count_once():
    y = PATIENTS % 2
    found = interval(X + 50 * y[:, None], y, PATIENTS)
    assert found == pytest.approx((1, 20 / (20 + Q2), 1))


def test_patients_with_mixed_labels_count_by_how_alike_their_rows_are():
    y = np.arange(400) % 2
    alike, unlike = (
        interval(rows + 50 * y[:, None], y, PATIENTS)
        for rows in (X[PATIENTS] + X / 10, X)
    )
    assert alike.estimate == unlike.estimate == 1
    assert alike.low < 25 / (25 + Q2) and unlike.low > 380 / (380 + Q2)


@pytest.mark.parametrize(
    "outer_cv", [5, ms.StratifiedShuffleSplit(8, test_size=0.3, random_state=0)]
)
def test_loss_allows_for_the_class_shares_that_stratified_folds_hide(outer_cv):
    y = np.arange(200) % 10 == 0
    model = LogisticRegression(C=1e-3)
    search = NestedSearchCV(model, scoring="neg_brier_score", outer_cv=outer_cv)
    report = search.fit(X[:200], y).report()
    # Each prediction is about 0.1, so a row's loss is 0.01 or 0.81.
    n_tested = len(set(report.predictions().row))
    error = np.std((y - 0.1) ** 2) * np.sqrt(1.5 / n_tested)
    expected = -0.09 * np.exp(np.array([0, 1, -1]) * 1.98 * error / 0.09)
    assert report.interval() == pytest.approx(expected, rel=0.1)
    assert np.ptp(report.interval(method="corrected_t")) < 0.001


def limits(report, metric, **options):
    found = report.evaluate(metric, **options)
    return np.r_[found["estimate"], found["low"], found["high"]]


@pytest.mark.parametrize(
    "outer_cv, is_weighted, pool",
    [
        (3, False, "auto"),
        (ms.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0), True, "auto"),
        (ms.ShuffleSplit(3, test_size=0.4, random_state=0), False, True),
        (ms.TimeSeriesSplit(2), True, True),
    ],
)
def test_interval_and_evaluate_have_the_same_limits(outer_cv, is_weighted, pool):
    rng = np.random.default_rng(1)
    y = X[:80, 0] + rng.normal(size=80) > 0
    params = {"sample_weight": rng.random(80)} if is_weighted else {}
    inner = outer_cv if isinstance(outer_cv, ms.TimeSeriesSplit) else 2
    search = NestedSearchCV(
        GaussianNB(),
        {"var_smoothing": [0.1, 9]},
        cv=inner,
        outer_cv=outer_cv,
        pool=pool,
    )
    report = search.fit(X[:80], y, **params).report()
    for name in ("accuracy", "roc_auc", "sensitivity", "log_loss"):
        estimate, low, high = report.interval(name)
        pooled = limits(report, name)
        assert_allclose(pooled[1:], [low, high])
        assert 0 <= low <= min(estimate, pooled[0]) <= max(estimate, pooled[0]) <= high


def of_the_model(model, X, y):
    return model.score(X, y)


@pytest.mark.parametrize("scoring", ["r2", of_the_model])
def test_repeats_that_are_copies_narrow_nothing(scoring):
    folds, found = list(ms.KFold(4).split(X)), []
    for splits in (folds, folds + folds[::-1] + folds):
        searches = {
            alpha: NestedSearchCV(Ridge(alpha), scoring=scoring, outer_cv=splits)
            .fit(X, X[:, 0] + NOISE)
            .report()
            for alpha in (1, 300)
        }
        default, by_name = (
            searches[1].interval(method=m) for m in ("auto", "corrected_t")
        )
        found.append([*default, *by_name, *compare(searches)["pvalue"]])
    assert np.isfinite(found).all()
    assert_allclose(*found)


def test_a_scorer_that_needs_the_model_gets_its_interval_from_the_folds():
    search = NestedSearchCV(Ridge(), scoring=of_the_model).fit(X, X[:, 0] + NOISE)
    scores = search.outer_results_["test_score"]
    margin = stats.t.ppf(0.975, 4) * np.sqrt(1 / 5 + 1 / 4) * scores.std(ddof=1)
    assert_allclose(
        search.report().interval(), scores.mean() + margin * np.r_[0, -1, 1]
    )


def test_a_metric_that_fails_on_pooled_rows_gets_its_interval_from_the_folds():
    def of_one_fold(y_true, y_pred):
        return np.abs(y_true - y_pred)[
            np.arange(len(y_true)) < {80: 70}[len(y_true)]
        ].mean()

    scorer = metrics.make_scorer(of_one_fold)
    report = NestedSearchCV(Ridge(), scoring=scorer).fit(X, NOISE).report()
    assert report.interval() == report.interval(method="corrected_t")
    with pytest.raises(ValueError, match="of_one_fold cannot be computed.*KeyError"):
        report.evaluate()


def test_labels_of_clusters_are_not_pooled():
    y, model = np.arange(400) % 3, KMeans(3, random_state=0)
    search = NestedSearchCV(model, scoring="v_measure_score").fit(
        X + 50 * y[:, None], y
    )
    assert search.report().interval() == pytest.approx((1, 0.981, 1), abs=1e-3)
    with pytest.raises(ValueError, match="cannot be pooled"):
        search.report().evaluate()


def test_without_the_final_winner_the_variance_is_doubled():
    search = NestedSearchCV(Ridge(), {"alpha": [1]}).fit(X, NOISE)
    unknown = NestedReport(replace(search.report()._record, final_folds=None))
    margins = [
        np.log(high / estimate)
        for estimate, _, high in (
            limits(report, "mean_absolute_error")
            for report in (search.report(), unknown)
        )
    ]
    assert margins[1] / margins[0] == pytest.approx(np.sqrt(2 / 1.5))


def test_shuffle_splits_count_all_the_rows_that_they_test():
    def width(outer_cv):
        search = NestedSearchCV(Ridge(), outer_cv=outer_cv).fit(X, NOISE)
        return np.ptp(search.report().interval("mean_absolute_error"))

    assert 1 < width(ms.ShuffleSplit(30, random_state=0)) / width(5) < 1.3


def gain(y_true, y_pred):
    return np.sum(np.where(y_true, 50, -20) * y_pred)


def test_a_total_has_limits_on_its_own_scale_and_no_optimism():
    scorer, y = metrics.make_scorer(gain), X[:, 0] + NOISE > 0
    search = NestedSearchCV(RidgeClassifier(), {"alpha": [1, 2]}, scoring=scorer)
    report = search.fit(X, y).report()
    assert_allclose(limits(report, None), 5 * np.array(report.interval()))
    assert_allclose(report.interval(scorer), report.interval())
    with pytest.warns(UserWarning, match="is a total"):
        assert np.isnan(report.optimism)


@pytest.mark.parametrize("average", ["macro", "micro"])
def test_the_recall_of_one_class_rests_on_its_rows(average):
    y = np.minimum(np.arange(40) // 10, 2)
    report = NestedSearchCV(GaussianNB()).fit(X[:40] + 50 * y[:, None], y).report()
    scorer = metrics.make_scorer(metrics.recall_score, labels=[0], average=average)
    expected = 1, 10 / (10 + stats.t.ppf(0.975, 39) ** 2), 1
    assert_allclose(limits(report, scorer), expected)
    assert_allclose(limits(report, "recall", pos_label=0), expected)


# Metrics that rank


def own_auc(y_true, y_score):
    return metrics.roc_auc_score(y_true, y_score)


def own_brier(y_true, y_proba):
    return np.mean((y_true - y_proba) ** 2)


def test_the_scale_of_a_folds_scores_changes_no_ranking_metric():
    y = X[:, 0] + NOISE > 0.5
    report = NestedSearchCV(GaussianNB()).fit(X, y).report()
    folds = [
        replace(fold, responses={"predict_proba": fold.responses["predict_proba"] ** k})
        for k, fold in enumerate(report._record.folds, start=1)
    ]
    scaled = NestedReport(replace(report._record, folds=folds))
    ranking, other = (
        metrics.make_scorer(function, response_method="predict_proba")
        for function in (own_auc, own_brier)
    )
    for metric in ("roc_auc", "average_precision", ranking):
        assert_allclose(limits(scaled, metric), limits(report, metric))
        assert scaled.pooled_score(metric) < report.pooled_score(metric) - 0.02
    assert limits(scaled, other)[0] == pytest.approx(scaled.pooled_score(other))


def test_a_metric_that_is_zero_on_some_folds_is_not_taken_to_rank():
    def hits(y_true, y_pred):
        return np.mean(np.abs(y_true - y_pred) < 1)

    y = 100 + np.where(np.arange(400) < 320, 5 * (-1) ** np.arange(400), 0)
    report = NestedSearchCV(Ridge(1e9), cv=ms.KFold(5)).fit(X, y).report()
    assert limits(report, metrics.make_scorer(hits))[0] == pytest.approx(0.2)


def test_a_perfect_model_is_perfect_although_folds_differ_in_their_classes():
    y = np.arange(400) % 80 < 10 + 15 * (np.arange(400) // 80)
    search = NestedSearchCV(RidgeClassifier(), cv=ms.KFold(5))
    report = search.fit(X + 50 * y[:, None], y).report()
    assert_allclose(report.evaluate(["roc_auc", "average_precision"])["estimate"], 1)


def test_winners_with_probabilities_and_with_decisions_are_pooled():
    grid = {"model": [GaussianNB(), RidgeClassifier()]}
    search = NestedSearchCV(
        Pipeline([("model", GaussianNB())]), grid, scoring="roc_auc"
    )
    report = search.fit(X, X[:, 0] + NOISE > 0).report()
    assert len({type(params["model"]) for params in search.best_params_per_fold_}) == 2
    found = limits(report, "roc_auc")
    assert found[0] == pytest.approx(search.nested_score_, abs=0.003)
    assert_allclose(found[1:], report.interval()[1:])


def test_the_concordance_index_is_pooled_within_folds():
    survival = pytest.importorskip("sksurv.linear_model")
    times = np.exp(NOISE - X[:, 0])[:90]
    y = np.rec.fromarrays([times < 3, times.clip(max=3)], names="event,time")
    search = NestedSearchCV(survival.CoxPHSurvivalAnalysis(), cv=3).fit(X[:90], y)
    folds = [
        replace(fold, responses={"predict": fold.responses["predict"] + 10 * k})
        for k, fold in enumerate(search.report()._record.folds)
    ]
    found = limits(NestedReport(replace(search.report()._record, folds=folds)), None)
    assert found[0] == pytest.approx(search.nested_score_, abs=0.02)
    assert found[1] < search.nested_score_ < found[2] < found[1] + 0.2


# The note on outliers


def notes(model, y, n_rows=400, **options):
    search = NestedSearchCV(model, {"alpha": [1, 10]}, cv=2, **options)
    return doubt_notes(search.fit(X[:n_rows], y[:n_rows]).report()._record)


def test_note_on_outliers():
    y = X[:, 0] + NOISE
    assert notes(Ridge(), y) == []
    y[:3] += 30
    (note,) = notes(Ridge(), y, scoring=["neg_mean_squared_error", "r2"], pool=True)
    assert "of the squared error comes from 20 of 400 rows" in note
    assert notes(Ridge(), y, scoring="neg_mean_absolute_error") == []
