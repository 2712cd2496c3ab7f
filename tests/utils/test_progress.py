import re

import pytest
from helpers import classification, every_round
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import HalvingGridSearchCV
from sklearn.preprocessing import StandardScaler

from sknested import NestedSearchCV, make_fold_safe_pipeline

X, y = classification(120)
MODEL, GRID = LogisticRegression(), {"C": [0.01, 0.1, 1, 10]}


def counts_in(printed):
    pattern = r"(\d+)/(\d+) fits \(\d+%\), \d:\d\d:\d\d elapsed, \S+ remaining"
    return [tuple(map(int, found)) for found in re.findall(pattern, printed)]


def test_silent_by_default(capsys):
    NestedSearchCV(HalvingGridSearchCV(MODEL, GRID, cv=2, verbose=1)).fit(X, y)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("n_jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_log_gets_a_few_whole_lines(n_jobs, capsys):
    NestedSearchCV(MODEL, GRID, cv=3, verbose=1, n_jobs=n_jobs).fit(X, y)
    printed = capsys.readouterr().out
    counts = counts_in(printed)
    assert counts == sorted(counts) and (counts[0], counts[-1]) == ((0, 52), (52, 52))
    assert len(counts) == 11 and "\r" not in printed and "Outer fold" not in printed


def test_folds_are_told_as_they_finish(capsys):
    search = NestedSearchCV(MODEL, GRID, cv=3, verbose=2).fit(X, y)
    score, winner = (
        search.outer_results_["test_score"][1],
        search.best_params_per_fold_[1],
    )
    assert (
        f"Outer fold 1: score {score:.4g}; winner {winner}" in capsys.readouterr().out
    )


def test_total_of_a_halving_search_is_known_from_the_start(capsys):
    inner = HalvingGridSearchCV(
        MODEL, GRID, cv=2, factor=2, min_resources=30, random_state=0
    )
    search = NestedSearchCV(inner, outer_cv=3, verbose=1, return_estimator=True)
    search.fit(X, y)
    total = 4 + sum(2 * len(r["params"]) for r in every_round(search))
    counts = counts_in(capsys.readouterr().out)
    assert (counts[0], counts[-1]) == ((0, total), (total, total))


@pytest.mark.parametrize("n_jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_progress_bar_is_drawn_complete(n_jobs, capsys):
    callback = pytest.importorskip("sklearn.callback")
    pytest.importorskip("rich")
    NestedSearchCV(MODEL, GRID, cv=2, n_jobs=n_jobs).set_callbacks(
        callback.ProgressBar()
    ).fit(X, y)
    (bar,) = capsys.readouterr().out.strip().splitlines()
    assert bar.startswith("NestedSearchCV") and "100%" in bar


def test_progress_bar_on_a_pipeline(capsys):
    callback = pytest.importorskip("sklearn.callback")
    pytest.importorskip("rich")
    for final in (MODEL, NestedSearchCV(MODEL, GRID, cv=2)):
        make_fold_safe_pipeline(StandardScaler(), final).set_callbacks(
            callback.ProgressBar()
        ).fit(X, y)
        bars = capsys.readouterr().out.strip().splitlines()
        assert bars[0].startswith("FoldSafePipeline") and all(
            "100%" in bar for bar in bars
        )
