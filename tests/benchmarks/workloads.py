"""What a workload is, and ten that were selected for having much to share."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.base import is_classifier
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, LeaveOneGroupOut, StratifiedKFold
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVR
from sklearn.tree import DecisionTreeClassifier

NAMES = [
    "iris",
    "linsvr",
    "text",
    "omics",
    "ridge",
    "knn",
    "svc",
    "forest",
    "boost",
    "sites",
]


class Workload(NamedTuple):
    """A search and its data. With `n_iter`, the search is a randomized one."""

    model: Any
    grid: dict
    X: Any
    y: Any
    outer: Any
    inner: Any
    groups: Any = None
    scoring: Any = None
    n_iter: int | None = None


class Suite(dict):
    """Functions that build a workload, by name."""

    def add(self, function):
        self[function.__name__.replace("_", "-")] = function
        return function


def with_folds(work, n_outer, n_inner):
    kind = StratifiedKFold if is_classifier(work.model) else KFold
    return work._replace(
        outer=kind(n_outer, shuffle=True, random_state=1),
        inner=kind(n_inner, shuffle=True, random_state=2),
    )


def folded(model, grid, X, y, n_outer=3, n_inner=3, **settings):
    work = Workload(model, grid, X, y, None, None, **settings)
    return with_folds(work, n_outer, n_inner)


def _scaled(*steps):
    named = [*zip(["select"], steps[:-1]), ("model", steps[-1])]
    return Pipeline([("scale", StandardScaler()), *named])


def _texts(n_texts):
    """Texts of 100 words from a Zipf law, which two topics tilt a little."""
    rng = np.random.default_rng(0)
    words = np.array([f"w{number}" for number in range(5000)])
    weights = rng.lognormal(0, 0.2, (2, len(words))) / np.arange(1, len(words) + 1)
    weights /= weights.sum(axis=1, keepdims=True)
    y = rng.integers(2, size=n_texts)
    return [" ".join(rng.choice(words, 100, p=weights[topic])) for topic in y], y


def build(name, rows=1):
    """Return a workload. The text workload can have `rows` times as many rows."""
    digits = [part[:900] for part in datasets.load_digits(return_X_y=True)]
    if name == "iris":
        grid = {"kernel": ["rbf", "linear"], "C": [1, 10]}
        return folded(SVC(), grid, *datasets.load_iris(return_X_y=True), 8, 3)
    if name == "linsvr":
        data = datasets.load_diabetes(return_X_y=True, scaled=False)
        grid = {"model__C": np.logspace(-3, 0, 4)}
        return folded(_scaled(LinearSVR(random_state=0)), grid, *data, 5, 5)
    if name == "text":
        model = Pipeline([("tfidf", TfidfVectorizer()), ("model", MultinomialNB())])
        grid = {"model__alpha": np.logspace(-2, 1, 10)}
        return folded(model, grid, *_texts(1000 * rows), 5, 3)
    if name == "omics":
        data = datasets.make_classification(200, 5000, n_informative=20, random_state=0)
        grid = {"select__k": [10, 30, 100, 300], "model__C": np.logspace(-2, 2, 5)}
        return folded(_scaled(SelectKBest(), LogisticRegression()), grid, *data, 5, 5)
    if name == "ridge":
        data = datasets.make_regression(2000, 200, noise=10, random_state=0)
        grid = {"model__alpha": np.logspace(-3, 4, 50)}
        return folded(_scaled(Ridge()), grid, *data, 5, 5)
    if name == "knn":
        data = datasets.make_classification(1500, 30, n_informative=10, random_state=0)
        grid = {
            "model__n_neighbors": range(1, 31),
            "model__weights": ["uniform", "distance"],
        }
        return folded(_scaled(KNeighborsClassifier()), grid, *data, 5, 5)
    if name == "svc":
        grid = {
            "model__C": np.logspace(-1, 3, 5),
            "model__gamma": np.logspace(-4, -1, 4),
        }
        return folded(_scaled(SVC()), grid, *digits, 5, 3)
    if name == "forest":
        grid = {"n_estimators": range(20, 101, 20), "max_features": ["sqrt", "log2"]}
        data = datasets.load_breast_cancer(return_X_y=True)
        return folded(RandomForestClassifier(random_state=0), grid, *data, 3, 3)
    if name == "boost":
        model = HistGradientBoostingRegressor(max_leaf_nodes=8, random_state=0)
        grid = {"max_iter": range(10, 101, 10), "learning_rate": [0.05, 0.2]}
        data = datasets.make_friedman1(1000, noise=1, random_state=0)
        return folded(model, grid, *data, 3, 3)
    if name == "sites":
        data = datasets.make_classification(2000, 20, random_state=0)
        model, grid = (
            DecisionTreeClassifier(random_state=0),
            {"max_depth": [2, 4, 6, 8]},
        )
        by_site = LeaveOneGroupOut()
        return Workload(model, grid, *data, by_site, by_site, np.arange(2000) % 10)
    if name == "opaque":  # Nothing can be shared, so it is in no suite.
        model = MLPClassifier(max_iter=30, random_state=0)
        return folded(model, {"alpha": [1e-4, 1e-2, 1]}, *digits, 3, 3)
    raise ValueError(f"Unknown workload {name!r}; choose from {NAMES}.")


SEARCHES = Suite({name: partial(build, name) for name in NAMES})
