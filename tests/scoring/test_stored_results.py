"""What a result keeps of metrics, targets and groups, in memory and in a pickle."""

import copy
import pickle

import numpy as np
import pytest
from helpers import classification, quiet, regression
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, metrics
from sklearn import model_selection as ms
from sklearn.feature_selection import RFE
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.semi_supervised import SelfTrainingClassifier

from sknested import NestedReport, NestedSearchCV, WalkForwardSplit, held_out_importance
from sknested._results.data import digest_of, targets_of
from sknested._scoring.metric_info import info_of_parts, named_class
from sknested._scoring.pooling import Metric, call_metric
from sknested._scoring.scorers import NamedScorer
from sknested._scoring.small_folds import Trial
from sknested._utils.fixes.scoring import scorer_parts

X, y = classification(36)
XR, YR = regression(36)
ALPHAS = {"alpha": [0.1, 30]}
PATIENTS = np.array([f"MRN-{7000 + row // 3}" for row in range(36)], dtype=object)


def reloaded(value):
    return pickle.loads(pickle.dumps(value))


def holds(stored, text):
    return any(text.encode(code) in stored for code in ("utf-8", "utf-32-le"))


def error_by_patient(y_true, y_pred, patient):
    codes = np.unique(patient, return_inverse=True)[1]
    return np.mean(np.bincount(codes, np.abs(y_true - y_pred)) / np.bincount(codes))


def error_of_even_patients(y_true, y_pred, patient):
    counts = [1.0 + str(name).endswith(("7000", "7002", "7004")) for name in patient]
    return np.average(np.abs(y_true - y_pred), weights=counts)


def fit_with_patients(function):
    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(function, greater_is_better=False)
        search = NestedSearchCV(Ridge(), ALPHAS, cv=ms.GroupKFold(3), families="alpha")
        search.set_params(scoring=scorer.set_score_request(patient=True))
        return search.fit(XR, YR, groups=PATIENTS, patient=list(PATIENTS))


def test_pickled_search_holds_codes_and_gives_the_same_intervals():
    search = fit_with_patients(error_by_patient)
    assert not holds(pickle.dumps(search), "MRN-")
    report, again = search.report(), reloaded(search).report()
    assert_allclose(again.interval(), report.interval())
    named, coded = (r.evaluate(by=PATIENTS < "MRN-7006") for r in (report, again))
    assert_allclose(coded["low"], named["low"])
    for kept in (report, reloaded(report), copy.deepcopy(search).report()):
        assert_array_equal(kept._record.groups, PATIENTS)


def test_metric_that_reads_the_names_is_not_computed_from_codes():
    search = fit_with_patients(error_of_even_patients)
    assert search._record.stored_metric("score") is not None
    again = reloaded(search)
    assert again._record.stored_metric("score") is None
    assert again.nested_score_ == search.nested_score_


def test_skops_and_warnings_hold_no_names():
    skops = pytest.importorskip("skops.io")
    search = NestedSearchCV(Ridge(), ALPHAS, cv=3, outer_cv=ms.KFold(5), on_leak="warn")
    with quiet():
        search.fit(XR, YR, groups=PATIENTS)
    assert search._record.leaks
    stored = skops.dumps(search)
    assert not holds(stored, "MRN-")
    assert not holds(pickle.dumps(search), "MRN-")
    again = skops.loads(stored, trusted=skops.get_untrusted_types(data=stored))
    assert again._record.groups_are == "codes"


def test_pickled_search_holds_no_dates_and_recognises_its_groups():
    days = (19_723 + np.arange(36) * 5 % 18).astype("M8[D]")
    search = NestedSearchCV(Ridge(), ALPHAS, cv=WalkForwardSplit(2))
    stored = pickle.dumps(search.fit(XR, YR, groups=days))
    assert days[:1].tobytes() not in stored
    assert not holds(stored, "2024-01")
    again = pickle.loads(stored)
    assert_allclose(again.report().interval(), search.report().interval())
    held_out_importance(again, XR, YR, groups=days, n_repeats=1)
    with pytest.raises(ValueError, match="groups has other values"):
        held_out_importance(
            again, XR, YR, groups=days + (400 * y).astype("m8[D]"), n_repeats=1
        )


