"""Which shared fits serve which estimator."""

from sklearn.base import BaseEstimator

from .._utils.introspection import qualified_name
from .base import SharedFit
from .elastic_net import ElasticNetFits
from .feature_selection import UnivariateScores
from .linear import LinearFits, SGDFits
from .logistic import LogisticFits
from .naive_bayes import NaiveBayesCounts, NaiveBayesVariances
from .neighbors import NeighborQuery
from .pca import PCADecomposition
from .registry_trees import TREE_SHARED_FITS
from .ridge import KernelRidgeDecomposition, RidgeDecomposition
from .svm import SVMKernel, SVMSettings
from .text import VectorizerCounts

# Keyed by package and class name, so that no library has to be imported. A subclass
# may change anything, so it has no entry. Several shared fits are tried in order.
SHARED_FITS: dict[str, tuple[SharedFit, ...]] = {
    **TREE_SHARED_FITS,
    "sklearn.BernoulliNB": (NaiveBayesCounts(),),
    "sklearn.ComplementNB": (NaiveBayesCounts(),),
    "sklearn.CountVectorizer": (VectorizerCounts(),),
    "sklearn.ElasticNet": (ElasticNetFits(),),
    "sklearn.GammaRegressor": (LinearFits(needs_seed=False),),
    "sklearn.GaussianNB": (NaiveBayesVariances(),),
    "sklearn.HuberRegressor": (LinearFits(needs_seed=False),),
    "sklearn.KNeighborsClassifier": (NeighborQuery(),),
    "sklearn.KNeighborsRegressor": (NeighborQuery(),),
    "sklearn.KernelRidge": (KernelRidgeDecomposition(),),
    "sklearn.Lasso": (ElasticNetFits(),),
    "sklearn.LinearSVC": (LinearFits(),),
    "sklearn.LinearSVR": (LinearFits(),),
    "sklearn.LogisticRegression": (LogisticFits(),),
    "sklearn.MultiTaskElasticNet": (LinearFits(),),
    "sklearn.MultiTaskLasso": (LinearFits(),),
    "sklearn.MultinomialNB": (NaiveBayesCounts(),),
    "sklearn.NuSVC": (SVMSettings(),),
    "sklearn.NuSVR": (SVMSettings(),),
    "sklearn.PCA": (PCADecomposition(),),
    "sklearn.PassiveAggressiveClassifier": (LinearFits(),),
    "sklearn.PassiveAggressiveRegressor": (LinearFits(),),
    "sklearn.Perceptron": (LinearFits(),),
    "sklearn.PoissonRegressor": (LinearFits(needs_seed=False),),
    "sklearn.Ridge": (RidgeDecomposition(),),
    "sklearn.RidgeClassifier": (RidgeDecomposition(),),
    "sklearn.SGDClassifier": (SGDFits(),),
    "sklearn.SGDRegressor": (SGDFits(),),
    "sklearn.SVC": (SVMKernel(), SVMSettings()),
    "sklearn.SVR": (SVMKernel(), SVMSettings()),
    "sklearn.SelectKBest": (UnivariateScores("k"),),
    "sklearn.SelectPercentile": (UnivariateScores("percentile"),),
    "sklearn.TfidfVectorizer": (VectorizerCounts(),),
    "sklearn.TweedieRegressor": (LinearFits(needs_seed=False),),
}


def shared_fits_for(estimator: BaseEstimator) -> tuple[SharedFit, ...]:
    """Return the shared fits that are registered for an estimator's exact type."""
    return SHARED_FITS.get(qualified_name(type(estimator)), ())
