"""The printed report and the methods paragraph."""

import gzip
import pickle
import re
import sys
from datetime import timedelta
from html import unescape
from pathlib import Path

import numpy as np
import pytest
import sklearn
from helpers import classification, quiet, regression, shuffled
from scipy.stats import loguniform
from sklearn import model_selection as ms
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import (
    accuracy_score,
    get_scorer_names,
    make_scorer,
    mean_pinball_loss,
    roc_auc_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from sknested import (
    FoldSafePipeline,
    NestedReport,
    NestedSearchCV,
    WalkForwardSplit,
    make_fold_safe_pipeline,
    one_standard_error,
)
from sknested._inspection.methods import _PROCEDURES, _in_words
from sknested._inspection.stability import nogueira_index
from sknested._results.description import describe_cv
from sknested._results.fold import early_stopping_rounds
from sknested._statistics.intervals import UndefinedError
from sknested._utils.formatting import format_code, metric_words

X, y = classification()
XR, YR = regression()


@pytest.fixture(autouse=True)
def pages_without_figures(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)


def column(report, heading):
    header, *rows = (line.split() for line in str(report).split("\n\n")[1].splitlines())
    return [row[header.index(heading)] for row in rows]


def test_folds_are_named_by_the_group_they_leave_out():
    sites = np.array(["Oslo", "Lima", "Pune"])[np.arange(60) % 3]
    search = NestedSearchCV(GaussianNB(), cv=ms.LeaveOneGroupOut())
    assert column(search.fit(X, y, groups=sites).report(), "group") == sorted(
        set(sites)
    )
    report = search.set_params(cv=2).fit(X, y, groups=np.arange(60) // 5).report()
    assert "group" not in str(report).split("\n\n")[1]
    assert re.search("Interval method: +Wilson", str(report))


def test_pooled_score_is_the_one_shown():
    search = NestedSearchCV(GaussianNB(), cv=ms.LeaveOneOut(), scoring="roc_auc")
    with quiet():
        report = search.fit(X[:20], y[:20]).report()
    found = ms.cross_val_predict(
        GaussianNB(), X[:20], y[:20], cv=search.cv, method="predict_proba"
    )
    score = f"{roc_auc_score(y[:20], found[:, 1]):.3f}"
    assert str(report).startswith(f"Nested roc_auc (pooled): {score}")
    assert (
        f"On the pooled held-out predictions, the AUC was {score}" in report.methods()
    )


def test_tuned_threshold_and_rounds_are_shown():
    tuned = ms.TunedThresholdClassifierCV(GaussianNB(), cv=2, thresholds=9)
    search = NestedSearchCV(make_fold_safe_pipeline(StandardScaler(), tuned), cv=2)
    folds = ms.cross_validate(search.estimator, X, y, cv=2, return_estimator=True)
    expected = [f"{model[-1].best_threshold_:.3f}" for model in folds["estimator"]]
    assert column(search.fit(X, y).report(), "threshold") == expected
    model = HistGradientBoostingRegressor(
        early_stopping=True, n_iter_no_change=1, min_samples_leaf=5, random_state=0
    )
    folds = ms.cross_validate(model, XR, YR, cv=2, return_estimator=True)
    report = NestedSearchCV(model, cv=2).fit(XR, YR).report()
    assert column(report, "rounds") == [str(m.n_iter_) for m in folds["estimator"]]
    model.set_params(early_stopping=False, max_iter=2)
    assert "rounds" not in str(NestedSearchCV(model, cv=2).fit(XR, YR).report())


@pytest.mark.parametrize(
    "library, name, settings, limit",
    [
        ("xgboost", "XGBRegressor", {}, lambda n: {"iteration_range": (0, n)}),
        (
            "lightgbm",
            "LGBMRegressor",
            {"verbose": -1, "min_child_samples": 3},
            lambda n: {"num_iteration": n},
        ),
        pytest.param(
            "catboost",
            "CatBoostRegressor",
            {"verbose": 0, "allow_writing_files": False, "depth": 2},
            lambda n: {"ntree_end": n},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_rounds_are_those_that_predict(library, name, settings, limit):
    kind = getattr(pytest.importorskip(library), name)
    model = kind(
        n_estimators=50, learning_rate=0.7, early_stopping_rounds=2, **settings
    )
    with quiet():
        rounds = early_stopping_rounds(
            model.fit(XR[:40], YR[:40], eval_set=[(XR[40:], YR[40:])])
        )
        assert 1 < rounds < 50
        assert (model.predict(XR) == model.predict(XR, **limit(rounds))).all()
        assert (model.predict(XR) != model.predict(XR, **limit(rounds - 1))).any()
    assert early_stopping_rounds(kind(n_estimators=2, **settings).fit(XR, YR)) is None


def test_families_are_listed_and_named_in_full():
    name = "the_model_at_the_end_of_the_pipeline"
    grid = [
        {
            name: [LinearDiscriminantAnalysis(solver="lsqr")],
            f"{name}__shrinkage": [0.1, 0.9],
        },
        {name: [RidgeClassifier(alpha=1e9)]},
    ]
    search = NestedSearchCV(Pipeline([(name, GaussianNB())]), grid, cv=2, families=name)
    text = str(search.fit(X, y).report())
    for winner in search.best_params_per_fold_:
        assert re.search(rf"{name}={type(winner[name]).__name__}\b", text)
    assert max(map(len, text.splitlines())) <= 88
    for line, (label, report) in zip(
        text.splitlines()[1:], search.family_reports().items()
    ):
        assert line.split()[:2] == [f"{label}:", f"{report.interval().estimate:.3f}"]
        assert f"candidates of the family {label}" in report.methods()


def test_doubts_are_among_the_notes():
    outlier = np.r_[1e4, YR[1:]]
    search = NestedSearchCV(Ridge(), cv=3, scoring="neg_mean_squared_error")
    assert (
        "squared error" in str(search.fit(XR, outlier).report()).partition("Notes")[2]
    )


def test_errors_give_the_reason_that_fit_met():
    class Brittle(GaussianNB):
        def predict_proba(self, X):
            raise RuntimeError("out of ink")

    report = NestedSearchCV(Brittle(), cv=2).fit(X, y).report()
    with pytest.raises(
        ValueError, match="fold 0, predict_proba raised RuntimeError: out of ink"
    ):
        report.calibration()


# The methods paragraph


def test_methods_states_the_run():
    model = make_fold_safe_pipeline(
        StandardScaler(), SelectKBest(k=4), RidgeClassifier(tol=0.01)
    )
    search = NestedSearchCV(
        model,
        {"selectkbest__k": [2, 3], "ridgeclassifier__alpha": np.array([0.1, 10])},
        scoring="roc_auc",
        cv=2,
        outer_cv=ms.GroupShuffleSplit(2, test_size=0.4, random_state=17),
        refit=one_standard_error({"selectkbest__k": "low"}),
    )
    labels = np.array(["no", "yes"])[y]
    report = search.fit(X, labels, groups=np.arange(60) // 3).report()
    for fact in [
        "60 rows in 20 groups, with 6 features",
        f"class 'yes', occurred in {y.sum()} rows",
        "StandardScaler(), SelectKBest(k=<tuned>) and RidgeClassifier(alpha=<tuned>, ",
        "grid search over selectkbest__k in [2, 3] and ridgeclassifier__alpha in "
        "[0.1, 10.0], 4 candidates in all",
        "2 random splits of the groups (test size 0.4, seed 17)",
        f"covered {len(set(report.predictions().row))} of the rows",
        "compared by stratified, grouped 2-fold cross-validation",
        "(low selectkbest__k) within one standard error of the highest AUC",
        f"selectkbest__k={search.best_params_['selectkbest__k']}",
        "was {:.3f} (95% interval {:.3f} to {:.3f})".format(*report.interval()),
        "jackknife",
        f"scikit-learn {sklearn.__version__}",
    ]:
        assert fact in report.methods()


def test_methods_of_a_randomized_search_and_of_none():
    space = {"alpha": loguniform(0.01, 10), "max_iter": range(1, 10**9)}
    inner = ms.RandomizedSearchCV(
        Ridge(), space, n_iter=2, cv=shuffled(2, 5), random_state=3, scoring="r2"
    )
    pairs = list(ms.KFold(2).split(XR))
    search = NestedSearchCV(inner, scoring="neg_max_error", outer_cv=pairs)
    text = search.fit(XR, YR).report().methods()
    assert "random search with 2 draws (seed 3)" in text
    assert "loguniform(0.01, 10) and max_iter in range(1, 1000000000)" in text
    assert "predefined splits (2 splits)" in text and "highest R²" in text
    assert "weighted" not in text
    text = (
        NestedSearchCV(Ridge(), cv=2)
        .fit(XR, YR, sample_weight=1.0 + y)
        .report()
        .methods()
    )
    assert "were weighted" in text and not re.search("nested cross|tuned|inner", text)


def test_methods_invents_nothing_for_old_pickles():
    pytest.importorskip("numpy", "2", reason="NumPy 2 wrote the pickle")
    path = Path(__file__).parents[1] / "data" / "reports_0.1.0.pickle.gz"
    reports = pickle.loads(gzip.decompress(path.read_bytes()))["reports"]
    for report in reports:
        assert not re.search(
            "-fold|scikit-learn|None|predefined|highest|final", report.methods()
        )
        assert f"{report.interval().low:.3f}" in report.methods()
    assert "60 rows in groups" in reports[2].methods()
    assert "tuned over alpha, 2 candidates" in reports[1].methods()
    assert reports[2].calibration().count.sum() == pytest.approx(60)


def test_from_cv_results_takes_scoring_and_describes_the_search():
    scoring = make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False)
    search = ms.GridSearchCV(Ridge(), {"alpha": [1, 9]}, cv=shuffled(2, 7))
    results = ms.cross_validate(
        search,
        XR,
        YR,
        cv=2,
        scoring=scoring,
        return_estimator=True,
        return_indices=True,
    )
    report = NestedReport.from_cv_results(results, XR, YR, scoring=scoring)
    predicted = ms.cross_val_predict(search, XR, YR, cv=2)
    assert report.evaluate()["estimate"] == pytest.approx(
        -mean_pinball_loss(YR, predicted, alpha=0.9)
    )
    assert "alpha in [1, 9]" in report.methods() and "(seed 7)" in report.methods()
    assert "outer loop was 2 splits. " in report.methods()
    with pytest.raises(ValueError, match="same scoring"):
        NestedReport.from_cv_results(results, XR, YR, scoring=["r2"])


@pytest.mark.parametrize(
    "value, tuned, text",
    [
        (list(range(1000)), (), "[1000 evenly spaced values from 0 to 999]"),
        (np.logspace(-2, 1, 20), (), "[20 log-spaced values from 0.01 to 10.0]"),
        ([np.float64(0.1) * 3, np.int64(2)], (), "[0.3, 2]"),
        (
            Ridge(random_state=np.random.RandomState(0)),
            (),
            "Ridge(random_state=RandomState(MT19937))",
        ),
        (
            make_pipeline(SelectKBest(k=1), Ridge(2)),
            {"selectkbest", "selectkbest__k", "ridge__alpha"},
            "Pipeline(steps=[('selectkbest', <tuned>), "
            "('ridge', Ridge(alpha=<tuned>))])",
        ),
        (SelectKBest(chi2), (), "SelectKBest(score_func=chi2)"),
        (
            CountVectorizer(vocabulary=set("dbca")),
            (),
            "CountVectorizer(vocabulary={'a', 'b', 'c', 'd'})",
        ),
        (
            CountVectorizer(vocabulary=[f"w{i}" for i in range(99)]),
            (),
            "CountVectorizer(vocabulary=[99 values from 'w0' to 'w98'])",
        ),
    ],
)
def test_format_code(value, tuned, text):
    before = repr(value)
    with sklearn.config_context(print_changed_only=False), np.printoptions(precision=1):
        assert format_code(value, tuned) == text
    assert repr(value) == before


def test_version_of_a_library_in_the_grid_of_an_inner_search():
    xgboost = pytest.importorskip("xgboost")
    grid = {"m": [Ridge(), xgboost.XGBRegressor(n_estimators=1, n_jobs=1)]}
    inner = ms.GridSearchCV(Pipeline([("m", Ridge())]), grid, cv=2)
    search = NestedSearchCV(make_pipeline(inner), cv=2).fit(XR, YR)
    assert f"xgboost {xgboost.__version__}" in search.report().methods()


def test_no_argument_is_cut_off():
    model = pytest.importorskip("xgboost").XGBRegressor(random_state=3, subsample=0.5)
    assert format_code(model, ["gamma"]) == (
        "XGBRegressor(gamma=<tuned>, random_state=3, subsample=0.5)"
    )
    columns = [(StandardScaler(), [f"column number {i}"]) for i in range(40)]
    text = format_code(make_column_transformer(*columns))
    assert all(f"'column number {i}'" in text for i in range(40))


def test_a_model_that_cannot_be_described_keeps_its_fit():
    class Unprintable(ms.KFold):
        def __repr__(self):
            raise RuntimeError("no words")

    with pytest.warns(UserWarning, match="raised RuntimeError.'no words"):
        search = NestedSearchCV(Ridge(), cv=Unprintable(2)).fit(XR, YR)
    assert f"{search.nested_score_:.3f}" in search.report().methods()
    assert "Ridge()" in search.report().methods()


def methods_of(X, y, model=None, grid=None, **options):
    if model is None:
        model, grid = Ridge(), {"alpha": [1, 2]}
    with quiet():
        return NestedSearchCV(model, grid, **options).fit(X, y).report().methods()


def test_methods_calls_no_other_class_the_event_than_the_metric_does():
    text = methods_of(X, y + 1, GaussianNB(), scoring="f1", cv=2)
    assert "event" not in text and f"1 in {(y == 0).sum()} rows" in text
    assert "F1 score of class 1 was" in text


def test_methods_names_the_default_metric_that_picked_winners():
    search = ms.GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=2)
    assert "highest R²" in methods_of(XR, YR, search, scoring="neg_max_error")


def test_methods_counts_no_features_in_a_kernel():
    text = methods_of(XR @ XR.T, YR, KernelRidge(kernel="precomputed"), cv=2)
    assert text.startswith("The data had 60 rows.")


@pytest.mark.parametrize(
    "options, phrases",
    [
        (
            {"cv": ms.TimeSeriesSplit(5, test_size=11)},
            [
                "5 splits",
                "first split had too little",
                "left 4",
                "allowed (at least 1)",
            ],
        ),
        ({"cv": ms.TimeSeriesSplit(4), "share_folds": True}, ["the earlier folds"]),
        (
            {
                "cv": ms.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
                "share_folds": True,
                "pool": True,
            },
            ["folds of the same repeat", "Pooled within each of 2 passes"],
        ),
        (
            {"cv": ms.ShuffleSplit(2, test_size=0.5, random_state=0), "pool": True},
            ["Pooled within each of 2 passes"],
        ),
        (
            {"cv": ms.PredefinedSplit(np.arange(60) % 3)},
            ["predefined splits (3 splits)"],
        ),
    ],
)
def test_methods_states_the_splits_that_were_made(options, phrases):
    text = methods_of(XR, YR, **options)
    assert [phrase for phrase in phrases if phrase not in text] == []


def test_methods_claim_early_stopping_only_for_the_candidates_that_had_it():
    boosting = HistGradientBoostingRegressor(max_iter=2)
    model = FoldSafePipeline([("model", boosting)], validation=0.2)
    grid = [{"model": [boosting]}, {"model": [Ridge()], "validation": [None]}]
    search = NestedSearchCV(model, grid, cv=2, families="model").fit(XR, YR)
    boosted, linear = search.family_reports().values()
    held_out = "held out rows for early stopping (validation=0.2)."
    assert f"The fits of some candidates {held_out}" in search.report().methods()
    assert f"Each fit {held_out}" in boosted.methods()
    assert "early stopping" not in linear.methods()


@pytest.mark.parametrize(
    "splitter, words",
    [
        (ms.StratifiedKFold(), "stratified 5-fold cross-validation without shuffling"),
        (shuffled(3, 0), "3-fold cross-validation with shuffling (seed 0)"),
        (
            ms.RepeatedKFold(n_repeats=1),
            "1 repeat of 5-fold cross-validation (no recorded seed)",
        ),
        (ms.LeavePGroupsOut(2), "leave-2-groups-out cross-validation"),
        (
            WalkForwardSplit(11, test_size=timedelta(days=31), gap=timedelta(days=1)),
            "walk-forward validation with 11 splits in the order of time "
            "(gap 1 day, test size 31 days)",
        ),
        (type("Own", (ms.LeavePOut,), {})(2), "Own(p=2)"),
        (4, "4-fold cross-validation"),
    ],
)
def test_splitters_in_words(splitter, words):
    assert _in_words(describe_cv(splitter)) == words


def test_every_splitter_and_scorer_of_sklearn_has_words():
    names = [n for n in ms.__all__ if re.search("(KFold|Split|Out)$", n)]
    assert {*names} - {"BaseShuffleSplit"} <= _PROCEDURES.keys()
    words = [metric_words(name.removeprefix("neg_")) for name in get_scorer_names()]
    assert len(set(words)) == len(words) and not any("_" in word for word in words)


def own_loss(y_true, y_pred):
    return np.abs(y_true - y_pred).mean()


@pytest.mark.parametrize(
    "scoring, name",
    [
        ("neg_mean_absolute_error", "mean absolute error"),
        ({"MAE": make_scorer(own_loss, greater_is_better=False)}, "MAE"),
        (make_scorer(own_loss, greater_is_better=False), "own loss"),
    ],
)
def test_losses_are_positive_in_methods_and_on_the_page(scoring, name, tmp_path):
    search = NestedSearchCV(Ridge(), {"alpha": [1, 9]}, scoring=scoring, cv=3)
    report = search.fit(XR, YR).report()
    score, low, high = (-value for value in report.interval())
    text = f"{score:.3f} (95% interval {high:.3f} to {low:.3f})"
    assert f"the {name} was {text}" in report.methods()
    assert f"lowest {name}" in report.methods()
    report.to_html(tmp_path / "page.html")
    assert f"{name}: <strong>{text}" in (tmp_path / "page.html").read_text("utf-8")
    assert f"{search.nested_score_:.3f} (95%" in str(report)


def all_texts(report, folder):
    report.to_html(folder / "page.html")
    page = unescape((folder / "page.html").read_text("utf-8"))
    return [" ".join(text.split()) for text in (str(report), report.methods(), page)]


def test_every_text_has_the_final_model_and_the_families(tmp_path):
    grid = {"alpha": [0.123, 4567], "fit_intercept": [True, False]}
    search = NestedSearchCV(Ridge(), grid, cv=2, families="fit_intercept").fit(XR, YR)
    for text in all_texts(search.report(), tmp_path):
        assert re.search(r"[Ff]inal model[^.]*alpha=0.123", text)
        for family in search.family_reports().values():
            assert "{:.3f} (95% interval {:.3f} to".format(*family.interval()) in text


def test_every_text_opens_with_a_leak(tmp_path):
    search = NestedSearchCV(Ridge(), cv=shuffled(), on_leak="warn")
    with quiet():
        report = search.fit(XR, YR, groups=np.arange(60) // 3).report()
    fact, remedy = report._record.leaks[0].split(". ", 1)
    printed, methods, page = all_texts(report, tmp_path)
    for text in (printed, methods, page):
        assert text.index("not valid") < text.index(fact) < text.index("95% interval")
    assert remedy in printed and remedy not in methods


def test_methods_gives_no_advice():
    cohorts = ms.PredefinedSplit(np.where(np.arange(60) < 40, -1, 0))
    text = methods_of(XR, YR, cv=2, outer_cv=cohorts)
    assert "On the outer test set, the R² was" in text
    assert not re.search(r"\b(use|pass|report)\b", text, re.I)


@pytest.mark.parametrize(
    "labels, phrase",
    [
        (np.arange(60) < 18, "class True, occurred in 6 groups (30.0%; 18 rows)"),
        (np.arange(60) % 6 < 2, "occurred in 20 rows (33.3%) from 10 groups"),
        (
            np.where(np.arange(60) < 18, "case", "control"),
            "class 'case' in 6 groups (30.0%; 18 rows) and class 'control' in 14",
        ),
    ],
)
def test_events_are_counted_by_patient(labels, phrase):
    search = NestedSearchCV(GaussianNB(), cv=2)
    text = search.fit(X, labels, groups=np.arange(60) // 3).report().methods()
    assert phrase in text and ("event" in text) == (labels.dtype == bool)


def test_methods_of_a_survival_model():
    models = pytest.importorskip("sksurv.linear_model")
    target = np.rec.fromarrays([y == 1, np.exp(X[:, 0])], names=["died", "days"])
    text = methods_of(X, np.asarray(target), models.CoxPHSurvivalAnalysis(1), cv=2)
    assert f"event occurred in {y.sum()} rows" in text
    assert "the concordance index was 0." in text and "scikit-survival" in text


def test_every_text_of_an_external_report(tmp_path):
    search = NestedSearchCV(GaussianNB(), {"var_smoothing": [0.5]}, cv=2)
    report = search.fit(X[:40], y[:40]).report(X[40:], y[40:])
    score = f"{search.score(X[40:], y[40:]):.3f} (95% interval"
    printed, methods, page = all_texts(report, tmp_path)
    assert printed.startswith(f"External accuracy: {score}")
    assert "var_smoothing=0.5" in printed and "fold" not in printed
    development, external = methods.split("The external data")
    assert "40 rows" in development and f"{search.nested_score_:.3f}" in development
    assert f"occurred in {y[40:].sum()} rows" in external and score in external
    assert "specificity" in page and "Outer folds" not in page


def test_codes_of_groups_are_not_shown_as_names():
    sites = np.array([30, 10, 20])[np.arange(60) % 3]
    search = NestedSearchCV(GaussianNB(), cv=ms.LeaveOneGroupOut())
    opened = pickle.loads(pickle.dumps(search.fit(X, y, groups=sites)))
    assert column(search.report(), "group") == ["10", "20", "30"]
    assert "group" not in str(opened.report()).split("\n\n")[1]
    assert opened.report().methods() == search.report().methods()


def test_a_total_has_no_optimism():
    total = make_scorer(accuracy_score, normalize=False)
    search = NestedSearchCV(RidgeClassifier(), {"alpha": [1, 2]}, scoring=total, cv=2)
    assert "Optimis" not in str(search.fit(X, y).report())
    assert "Optimism" in str(search.set_params(scoring=None).fit(X, y).report())


def test_methods_describes_screening():
    grid = {"alpha": np.logspace(-2, 3, 30)}
    search = NestedSearchCV(Ridge(), grid, screen=True).fit(XR, YR)
    text, scores = search.report().methods(), search.cv_results_["mean_test_score"]
    assert "30 log-spaced values from 0.01 to 1000.0" in text
    assert "ring" in text and f"{np.isfinite(scores).sum()} finalists" in text
    assert "Within each outer training set" not in text


def test_nogueira_index():
    assert nogueira_index(
        np.array([[1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 0, 0]])
    ) == pytest.approx(1 / 3)
    for undefined in (np.ones((3, 2)), np.zeros((3, 2)), np.array([[0, 1]])):
        with pytest.raises(UndefinedError):
            nogueira_index(undefined)


def test_no_final_model_is_claimed_where_none_was_fitted():
    X, y = classification(60)
    model = Pipeline([("model", GaussianNB())])
    grid = {"model": [GaussianNB(), RidgeClassifier()]}
    search = NestedSearchCV(model, grid, cv=2, families="model").fit(X, y)
    assert "fitted on all rows" in search.report().methods()
    reports = list(search.family_reports().values())
    reports.append(search.set_params(refit=False).fit(X, y).report())
    for report in reports:
        assert "The final parameters, model=" in report.methods()
        assert "final model" not in f"{report} {report.methods()}".lower()


def test_the_final_threshold_and_weighted_fits_are_stated():
    X, y = classification(60)
    model = ms.TunedThresholdClassifierCV(GaussianNB(), cv=2, thresholds=5)
    search = NestedSearchCV(model, {"thresholds": [7]}, cv=2).fit(X, y)
    expected = f"threshold={search.best_estimator_.best_threshold_:.4g}"
    assert expected in search.report().methods()
    search = NestedSearchCV(GaussianNB(), cv=2).fit(X, y, sample_weight=1 + y)
    assert "The fits and the scores were weighted" in search.report().methods()
