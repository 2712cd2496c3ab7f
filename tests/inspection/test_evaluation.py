"""Pooled scores, subgroups and comparisons, against a plain loop and jackknife."""

import pickle
from functools import cache, partial

import numpy as np
import pytest
from helpers import classification, counting, plain_loop, quiet, regression, shuffled
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import metrics
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

from sknested import NestedReport, NestedSearchCV, WalkForwardSplit, compare

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

N = 60
X, y = classification(N)
XR, YR = regression(N)
TEXT = np.array(["healthy", "sick"])[y]
GROUPS, WEIGHTS = np.arange(N) // 3, 1.0 + np.arange(N) % 4
BAYES = ms.GridSearchCV(GaussianNB(), {"var_smoothing": [1e-3, 1]}, cv=2)
RIDGE = ms.GridSearchCV(Ridge(), {"alpha": [1, 30]}, cv=2)


def loop(search, X, y, cv, method="predict", **params):
    """Return the test rows of all folds, and their responses."""
    tests = [test for _, test in cv.split(X, y, params.get("groups"))]
    folds = plain_loop(search, X, y, cv, **params)
    responses = [getattr(f, method)(X[t]) for (f, _), t in zip(folds, tests)]
    return np.concatenate(tests), np.concatenate(responses)


def jackknife(statistics, units, factor=1.5):
    """Return the standard error and quantile. Each repeat's statistic takes a mask."""
    left_out = [[one(units != unit) for unit in np.unique(units)] for one in statistics]
    freedom = len(np.unique(units)) - 1
    variance = factor * freedom * np.var(left_out, axis=1).mean()
    return np.sqrt(variance), stats.t.ppf(0.975, freedom)


def margin_of_difference(statistic, units, factor):
    d = np.array([statistic(units != unit) for unit in np.unique(units)])
    a, b = (((d - d.mean()) ** power).sum() for power in (2, 4))
    freedom = min(len(d) - 1, 2 * a**2 / (b - a**2 / len(d)))
    return jackknife([statistic], units, factor)[0] * stats.t.ppf(0.975, freedom)


def widened(interval, *rivals):
    m, low, high = interval
    return m, low - m + min(m, *rivals), high - m + max(m, *rivals)


def final_loop(search, X, y, cv, method="predict", **params):
    """Return by row the held-out responses of the winner of the search on all rows."""
    model = clone(search).fit(X, y, **params).best_estimator_
    groups = params.pop("groups", None)
    return ms.cross_val_predict(
        model, X, y, cv=cv, groups=groups, method=method, params=params
    )


def fold_of_row(cv, groups=None):
    folds = np.empty(N, dtype=int)
    for idx, (_, test) in enumerate(cv.split(X, y, groups)):
        folds[test] = idx
    return folds


def percentiles(scores, labels, folds):
    """Return the share of its fold below each score, at the overall class shares."""
    found = np.zeros(len(scores))
    for idx, (score, fold) in enumerate(zip(scores, folds)):
        for label in (0, 1):
            own = scores[(folds == fold) & (labels == label)]
            below = np.mean((own < score) + (own == score) / 2)
            found[idx] += np.mean(labels == label) * below
    return found.round(10)


def wilson(m, error, q, cap):
    n = min(m * (1 - m) / error**2, cap)
    margin = q * np.sqrt(m * (1 - m) / n + q**2 / (4 * n**2))
    return m, *((m + q**2 / (2 * n) + s * margin) / (1 + q**2 / n) for s in (-1, 1))


def negative_loss(m, error, q):
    return -m, -m * np.exp(q * error / m), -m * np.exp(-q * error / m)


def limits(columns, idx=0):
    return [columns[name][idx] for name in ("estimate", "low", "high")]


@cache
def binary():
    """Return a report on text labels, and a plain loop's probabilities by row."""
    rows, proba = loop(BAYES, X, TEXT, shuffled(), "predict_proba")
    search = NestedSearchCV(BAYES, outer_cv=shuffled()).fit(X, TEXT)
    return search.report(pos_label="sick"), proba[np.argsort(rows), 1]


