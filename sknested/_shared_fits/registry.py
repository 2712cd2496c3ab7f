"""Which shared fits serve which estimator."""

from sklearn.base import BaseEstimator

from .._utils.introspection import qualified_name
from .base import SharedFit
from .feature_selection import KBestScores, PercentileScores
from .naive_bayes import NaiveBayesCounts
from .neighbors import NeighborQuery
from .pca import PCADecomposition
from .registry_trees import TREE_SHARED_FITS
from .ridge import KernelRidgeDecomposition, RidgeDecomposition
from .svm import SVMKernel

# Keyed by package and class name, so that no library has to be imported. A subclass
# may change anything, so it has no entry. Several shared fits are tried in order.
SHARED_FITS: dict[str, tuple[SharedFit, ...]] = {
    **TREE_SHARED_FITS,
    "sklearn.BernoulliNB": (NaiveBayesCounts(),),
    "sklearn.ComplementNB": (NaiveBayesCounts(),),
    "sklearn.KNeighborsClassifier": (NeighborQuery(),),
    "sklearn.KNeighborsRegressor": (NeighborQuery(),),
    "sklearn.KernelRidge": (KernelRidgeDecomposition(),),
    "sklearn.MultinomialNB": (NaiveBayesCounts(),),
    "sklearn.PCA": (PCADecomposition(),),
    "sklearn.Ridge": (RidgeDecomposition(),),
    "sklearn.RidgeClassifier": (RidgeDecomposition(),),
    "sklearn.SVC": (SVMKernel(),),
    "sklearn.SVR": (SVMKernel(),),
    "sklearn.SelectKBest": (KBestScores(),),
    "sklearn.SelectPercentile": (PercentileScores(),),
}


def shared_fits_for(estimator: BaseEstimator) -> tuple[SharedFit, ...]:
    """Return the shared fits that are registered for an estimator's exact type."""
    return SHARED_FITS.get(qualified_name(type(estimator)), ())
