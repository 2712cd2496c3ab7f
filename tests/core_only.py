"""Uses the whole library in an environment without any optional dependency."""

import tempfile
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from sklearn.datasets import load_wine
from sklearn.feature_selection import SelectKBest
from sklearn.naive_bayes import GaussianNB

import sknested


def main(folder):
    installed = list(
        filter(find_spec, ["pandas", "polars", "matplotlib", "dask", "rich"])
    )
    assert not installed, f"Run this in an environment without {installed}."
    assert (files("sknested") / "py.typed").is_file()
    X, y = load_wine(return_X_y=True)
    pipe = sknested.make_fold_safe_pipeline(SelectKBest(k=3), GaussianNB())
    search = sknested.NestedSearchCV(
        pipe,
        {"selectkbest__k": [1, 2]},
        checkpoint=folder,
        n_jobs=2,
        return_estimator=True,
    )
    report = search.fit(X, y).report()
    report.to_html(folder / "report.html")
    assert "<table" in (folder / "report.html").read_text()
    winners = [fold.best_estimator_ for fold in search.outer_results_["estimator"]]
    chosen = np.mean([winner[0].get_support() for winner in winners], axis=0)
    assert np.array_equal(report.feature_stability().frequency, chosen)
    plain = sknested.NestedSearchCV(GaussianNB()).fit(X, y)
    assert sknested.compare({"all": plain, "few": report})["difference"][0] > 0
    assert sknested.permutation_test(plain, X, y, n_permutations=4).pvalue == 0.2
    assert sknested.leakage_curve(pipe, X, y, sizes=[100], n_repeats=2).sizes == [100]
    try:
        sknested.NestedScoreDisplay.from_report(report)
    except ImportError as error:
        assert "pip install matplotlib" in str(error)
    else:
        raise AssertionError("A Display worked without matplotlib.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