@cache
def grouped():
    cv = ms.GroupKFold(3)
    search = clone_with(RIDGE, cv=ms.GroupKFold(2))
    rows, predicted = loop(search, XR, YR, cv, groups=GROUPS)
    nested = NestedSearchCV(search, outer_cv=cv).fit(XR, YR, groups=GROUPS)
    return nested.report(), predicted[np.argsort(rows)]


def clone_with(search, **params):
    return type(search)(**search.get_params(deep=False) | params)


def test_scores_of_text_labels():
    report, p = binary()
    expected = {
        "f1": metrics.f1_score(y, p > 0.5),
        "recall": metrics.recall_score(y, p > 0.5),
        "jaccard": metrics.jaccard_score(y, p > 0.5),
        "neg_brier_score": -metrics.brier_score_loss(y, p),
        "neg_log_loss": -metrics.log_loss(y, p),
    }
    with counting(GaussianNB) as counts:
        found = report.evaluate(list(expected))
    assert not counts and " ".join(found) == "metric n estimate low high pos_label"
    assert list(found["pos_label"]) == ["sick"] * 3 + [None] * 2
    assert list(found["metric"]) == list(expected) and set(found["n"]) == {N}
    assert_allclose(found["estimate"], list(expected.values()))
    assert_allclose([*map(report.pooled_score, expected)], list(expected.values()))
    assert list(report.evaluate()["metric"]) == ["accuracy"]


def test_another_positive_class_gets_its_own_probabilities():
    report, p = binary()
    scorer = metrics.make_scorer(
        metrics.average_precision_score,
        response_method="predict_proba",
        pos_label="healthy",
    )
    expected = metrics.average_precision_score(1 - y, 1 - p)
    assert report.pooled_score(scorer) == pytest.approx(expected)
    found = report.evaluate("average_precision", pos_label="healthy")
    ranked = percentiles(1 - p, 1 - y, fold_of_row(shuffled()))
    expected = metrics.average_precision_score(1 - y, ranked)
    assert found["estimate"] == pytest.approx(expected)
    assert_allclose(limits(report.evaluate(scorer)), limits(found))


def test_interval_of_auc():
    (report, p), folds = binary(), fold_of_row(shuffled())
    auc, ranked = metrics.roc_auc_score, percentiles(p, y, folds)
    error, q = jackknife([lambda k: auc(y[k], ranked[k])], np.arange(N))
    final = final_loop(BAYES, X, y, shuffled(), "predict_proba")[:, 1]
    fold_mean = np.mean([auc(y[folds == k], p[folds == k]) for k in np.unique(folds)])
    expected = widened(
        wilson(auc(y, ranked), error, q, cap=4 * y.sum() * (N - y.sum()) / N),
        fold_mean,
        auc(y, percentiles(final, y, folds)),
    )
    assert_allclose(limits(report.evaluate("roc_auc")), expected)
    assert_allclose(report.interval("roc_auc"), (fold_mean, *expected[1:]))
    assert report.pooled_score("roc_auc") == pytest.approx(auc(y, p))


def test_rates_at_a_threshold_that_a_row_meets():
    (report, p), folds = binary(), fold_of_row(shuffled())
    threshold = np.sort(report.predictions("predict_proba").y_pred[:, 1])[20]
    final = final_loop(BAYES, X, y, shuffled(), "predict_proba")[:, 1] >= threshold
    called, sick = p >= np.sort(p)[20], y == 1
    names = ["sensitivity", "specificity", "ppv", "npv"]
    found = report.evaluate(names, threshold=threshold)
    for idx in range(4):

        def rate(kept, called=called, idx=idx):
            base = [sick, ~sick, called, ~called][idx]
            return (called == sick)[base & kept].mean()

        cap = [sick, ~sick, called, ~called][idx].sum()
        expected = widened(
            wilson(rate(True), *jackknife([rate], np.arange(N)), cap),
            np.mean([rate(folds == fold) for fold in np.unique(folds)]),
            rate(True, final),
        )
        assert_allclose(limits(found, idx), np.clip(expected, 0, 1))


def final_of_grouped():
    search = clone_with(RIDGE, cv=ms.GroupKFold(2))
    return final_loop(search, XR, YR, ms.GroupKFold(3), groups=GROUPS)