def test_pooled_metric_gets_pandas_targets_whose_index_is_not_pickled():
    pd = pytest.importorskip("pandas")
    target = pd.Series(YR, index=[f"MRN-{row}" for row in range(36)])
    price = pd.Series(np.arange(1.0, 37), index=target.index)

    def cost(y_true, y_pred):
        return np.average(np.abs(y_true - y_pred), weights=price.loc[y_true.index])

    cv = ms.KFold(3, shuffle=True, random_state=0)
    scorer = make_scorer(cost, greater_is_better=False)
    search = NestedSearchCV(Ridge(), {"alpha": [1]}, scoring=scorer, cv=cv, pool=True)
    search.fit(XR, target)
    expected = -cost(target, ms.cross_val_predict(Ridge(), XR, YR, cv=cv))
    assert_allclose([search.nested_score_, search.best_score_], expected)
    assert search.report().pooled_score(scorer) == pytest.approx(expected)
    assert not holds(pickle.dumps(search.report()), "MRN-")
    with pytest.raises(ValueError, match="does not keep the index"):
        reloaded(search.report()).pooled_score(scorer)


@pytest.mark.parametrize("by_hand", [False, True])
def test_auc_of_labels_does_not_pass_for_the_auc(by_hand):
    scoring = {"roc_auc": make_scorer(metrics.roc_auc_score)}
    results = ms.cross_validate(
        GaussianNB(), X, y, scoring=scoring, return_estimator=True, return_indices=True
    )
    if by_hand:
        report = NestedReport.from_cv_results(results, X, y)
    else:
        search = NestedSearchCV(GaussianNB(), scoring=scoring).fit(X, y)
        assert_allclose(search.outer_results_["test_roc_auc"], results["test_roc_auc"])
        report = search.report()
    assert list(report._record.scores) == ["roc_auc_of_predicted_labels"]
    real = ms.cross_val_score(GaussianNB(), X, y, scoring="roc_auc").mean()
    assert report.interval("roc_auc").estimate == pytest.approx(real)


def test_auc_of_a_regressor_ranks():
    search = NestedSearchCV(Ridge(), scoring=make_scorer(metrics.roc_auc_score), cv=3)
    assert search.fit(X, y)._record.metrics["score"].ranks


def test_recall_of_some_classes_rests_on_their_rows():
    def info(**keywords):
        parts = scorer_parts(make_scorer(metrics.recall_score, **keywords))
        found = info_of_parts(parts, predicts_labels=True)
        return found.evidence, found.positive, found.labels

    assert info(labels=[2], average="macro") == ("positives", 2, (2,))
    assert info(labels=[0, 2], average="micro") == ("rows", 1, (0, 2))
    assert info(labels=[0]) == ("positives", 1, ())


def test_class_is_named_only_by_an_explicit_and_unanimous_pos_label():
    case, control = (make_scorer(metrics.recall_score, pos_label=c) for c in "ab")
    threshold = ms.FixedThresholdClassifier(GaussianNB(), pos_label="a")
    assert named_class([{"recall": case, "specificity": control}], []) == "a"
    assert named_class(["f1", None], [threshold]) == "a"
    assert named_class([control], [threshold]) is None
    assert named_class([["f1", "recall"]], [GaussianNB()]) is None


def gain(y_true, y_pred):
    return np.sum(np.where(y_true == 1, 50, -20) * (y_pred == 1))


