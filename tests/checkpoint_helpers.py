"""A small search with a checkpoint, and the number of fits that it needs."""

from helpers import counting, regression, shuffled
from sklearn.base import clone
from sklearn.linear_model import Lasso
from sklearn.model_selection import RandomizedSearchCV

from sknested import NestedSearchCV

X, y = regression()
GRID = {"alpha": [0.1, 1]}
# The inner training sets, and the refits that every run needs.
N_SETS, N_WINNERS = 8, 4


class OwnSearch(RandomizedSearchCV):
    """A search that the engine cannot run, so that it is stored by outer fold."""


def plain_lasso(**params):
    """Return a model that shares no fits, so that each one calls ``fit``."""
    return Lasso(precompute=True, **params)


def search_in(folder):
    return NestedSearchCV(
        plain_lasso(), GRID, cv=shuffled(2), outer_cv=shuffled(3), checkpoint=folder
    )


def count_fits(search, X=X, y=y, kind=Lasso, **params):
    with counting(kind) as counts:
        search.fit(X, y, **params)
    return counts[kind]


def without_checkpoint(search):
    return clone(search).set_params(checkpoint=None).fit(X, y)