def test_groups_are_left_out_whole_and_r2_is_on_a_log_scale():
    (report, predicted), folds = grouped(), fold_of_row(ms.GroupKFold(3), GROUPS)

    def r2(kept):
        return metrics.r2_score(YR[kept], predicted[kept])

    expected = widened(
        1 + np.array(negative_loss(1 - r2(folds >= 0), *jackknife([r2], GROUPS))),
        np.mean([r2(folds == fold) for fold in range(3)]),
        metrics.r2_score(YR, final_of_grouped()),
    )
    assert_allclose(limits(report.evaluate()), expected)
    assert_allclose(report.interval()[1:], expected[1:])


def test_within_one_group_the_units_are_rows():
    report, predicted = grouped()
    found = report.evaluate("neg_mean_absolute_error", by="groups")
    errors = np.abs(YR - predicted)[GROUPS == 7]
    error, q = jackknife([lambda kept: errors[kept].mean()], np.arange(3))
    assert list(found["subgroup"]) == list(range(20)) and set(found["n"]) == {3}
    final = np.abs(YR - final_of_grouped())[GROUPS == 7].mean()
    expected = widened(negative_loss(errors.mean(), error, q), -final)
    assert_allclose(limits(found, 7), expected)


def test_a_subgroup_of_one_group_among_others_gets_no_interval():
    with pytest.warns(UndefinedMetricWarning, match="True, .* single row or group"):
        found = grouped()[0].evaluate("neg_mean_absolute_error", by=GROUPS == 0)
    assert np.isfinite(found["estimate"]).all()
    assert list(np.isnan(found["low"])) == [False, True]


def test_means_of_groups():
    report, predicted = grouped()
    errors = (YR - predicted).reshape(-1, 3).mean(axis=1) ** 2
    error, q = jackknife([lambda kept: errors[kept].mean()], np.arange(20))
    found = report.evaluate("neg_mean_squared_error", unit="group")
    folds = fold_of_row(ms.GroupKFold(3), GROUPS)[::3]
    expected = widened(
        negative_loss(errors.mean(), error, q),
        -np.mean([errors[folds == fold].mean() for fold in range(3)]),
        -np.mean((YR - final_of_grouped()).reshape(-1, 3).mean(axis=1) ** 2),
    )
    assert_allclose(limits(found), expected)
    assert found["n"] == [20]


@pytest.mark.parametrize("cut", [None, 0.8])
def test_patients_are_scored_on_their_mean_probability(cut):
    labels, cv, model = GROUPS % 2, ms.GroupKFold(3), GaussianNB()
    rows = X + labels[:, None] / 2
    if cut:
        model = ms.FixedThresholdClassifier(model, threshold=cut)
    report = (
        NestedSearchCV(model, outer_cv=cv).fit(rows, labels, groups=GROUPS).report()
    )
    p = ms.cross_val_predict(
        GaussianNB(), rows, labels, groups=GROUPS, cv=cv, method="predict_proba"
    )[:, 1].reshape(-1, 3)
    # A model with its own threshold has its rows vote.
    called = (p >= cut).sum(axis=1) > 1 if cut else p.mean(axis=1) > 0.5
    ranked = percentiles(p.mean(axis=1), labels[::3], fold_of_row(cv, GROUPS)[::3])
    assert_allclose(
        report.evaluate(["roc_auc", "accuracy"], unit="group")["estimate"],
        [metrics.roc_auc_score(labels[::3], ranked), np.mean(called == labels[::3])],
    )
    found = report.calibration(1, unit="group")
    assert_allclose([found.prob_pred, found.count], [[p.mean()], [20]])


@pytest.mark.parametrize("has_probabilities", [True, False])
def test_patients_are_ranked_by_probabilities_if_there_are_any(has_probabilities):
    labels, cv = GROUPS % 2, ms.GroupKFold(3)
    model = LogisticRegression(C=100) if has_probabilities else RidgeClassifier()
    nested = NestedSearchCV(model, outer_cv=cv, pool=True).fit(X, labels, groups=GROUPS)

    def score(metric, method):
        found = ms.cross_val_predict(
            model, X, labels, groups=GROUPS, cv=cv, method=method
        )
        positive = found.reshape(len(X), -1)[:, -1]
        return metric(labels[::3], positive.reshape(-1, 3).mean(axis=1))

    method = "predict_proba" if has_probabilities else "decision_function"
    ranking = [metrics.roc_auc_score, metrics.average_precision_score]
    of_decisions = metrics.make_scorer(ranking[0], response_method="decision_function")
    found = nested.report().evaluate(
        ["roc_auc", "average_precision", of_decisions], unit="group"
    )
    expected = [score(metric, method) for metric in ranking]
    by_decisions = score(ranking[0], "decision_function")
    # The data must tell the two means apart.
    assert (expected[0] != by_decisions) == has_probabilities
    assert_allclose(found["estimate"], [*expected, by_decisions])