@settings(max_examples=15)
@given(st.integers(0, 2**16), st.floats(0.01, 0.99), st.integers(4, 300))
def test_trial_tells_means_totals_and_ratios_apart_on_any_labels(seed, share, n_rows):
    labels = (np.random.default_rng(seed).random(n_rows) < share).astype(int)
    labels[:2] = 0, 1
    targets = targets_of(labels, "classifier")
    for scorer, is_additive, is_sum in [
        (make_scorer(lambda a, b: np.mean(a == b)), True, False),
        (make_scorer(gain), True, True),
        (make_scorer(lambda a, b: np.sum(a * b) / max(np.sum(a), 1)), False, False),
        (make_scorer(lambda a, b: np.sum(a * b) / max(np.sum(b), 1)), False, False),
    ]:
        metric = Metric.of(NamedScorer("score", scorer), {}, targets.classes)
        trial = Trial.of(metric, targets)
        assert (trial.is_additive(), trial.is_sum()) == (is_additive, is_sum)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_trial_knows_which_of_scikit_learns_averages_are_means_over_rows(n_classes):
    targets = targets_of(np.arange(9) % n_classes, "classifier")
    additive = []
    for rate in ("precision", "recall", "f1"):
        for name in (f"{rate}_macro", f"{rate}_weighted"):
            metric = Metric.of(NamedScorer(name, metrics.get_scorer(name)), {}, None)
            additive += [name] * Trial.of(metric, targets).is_additive()
    assert additive == ["recall_weighted"]  # which is the accuracy


def test_a_total_is_marked():
    scoring = {
        "gain": make_scorer(gain),
        "right": lambda model, X, y: np.sum(model.predict(X) == y),
        "share": lambda model, X, y: np.mean(model.predict(X) == y),
    }
    result = NestedSearchCV(GaussianNB(), scoring=scoring, cv=2).fit(X, y)._record
    assert [info.sums for info in result.metrics.values()] == [True, True, False]


def survival_targets():
    times = np.exp(YR / YR.std())
    events = (np.arange(36) % 4 > 0) | (times > np.quantile(times, 0.8))
    return np.array([*zip(events, times)], dtype=[("event", "?"), ("time", "f8")])


BOOSTING = "ensemble.ComponentwiseGradientBoostingSurvivalAnalysis"


@pytest.mark.parametrize(
    "path, grid",
    [
        ("linear_model.CoxPHSurvivalAnalysis", {"alpha": [1.0, 100.0]}),
        ("linear_model.IPCRidge", {"alpha": [1.0, 100.0]}),
        (BOOSTING, {"loss": ["squared"], "n_estimators": [3, 10]}),
        (BOOSTING, {"n_estimators": [3, 10]}),
    ],
)
def test_concordance_index_is_computed_from_the_stored_predictions(path, grid):
    module, name = path.split(".")
    model = getattr(pytest.importorskip(f"sksurv.{module}"), name)()
    target, plain = survival_targets(), ms.GridSearchCV(model, grid, cv=2)
    search = NestedSearchCV(model, grid, cv=2).fit(XR, target)
    expected = ms.cross_val_score(plain, XR, target, cv=2)
    assert_allclose(search.outer_results_["test_score"], expected)
    assert search.best_score_ == pytest.approx(plain.fit(XR, target).best_score_)
    result = reloaded(search)._record
    metric = result.stored_metric("score")
    held = result.held_out(metric)
    by_fold = [call_metric(metric, fold, None) for fold in held.split_by(held.fold)]
    assert_allclose(by_fold, expected)
    assert metric.name.startswith("concordance_index")
    assert (metric.info.low, metric.info.high, metric.info.ranks) == (0, 1, True)
    estimate, low, high = search.report().interval()
    assert low < estimate < high <= 1


def test_columns_are_not_paired_with_other_classes():
    labels = np.concatenate([1 + np.arange(12) % 2, np.arange(24) % 2])
    search = NestedSearchCV(GaussianNB(), scoring="neg_log_loss", cv=ms.KFold(3))
    with quiet(), pytest.raises(ValueError, match=r"\[0, 1\], but .* \[1, 2\]"):
        search.set_params(error_score="raise").fit(X, labels)


