"""Which shared fits serve which estimator."""

from sklearn.base import BaseEstimator

from .._utils.introspection import qualified_name
from .base import SharedFit
from .forest import SharedTrees, TruncatedForests
from .lightgbm import TruncatedLightGBM
from .linear import LinearFits, LogisticFits, SGDFits
from .mlp import MLPEpochs
from .neighbors import NeighborQuery
from .ridge import RidgeDecomposition
from .rounds import (
    TruncatedAdaBoost,
    TruncatedGradientBoosting,
    TruncatedHistGradientBoosting,
)
from .selectors import UnivariateScores
from .svm import SVMKernel, SVMSettings
from .text import VectorizerCounts
from .xgboost import TruncatedXGBoost, XGBoostRounds

# The preparation costs as much as two trees spend on validating their input.
_TREE = (SharedTrees(min_candidates=3),)
# Even one forest is quicker without an estimator for each tree.
_FOREST = SharedTrees(min_candidates=1), TruncatedForests()
_BOOSTING = (TruncatedGradientBoosting(),)
_HIST_BOOSTING = (TruncatedHistGradientBoosting(),)
_LIGHTGBM = (TruncatedLightGBM(),)
_XGBOOST = XGBoostRounds(), TruncatedXGBoost()

# Keyed by package and class name, so that no library has to be imported. A subclass
# may change anything, so it has no entry. Several shared fits are tried in order.
SHARED_FITS: dict[str, tuple[SharedFit, ...]] = {
    "lightgbm.LGBMClassifier": _LIGHTGBM,
    "lightgbm.LGBMRegressor": _LIGHTGBM,
    "sklearn.AdaBoostClassifier": (TruncatedAdaBoost(),),
    "sklearn.AdaBoostRegressor": (TruncatedAdaBoost(),),
    "sklearn.CountVectorizer": (VectorizerCounts(),),
    "sklearn.DecisionTreeClassifier": _TREE,
    "sklearn.DecisionTreeRegressor": _TREE,
    "sklearn.ElasticNet": (LinearFits(),),
    "sklearn.ExtraTreeClassifier": _TREE,
    "sklearn.ExtraTreeRegressor": _TREE,
    "sklearn.ExtraTreesClassifier": _FOREST,
    "sklearn.ExtraTreesRegressor": _FOREST,
    "sklearn.GradientBoostingClassifier": _BOOSTING,
    "sklearn.GradientBoostingRegressor": _BOOSTING,
    "sklearn.HistGradientBoostingClassifier": _HIST_BOOSTING,
    "sklearn.HistGradientBoostingRegressor": _HIST_BOOSTING,
    "sklearn.KNeighborsClassifier": (NeighborQuery(),),
    "sklearn.KNeighborsRegressor": (NeighborQuery(),),
    "sklearn.Lasso": (LinearFits(),),
    "sklearn.LinearSVC": (LinearFits(),),
    "sklearn.LinearSVR": (LinearFits(),),
    "sklearn.LogisticRegression": (LogisticFits(),),
    "sklearn.MLPClassifier": (MLPEpochs(),),
    "sklearn.MLPRegressor": (MLPEpochs(),),
    "sklearn.NuSVC": (SVMSettings(),),
    "sklearn.NuSVR": (SVMSettings(),),
    "sklearn.RandomForestClassifier": _FOREST,
    "sklearn.RandomForestRegressor": _FOREST,
    "sklearn.Ridge": (RidgeDecomposition(),),
    "sklearn.SGDClassifier": (SGDFits(),),
    "sklearn.SGDRegressor": (SGDFits(),),
    "sklearn.SVC": (SVMKernel(), SVMSettings()),
    "sklearn.SVR": (SVMKernel(), SVMSettings()),
    "sklearn.SelectKBest": (UnivariateScores("k"),),
    "sklearn.SelectPercentile": (UnivariateScores("percentile"),),
    "sklearn.TfidfVectorizer": (VectorizerCounts(),),
    "xgboost.XGBClassifier": _XGBOOST,
    "xgboost.XGBRegressor": _XGBOOST,
}


def shared_fits_for(estimator: BaseEstimator) -> tuple[SharedFit, ...]:
    """Return the shared fits that are registered for an estimator's exact type."""
    return SHARED_FITS.get(qualified_name(type(estimator)), ())