def test_groups_with_several_labels_cannot_be_averaged():
    report = NestedSearchCV(GaussianNB(), cv=2).fit(X, y, groups=GROUPS).report()
    with pytest.raises(ValueError, match="one value of y per group"):
        report.evaluate(unit="group")


def test_weights_repeats_and_subgroups():
    cv = ms.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)
    rows, predicted = loop(RIDGE, XR, YR, cv, sample_weight=WEIGHTS)
    nested = NestedSearchCV(RIDGE, outer_cv=cv).fit(XR, YR, sample_weight=WEIGHTS)
    is_high = XR[:, 0] > 0

    def error_of(repeat, kept):
        errors = np.abs(YR[rows] - predicted)[repeat][np.argsort(rows[repeat])]
        return np.average(errors[is_high][kept], weights=WEIGHTS[is_high][kept])

    repeats = [partial(error_of, slice(start, start + N)) for start in (0, N)]
    mean = np.mean([repeat(slice(None)) for repeat in repeats])
    found = nested.report().evaluate("neg_mean_absolute_error", by=is_high)
    expected = negative_loss(mean, *jackknife(repeats, np.arange(is_high.sum())))
    final = [
        final_loop(RIDGE, XR, YR, splits, sample_weight=WEIGHTS)
        for splits in (list(cv.split(XR))[:2], list(cv.split(XR))[2:])
    ]
    final = np.average(np.abs(YR - final), axis=1, weights=WEIGHTS * is_high).mean()
    assert_allclose(limits(found, 1), widened(expected, -final))
    assert list(found["n"]) == [N - is_high.sum(), is_high.sum()]