def test_score_of_a_pipeline_that_ends_in_a_search_is_pooled():
    inner = ms.GridSearchCV(GaussianNB(), {}, scoring="recall", cv=2)
    model, rows, cv = make_pipeline(inner), slice(10), ms.LeaveOneOut()
    with quiet():
        search = NestedSearchCV(model, cv=cv).fit(X[rows], y[rows])
    predicted = ms.cross_val_predict(GaussianNB(), X[rows], y[rows], cv=cv)
    assert search.nested_score_ == metrics.recall_score(y[rows], predicted)


@pytest.mark.parametrize(
    "model, data, label",
    [
        (RFE(Ridge()), (XR, YR), "r2"),
        (SelfTrainingClassifier(GaussianNB()), (X, y), "accuracy"),
    ],
)
def test_score_of_a_wrapper_is_that_of_its_child(model, data, label):
    with quiet():
        search = NestedSearchCV(model, cv=2).fit(*data)
        expected = ms.cross_val_score(model, *data, cv=2)
    assert_allclose(search.outer_results_["test_score"], expected)
    assert search._record.stored_metric("score").name == label


def test_unlabelled_rows_are_no_class():
    assert targets_of([0, -1, 1], "classifier", 1).classes.tolist() == [0, 1]
    assert targets_of([1, -1, 1], "classifier", 0).classes.tolist() == [-1, 1]


def test_failed_scoring_is_not_averaged_as_a_score():
    def failing(model, X, y):
        return model.score(X, y) if X[0, 0] != XR[0, 0] else 1 / 0

    with quiet():
        search = NestedSearchCV(Ridge(), scoring=failing, cv=3, error_score=0).fit(
            XR, YR
        )
    assert search.outer_results_["test_score"][0] == 0
    assert np.isnan(search.nested_score_)


def test_unweighted_metric_of_weighted_fits_is_noted():
    scorer = make_scorer(lambda a, b: -np.abs(a - b).mean())
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        search = NestedSearchCV(Ridge(), scoring=scorer).fit(
            XR, YR, sample_weight=1 + y
        )
    assert any("fits were weighted" in note for note in search._record.notes)


@pytest.mark.parametrize("is_requested", [True, False])
def test_fits_count_as_weighted_only_if_they_get_the_weights(is_requested):
    with config_context(enable_metadata_routing=True):
        model = Ridge().set_fit_request(sample_weight=is_requested)
        weighted, plain = (
            make_scorer(metrics.r2_score).set_score_request(sample_weight=request)
            for request in (True, False)
        )
        search = NestedSearchCV(model, scoring={"a": weighted, "b": plain}, cv=2)
        result = search.fit(XR, YR, sample_weight=1 + y)._record
    assert result.description["weighted_fits"] == is_requested
    assert any("fits were weighted" in note for note in result.notes) == is_requested


def test_from_cv_results_keeps_no_predictions_for_other_rows():
    results = ms.cross_validate(
        Ridge(), XR, YR, return_estimator=True, return_indices=True
    )
    with pytest.warns(UserWarning, match="no predictions"):
        report = NestedReport.from_cv_results(results, XR[::-1], YR)
    assert report.interval().estimate == pytest.approx(results["test_score"].mean())
    assert "Nested" in str(report)
    for call in (report.predictions, lambda: report.evaluate("r2")):
        with pytest.raises(ValueError, match="could be reproduced"):
            call()


def test_from_cv_results_pools_single_rows():
    X, y = classification(12)
    cv, options = ms.LeaveOneOut(), {"return_estimator": True, "return_indices": True}
    with quiet():
        results = ms.cross_validate(
            GaussianNB(), X, y, cv=cv, scoring="recall", **options
        )
    result = NestedReport.from_cv_results(results, X, y, scoring="recall")._record
    expected = metrics.recall_score(y, ms.cross_val_predict(GaussianNB(), X, y, cv=cv))
    assert result.nested_score() == pytest.approx(expected)


def test_digest_reads_every_value():
    large = np.zeros((150_000, 8))
    changed = large.copy()
    changed[70_001, 3] = 1
    assert digest_of(large) != digest_of(changed)
