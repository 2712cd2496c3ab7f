"""What the engine promises to a shared fit, shown on a model of another library."""

import numpy as np
import pytest
from helpers import check_grid, counting, regression, shuffled
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sknested import NestedSearchCV
from sknested._engine.score_table import near_ties
from sknested._scoring.predictions import Predictions
from sknested._shared_fits.base import CannotShare, SharedFit
from sknested._shared_fits.registry import SHARED_FITS
from sknested._utils.introspection import qualified_name

X, y = regression()
GRID = {"factor": [0.5, 1.0, 2.0]}
# Two inner splits in each of three outer folds and on all rows.
N_TRAINING_SETS, N_WINNERS = 8, 4


class Stretched(RegressorMixin, BaseEstimator):
    """Least squares times a factor. `colour` has no effect."""

    def __init__(self, factor=1.0, colour="red", random_state=0):
        self.factor = factor
        self.colour = colour
        self.random_state = random_state

    def fit(self, X, y, **params):
        self.coef_ = np.linalg.lstsq(X, y, rcond=None)[0]
        return self

    def predict(self, X):
        return self.factor * (X @ self.coef_)


class OneSolution(SharedFit):
    parameters = ("factor",)

    def __init__(self, largest=np.inf, error=None):
        self.largest, self.error = largest, error

    def equivalent_params(self, estimator):
        return {"colour": "red"}

    def run(self, group):
        group.response_methods("predict")
        served = group.eligible("too large", lambda e: e.factor <= self.largest)
        model = group.fit(0, factor=1.0)
        factors = np.array([[group.estimators[idx].factor] for idx in served])
        values = [{"predict": factors * model.predict(X)} for X in group.data.evaluate]
        bounds = self.error and [{"predict": self.error + 0 * factors} for _ in values]
        yield Predictions(served, None, values, bounds)


class Raises(SharedFit):
    parameters = ("factor",)

    def __init__(self, error):
        self.error = error

    def run(self, group):
        raise self.error


@pytest.fixture
def register(monkeypatch):
    return lambda *fits: monkeypatch.setitem(
        SHARED_FITS, qualified_name(Stretched), fits
    )


def fit_and_count(grid=GRID, model=None, params=None, **options):
    """Return a search that equals the plain loop, and its fits per training set."""
    model = model or Stretched()
    search = check_grid(model, grid, X, y, params=params, **options)
    with counting(Stretched) as fits:
        search.fit(X, y, **(params or {}))
    return search, (fits[Stretched] - N_WINNERS) / N_TRAINING_SETS


def test_one_registry_line_shares_fits_behind_a_shared_prefix(register):
    register(OneSolution())
    model = make_pipeline(StandardScaler(), Stretched())
    search, n_fits = fit_and_count({"stretched__factor": GRID["factor"]}, model)
    assert n_fits == 1 and not search.report()._record.not_shared


def test_equivalent_candidates_are_one_fit_unless_the_scorer_sees_the_model(register):
    register(OneSolution())
    grid = {"colour": ["red", "green", "blue"]}
    assert fit_and_count(grid)[1] == 1
    assert fit_and_count(grid, scoring=lambda model, X, y: len(model.colour))[1] == 3


def test_what_one_shared_fit_leaves_goes_to_the_next_and_reasons_are_kept(register):
    register(Raises(CannotShare("not today")), OneSolution(largest=1), OneSolution())
    search, n_fits = fit_and_count({"factor": [0.5, 1.0, 2.0, 3.0]})
    assert n_fits == 2
    assert search.report()._record.not_shared == {
        "Stretched: not today": N_TRAINING_SETS,
        "Stretched: too large": N_TRAINING_SETS,
    }


def test_a_crash_warns_with_the_exception_and_the_results_stay_right(register):
    register(Raises(NameError("oops")))
    with pytest.warns(RuntimeWarning, match="Raises failed with NameError: oops"):
        assert fit_and_count(error_score="raise")[1] == 3


def test_an_unknown_fit_parameter_is_not_dropped(register):
    register(OneSolution())
    search = NestedSearchCV(Stretched(), GRID, cv=2).fit(X, y, offset=1)
    assert list(search.report()._record.not_shared) == ["Stretched: fit gets offset"]


@pytest.mark.parametrize("error, n_fits", [(1e-9, 1), (1e-6, 4)])
def test_scores_that_could_be_off_by_over_1e_9_are_not_used(register, error, n_fits):
    register(OneSolution(error=error))
    # The score is near -20, and moves as far as the predictions do.
    assert fit_and_count(scoring="neg_mean_absolute_error")[1] == n_fits


def test_an_unseeded_model_gets_one_seed_per_training_set(register):
    class NotesSeeds(SharedFit):
        parameters, needs_seed = ("factor",), True

        def run(self, group):
            seeds.append({estimator.random_state for estimator in group.estimators})
            yield from ()

    register(NotesSeeds())
    search = NestedSearchCV(Stretched(random_state=None), GRID, cv=shuffled(2))
    runs = []
    for _ in range(2):
        seeds = []
        np.random.seed(0)
        search.fit(X, y)
        runs.append([seed for (seed,) in seeds])
    assert runs[0] == runs[1] and len(set(runs[0])) == len(runs[0]) == 6
    assert search.best_estimator_.random_state is None


@pytest.mark.parametrize(
    "alphas, refit, n_refitted",
    [
        ([1e-15, 2e-15, 1e4], True, 2),
        ([1, 1e4, 1e4 + 2e-12], True, 0),
        ([1, 1e4, 1e4 + 2e-12], lambda results: 0, 2),
        ([1.0, 1.0, 1e4], True, 0),
    ],
    ids=["for the win", "for last place", "with a rule", "one candidate twice"],
)
def test_near_ties_are_refitted_only_where_they_decide(alphas, refit, n_refitted):
    search = NestedSearchCV(Ridge(), {"alpha": alphas}, cv=shuffled(2), refit=refit)
    with counting(Ridge) as fits:
        search.set_params(outer_cv=shuffled(3, 1)).fit(X, y)
    assert fits[Ridge] == N_WINNERS + n_refitted * N_TRAINING_SETS
    plain = GridSearchCV(Ridge(), {"alpha": alphas}, cv=shuffled(2), refit=refit)
    assert search.best_index_ == plain.fit(X, y).best_index_


@given(seed=st.integers(0, 10**6), n_ranked=st.integers(1, 8))
def test_refitting_near_ties_gives_the_exact_first_ranks(seed, n_ranked):
    rng = np.random.default_rng(seed)
    for _ in range(50):
        exact = rng.integers(12, size=8).astype(float)
        bounds = rng.choice([0, 0.3, 2], size=8)
        means = exact + bounds * rng.uniform(-1, 1, size=8)
        refitted = near_ties(means, bounds, range(8), n_ranked)
        means[refitted] = exact[refitted]
        ours, theirs = (
            np.argsort(-m, kind="stable")[:n_ranked] for m in (means, exact)
        )
        assert ours.tolist() == theirs.tolist()
