"""Estimators pickled by an earlier release open whole, under the same scikit-learn.

Run this file to store pickles for the installed sknested and scikit-learn.
"""

import gzip
import pickle
from pathlib import Path

import pytest
import sklearn
from helpers import classification, shuffled
from numpy.testing import assert_allclose
from sklearn.feature_selection import SelectKBest
from sklearn.naive_bayes import BernoulliNB

import sknested
from sknested import NestedSearchCV, make_fold_safe_pipeline, one_standard_error

DATA = Path(__file__).parents[1] / "data"
ENDING = f"_sklearn_{sklearn.__version__}.pickle.gz"


def searches_in(models):
    return models["search"], models["pipeline"][-1]


def answers(models, X, y):
    numbers = [model.predict_proba(X) for model in models.values()]
    numbers.append(models["pipeline"].to_pipeline().predict_proba(X))
    numbers += [model.score(X, y) for model in models.values()]
    for search in searches_in(models):
        report = search.report()
        numbers += [
            search.nested_score_,
            search.outer_results_["test_score"],
            report.predictions("predict_proba").y_pred,
            report.feature_stability().frequency,
            report.optimism,
        ]
    return numbers


@pytest.mark.parametrize(
    "path", sorted(DATA.glob(f"fitted_*{ENDING}")), ids=lambda p: p.name
)
def test_old_pickle_answers_and_fits_again(path):
    models, X, y, expected = pickle.loads(gzip.decompress(path.read_bytes()))
    for found, stored in zip(answers(models, X, y), expected, strict=True):
        assert_allclose(found, stored, atol=1e-12)
    assert all("95% interval" in str(s.report()) for s in searches_in(models))
    refitted = {name: model.fit(X, y) for name, model in models.items()}
    for found, stored in zip(answers(refitted, X, y), expected, strict=True):
        assert_allclose(found, stored, atol=1e-6)


if __name__ == "__main__":
    X, y = classification()
    models = {
        "search": NestedSearchCV(
            make_fold_safe_pipeline(SelectKBest(k=3), BernoulliNB()),
            {"bernoullinb__alpha": [0.1, 1]},
            cv=shuffled(),
            refit=one_standard_error({"bernoullinb__alpha": "high"}),
            return_estimator=True,
        ),
        "pipeline": make_fold_safe_pipeline(
            SelectKBest(k=3),
            NestedSearchCV(BernoulliNB(), {"alpha": [0.1, 1]}, cv=3),
        ),
    }
    models = {name: model.fit(X, y) for name, model in models.items()}
    content = pickle.dumps((models, X, y, answers(models, X, y)), protocol=4)
    with (DATA / f"fitted_{sknested.__version__}{ENDING}").open("xb") as file:
        file.write(gzip.compress(content))