def test_unsorted_times_are_left_out_in_ten_stretches():
    days = np.random.default_rng(0).permutation(N) // 2
    dates = np.datetime64("2020-01-01") + days.astype("timedelta64[D]")
    cv = WalkForwardSplit(2, test_size=10)
    search = clone_with(RIDGE, cv=WalkForwardSplit(2))
    rows, predicted = loop(search, XR, YR, cv, groups=dates)
    report = NestedSearchCV(search, outer_cv=cv).fit(XR, YR, groups=dates).report()
    errors = np.abs(YR[rows] - predicted)
    error, q = jackknife([lambda kept: errors[kept].mean()], days[rows] // 2)
    with pytest.warns(UndefinedMetricWarning, match="False, .* no held-out rows"):
        found = report.evaluate("neg_mean_absolute_error", by=days >= 10)
    assert list(found["n"]) == [0, 40] and np.isnan(found["estimate"][0])
    alpha = clone(search).fit(XR, YR, groups=dates).best_params_["alpha"]
    winner = clone_with(search, param_grid={"alpha": [alpha]})
    final = np.abs(YR[rows] - loop(winner, XR, YR, cv, groups=dates)[1]).mean()
    expected = widened(negative_loss(errors.mean(), error, q), -final)
    assert_allclose(limits(found, 1), expected)
    with pytest.warns(UndefinedMetricWarning, match="5 more, .* no held-out rows"):
        by_day = report.evaluate("neg_mean_absolute_error", by="groups")
    assert list(np.isfinite(by_day["low"])) == [False] * 10 + [True] * 20


def test_several_classes():
    rows, labels = classification(N, classes=3)
    labels = np.array(["a", "b", "c"])[labels]
    order, proba = loop(BAYES, rows, labels, shuffled(), "predict_proba")
    report = NestedSearchCV(BAYES, outer_cv=shuffled()).fit(rows, labels).report()
    predicted = np.array(["a", "b", "c"])[proba.argmax(axis=1)]
    folds = report.predictions().fold
    areas = [
        metrics.roc_auc_score(own, percentiles(column, own, folds))
        for own, column in zip(labels[order] == np.c_[["a", "b", "c"]], proba.T)
    ]
    assert_allclose(report.evaluate("roc_auc", by="class")["estimate"], areas)
    assert_allclose(
        report.evaluate(["roc_auc_ovr", "f1_macro"])["estimate"],
        [
            np.mean(areas),
            metrics.f1_score(labels[order], predicted, average="macro"),
        ],
    )
    for options in ({"scoring": "ppv"}, {"threshold": 0.5}):
        with pytest.raises(ValueError, match="against the rest.*pos_label"):
            report.evaluate(**options)
    with pytest.raises(ValueError, match="multiclass.*pass pos_label"):
        report.evaluate("f1", by=rows[:, 0] > 0)


def test_a_subgroup_that_cannot_define_a_metric_gets_nan_and_one_warning():
    report, p = binary()
    with pytest.warns(UndefinedMetricWarning, match="'healthy', 'sick', roc") as caught:
        found = report.evaluate(["roc_auc", "recall", "neg_log_loss"], by=TEXT)
    assert len(caught) == 1
    assert list(np.isnan(found["estimate"])) == [True] * 3 + [False] * 3
    assert found["estimate"][5] == pytest.approx(np.log(p[y == 1]).mean())


def profit(y_true, y_pred, amount):
    return np.mean(np.where(y_true == y_pred, amount, -1))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_columns_of_frames_with_missing_values(library):
    Series, (report, p) = pytest.importorskip(library).Series, binary()
    sites = ["b", None, "a"] * 20
    by, amount = Series(sites), Series(WEIGHTS)
    if library == "pandas":
        by, amount.index = by.astype("string"), amount.index[::-1]
    found = report.evaluate(metrics.make_scorer(profit), by=by, amount=amount)
    assert list(found["subgroup"]) == ["a", "b", None]
    assert_allclose(
        found["estimate"],
        [profit(y[i::3], p[i::3] > 0.5, WEIGHTS[i::3]) for i in (2, 0, 1)],
    )


def test_subgroups_keep_their_values_and_their_own_order():
    pd, report = pytest.importorskip("pandas"), binary()[0]
    levels = pd.Series(pd.Categorical(["high", "low"] * 30, ["low", "mid", "high"]))
    dates = np.array(["2021", "NaT", "2020"] * 20, "datetime64[ns]")
    for by, expected in (
        (levels, ["low", "high"]),
        (dates, [dates[2], dates[0], None]),
        ([1, "1", np.nan] * 20, [1, "1", None]),
    ):
        assert list(report.evaluate(by=by)["subgroup"]) == expected


@pytest.mark.parametrize(
    "options, match",
    [
        ({"by": y[1:]}, "59 entries, but X had 60"),
        ({"by": X}, "one column"),
        ({"by": "sex"}, "pass the column itself"),
        ({"by": "groups"}, "this report has none"),
        ({"unit": "group"}, "this report has none"),
        ({"unit": "patient"}, "unit must be"),
        ({"threshold": 20}, "probability, from 0 to 1"),
        ({"scoring": "roc_auc", "threshold": 0.2}, "threshold has no effect"),
        ({"by": "family"}, "families="),
        ({"scoring": "max_error", "sample_weight": WEIGHTS}, "takes no sample_weight"),
        ({"confidence": 95}, "between 0 and 1"),
        ({"scoring": "sensitivty"}, "not among the outer metrics"),
        ({"scoring": lambda model, X, y: 0}, "need the fold models"),
        ({"scoring": "r2"}, "r2 cannot be computed"),
        ({"scoring": metrics.make_scorer(profit)}, "needs amount"),
        ({"scoring": metrics.make_scorer(profit), "amount": y[1:]}, "59 entries"),
        ({"amount": y}, r"takes \['amount'\]"),
        ({"sample_weight": -WEIGHTS}, "at least 0"),
    ],
)
def test_refusals(options, match):
    with pytest.raises((ValueError, TypeError), match=match):
        binary()[0].evaluate(**options)


def test_a_threshold_that_may_not_do_what_was_meant_warns():
    report = NestedSearchCV(RidgeClassifier(), cv=2).fit(X, y).report()
    with pytest.warns(UserWarning, match="applied to its decision_function"):
        report.evaluate(threshold=0.2)
    assert limits(report.evaluate(threshold=0)) == limits(report.evaluate())


def test_a_macro_average_leaves_out_the_classes_that_a_subgroup_lacks():
    rows, labels = classification(N, classes=3)
    report = NestedSearchCV(GaussianNB(), cv=3).fit(rows, labels).report()
    predicted = ms.cross_val_predict(GaussianNB(), rows, labels, cv=3)
    site = labels < 2
    assert (predicted[site] == 2).any()
    for name in ("recall", "precision", "f1", "jaccard"):
        score = partial(getattr(metrics, f"{name}_score"), average="macro")
        found = report.evaluate(f"{name}_macro", by=site)["estimate"][1]
        assert_allclose(found, score(labels[site], predicted[site], labels=[0, 1]))
    absent = metrics.make_scorer(metrics.recall_score, labels=[2], average="macro")
    with pytest.warns(UndefinedMetricWarning, match="True, .* not defined"):
        assert np.isnan(report.evaluate(absent, by=site)["estimate"][1])


@pytest.mark.parametrize("name", ["root_mean_squared_error", "median_absolute_error"])
def test_a_loss_without_neg_is_positive_with_its_limits_in_order(name):
    report = grouped()[0]
    estimate, low, high = limits(report.evaluate(f"neg_{name}"))
    assert_allclose(limits(report.evaluate(name)), [-estimate, -high, -low])
    assert_allclose(report.interval(name)[1:], [-high, -low])
    assert report.pooled_score(name) == pytest.approx(-estimate)


def test_families_in_one_table_and_compared_on_a_positive_loss():
    models = {"model": [Ridge(1), Ridge(1e4)]}
    pipeline = Pipeline([("model", Ridge())])
    search = NestedSearchCV(pipeline, models, cv=3, families="model").fit(XR, YR)
    names, reports = ["r2", "mean_absolute_error"], search.family_reports()
    found = search.report().evaluate(names, by="family")
    assert list(found["subgroup"]) == [*reports] * 2
    expected = [limits(r.evaluate(name)) for name in names for r in reports.values()]
    assert_allclose([limits(found, idx) for idx in range(4)], expected)
    loss, gain = (compare(reports, metric=p + names[1]) for p in ("", "neg_"))
    assert_allclose([loss["low"], loss["high"]], [-gain["high"], -gain["low"]])
    assert loss["prob_first"] == pytest.approx(gain["prob_first"])
    assert loss["difference"] < 0 and loss["prob_first"] > 0.9


def test_compare_by_group():
    cv, models = ms.GroupKFold(3), {"loose": Ridge(1), "tight": Ridge(100)}
    first, second = (
        np.abs((YR - predicted).reshape(-1, 3).mean(axis=1))
        for predicted in (
            ms.cross_val_predict(model, XR, YR, cv=cv, groups=GROUPS)
            for model in models.values()
        )
    )
    searches = {
        name: NestedSearchCV(model, cv=cv).fit(XR, YR, groups=GROUPS)
        for name, model in models.items()
    }
    found = compare(searches, metric="mean_absolute_error", unit="group")
    gaps = first - second
    margin = margin_of_difference(lambda kept: gaps[kept].mean(), np.arange(20), 2)
    assert_allclose(
        [*found["difference"], *found["high"]], gaps.mean() + np.r_[0, margin]
    )


# What a report keeps of its scorers


def group_error(y_true, y_pred, groups=None):
    return 0 if groups is None else np.abs(np.bincount(groups, y_true - y_pred)).sum()


def test_scorers_get_the_metadata_that_they_requested(routing_on):
    scorer, cv = metrics.make_scorer(group_error), ms.GroupKFold(3)
    expected = group_error(
        YR,
        ms.cross_val_predict(Ridge(), XR, YR, cv=cv, params={"groups": GROUPS}),
        GROUPS,
    )
    for request, params in ((True, {}), ("wards", {"wards": GROUPS})):
        scorer.set_score_request(groups=request)
        search = NestedSearchCV(Ridge(), scoring=scorer, outer_cv=cv, pool=True)
        search.fit(XR, YR, groups=GROUPS, **params)
        report = pickle.loads(pickle.dumps(search.report()))
        assert_allclose([search.nested_score_, report.pooled_score(scorer)], expected)
        assert report.evaluate()["estimate"] == pytest.approx(expected)
    with pytest.raises(ValueError, match="needs wards"):
        grouped()[0].pooled_score(scorer)


def test_a_report_with_a_lambda_pickles_and_keeps_its_pooled_score():
    scorer = metrics.make_scorer(lambda a, b: -np.abs(a - b).mean())
    search = NestedSearchCV(Ridge(), scoring=scorer, cv=3, pool=True).fit(XR, YR)
    report = pickle.loads(pickle.dumps(search.report()))
    with pytest.warns(UserWarning, match="holds no scorer"):
        assert report.interval().estimate == search.nested_score_
    assert_allclose(limits(report.evaluate(scorer)), search.report().interval())


def test_a_function_with_a_built_in_name_is_not_taken_for_the_built_in():
    def accuracy(model, X, y):
        return 0.5

    report = NestedSearchCV(GaussianNB(), scoring=accuracy, cv=2).fit(X, y).report()
    with pytest.raises(ValueError, match="holds no scorer"):
        report.evaluate()
    predicted = ms.cross_val_predict(GaussianNB(), X, y, cv=2)
    assert report.pooled_score("accuracy") == np.mean(predicted == y)


def test_a_pooled_score_that_fails_does_not_lose_the_fit():
    def of_small_sets(y_true, y_pred):
        return 1 / (len(y_true) < N)

    scorer = metrics.make_scorer(of_small_sets)
    with pytest.warns(UserWarning, match="is NaN.*ZeroDivisionError"):
        search = NestedSearchCV(Ridge(), scoring=scorer, cv=2, pool=True).fit(XR, YR)
    assert np.isnan(search.nested_score_) and "undefined" in str(search.report())


# Metrics that are named after fit


@pytest.mark.parametrize(
    "options, n_rows",
    [({"cv": 2}, N), ({"cv": 2, "pool": True}, N), ({"cv": ms.LeaveOneOut()}, 8)],
)
def test_a_metric_named_later_equals_one_named_before(options, n_rows):
    names = ["accuracy", "roc_auc", "f1", "neg_brier_score"]

    def searches(scoring):
        with quiet():
            return {
                idx: NestedSearchCV(model, scoring=scoring, **options)
                .fit(X[:n_rows], y[:n_rows])
                .report()
                for idx, model in enumerate([GaussianNB(), LogisticRegression()])
            }

    before, later = searches(names), searches("balanced_accuracy")
    for name in names:
        assert_allclose(later[0].interval(name), before[0].interval(name))
        with quiet():
            ours, theirs = (
                compare(reports, metric=name) for reports in (later, before)
            )
        assert_allclose(ours["pvalue"], theirs["pvalue"])


def test_compare_of_pooled_families():
    models = {"model": [Ridge(1), Ridge(100)]}
    search = NestedSearchCV(
        Pipeline([("model", Ridge())]),
        models,
        scoring="neg_mean_absolute_error",
        cv=3,
        pool=True,
        families="model",
    ).fit(XR, YR)
    first, second = (
        np.abs(YR - ms.cross_val_predict(model, XR, YR, cv=3))
        for model in models["model"]
    )
    gaps = second - first
    margin = margin_of_difference(lambda kept: gaps[kept].mean(), np.arange(N), 2)
    reports = search.family_reports()
    found = compare(reports)
    assert_allclose(
        [found[name][0] for name in ("difference", "low", "high")],
        gaps.mean() + margin * np.array([0, -1, 1]),
    )
    assert compare(reports, confidence=1 - found["pvalue"][0])["low"] == pytest.approx(
        0, abs=1e-5
    )
    averaged = NestedSearchCV(Ridge(), scoring="neg_mean_absolute_error", cv=3)
    with pytest.raises(ValueError, match="same pool"):
        compare({"pooled": search, "averaged": averaged.fit(XR, YR)})
    with pytest.warns(UserWarning, match="this score is pooled"):
        assert_array_equal(search.report().interval(method="corrected_t")[1:], np.nan)


@pytest.mark.parametrize("metric, factor", [("accuracy", 3), ("recall", 4)])
def test_compare_widens_the_variance_where_doubling_is_too_little(metric, factor):
    rows, labels, cv = X[:14], y[:14], ms.LeaveOneOut()
    models = {"bayes": GaussianNB(), "ridge": RidgeClassifier(1e3)}
    first, second = (
        ms.cross_val_predict(m, rows, labels, cv=cv) for m in models.values()
    )
    score = getattr(metrics, f"{metric}_score")
    margin = margin_of_difference(
        lambda k: score(labels[k], first[k]) - score(labels[k], second[k]),
        np.arange(14),
        factor,
    )
    searches = {
        name: NestedSearchCV(model, cv=cv, pool=True).fit(rows, labels)
        for name, model in models.items()
    }
    found = compare(searches, metric=metric)
    assert_allclose(found["high"] - found["difference"], margin)


@pytest.mark.parametrize(
    "scoring, label", [(None, "accuracy"), (["f1", "roc_auc"], "f1")]
)
def test_the_score_of_a_pipeline_that_ends_in_a_search_is_known(scoring, label):
    search = clone_with(BAYES, scoring=scoring, refit=label if scoring else True)
    report = NestedSearchCV(Pipeline([("search", search)]), cv=2).fit(X, y).report()
    assert list(report.evaluate()["metric"]) == [label] and report.interval().high <= 1


def test_weights_can_be_switched_off():
    search = NestedSearchCV(Ridge(), cv=3).fit(XR, YR, sample_weight=WEIGHTS)
    predicted = ms.cross_val_predict(
        Ridge(), XR, YR, cv=3, params={"sample_weight": WEIGHTS}
    )
    found = search.report().evaluate(sample_weight=None)
    assert_allclose(found["estimate"], metrics.r2_score(YR, predicted))


def test_columns_with_the_index_in_another_order_are_refused():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(X).sample(frac=1, random_state=0)
    report = NestedSearchCV(GaussianNB(), cv=2).fit(frame, y[frame.index]).report()
    column = pd.Series(1 + np.arange(N) % 2)
    for name in ("by", "sample_weight"):
        report.evaluate(**{name: column.loc[frame.index]})
        report.evaluate(**{name: column.set_axis(column.index + N)})
        with pytest.raises(ValueError, match=f"index of {name} "):
            report.evaluate(**{name: column})


def test_time_order_is_read_off_the_splits_of_other_reports():
    cv = ms.TimeSeriesSplit(3)
    record = NestedSearchCV(Ridge(), cv=cv).fit(XR, YR).report()._record
    results = ms.cross_validate(
        Ridge(), XR, YR, cv=cv, return_estimator=True, return_indices=True
    )
    found = NestedReport.from_cv_results(results, XR, YR).evaluate()
    assert_allclose(limits(found), limits(NestedReport(record).evaluate()))


def test_rows_without_labels_leave_an_average_over_rows_defined():
    labels, model = np.column_stack([y, X[:, 0] > 0]), KNeighborsClassifier()
    predicted = ms.cross_val_predict(model, X, labels, cv=2)
    expected = metrics.f1_score(labels, predicted, average="samples", zero_division=0)
    report = NestedSearchCV(model, cv=2).fit(X, labels).report()
    assert_allclose(report.evaluate("f1_samples")["estimate"], expected)


def test_the_brier_score_is_cut_to_the_range_of_its_scale():
    scorer = metrics.make_scorer(
        metrics.brier_score_loss, response_method="predict_proba", scale_by_half=False
    )
    always = DummyClassifier(strategy="constant", constant=1)
    labels = (np.arange(N) % 5 == 0).astype(int)
    report = NestedSearchCV(always, cv=2).fit(X, labels).report()
    estimate, low, high = limits(report.evaluate(scorer))
    assert low < estimate == pytest.approx(1.6) and estimate < high <= 2


def test_a_class_that_a_fold_lacks_is_named_as_the_cause():
    labels = np.where(np.arange(N) < 3, 2, y)
    with quiet():
        report = (
            NestedSearchCV(LogisticRegression(), cv=ms.KFold(3)).fit(X, labels).report()
        )
    with pytest.raises(ValueError, match="class that its training set lacked"):
        report.evaluate("top_k_accuracy")
    with pytest.raises(ValueError, match="cannot be computed on 20 held-out rows"):
        report.interval("roc_auc_ovr")
