"""Which shared fits serve trees, boosting and neural networks."""

from .base import SharedFit
from .boosting import BoostingStages
from .forest import ForestTrees

TREE_SHARED_FITS: dict[str, tuple[SharedFit, ...]] = {
    "sklearn.ExtraTreesClassifier": (ForestTrees(),),
    "sklearn.ExtraTreesRegressor": (ForestTrees(),),
    "sklearn.GradientBoostingClassifier": (BoostingStages("n_estimators"),),
    "sklearn.GradientBoostingRegressor": (BoostingStages("n_estimators"),),
    "sklearn.HistGradientBoostingClassifier": (BoostingStages("max_iter"),),
    "sklearn.HistGradientBoostingRegressor": (BoostingStages("max_iter"),),
    "sklearn.RandomForestClassifier": (ForestTrees(),),
    "sklearn.RandomForestRegressor": (ForestTrees(),),
}
