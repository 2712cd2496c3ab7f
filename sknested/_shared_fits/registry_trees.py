"""Which shared fits serve trees, boosting and neural networks."""

from .base import SharedFit
from .boosting import (
    GradientBoostingStages,
    HistGradientBoostingStages,
    TruncatedAdaBoost,
    TruncatedGradientBoosting,
    TruncatedHistGradientBoosting,
)
from .forest import SharedTrees, TruncatedForests
from .lightgbm import LightGBMRounds, TruncatedLightGBM
from .mlp import MLPEpochs
from .xgboost import TruncatedXGBoost, XGBoostRounds

_TREE = (SharedTrees(min_candidates=2),)
# Even one forest is quicker without an estimator for each tree.
_FOREST = SharedTrees(min_candidates=1), TruncatedForests()
_BY_PREFIX: dict[str, tuple[SharedFit, ...]] = {
    "lightgbm.LGBM": (LightGBMRounds(), TruncatedLightGBM()),
    "sklearn.AdaBoost": (TruncatedAdaBoost(),),
    "sklearn.DecisionTree": _TREE,
    "sklearn.ExtraTree": _TREE,
    "sklearn.ExtraTrees": _FOREST,
    "sklearn.GradientBoosting": (GradientBoostingStages(), TruncatedGradientBoosting()),
    "sklearn.HistGradientBoosting": (
        HistGradientBoostingStages(),
        TruncatedHistGradientBoosting(),
    ),
    "sklearn.MLP": (MLPEpochs(),),
    "sklearn.RandomForest": _FOREST,
    "xgboost.XGB": (XGBoostRounds(), TruncatedXGBoost()),
}
TREE_SHARED_FITS = {
    prefix + kind: shared_fits
    for prefix, shared_fits in _BY_PREFIX.items()
    for kind in ("Classifier", "Regressor")
}
