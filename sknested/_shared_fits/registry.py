"""Paths: one computation that serves every value of a hyperparameter."""

from sklearn import (
    decomposition,
    ensemble,
    feature_selection,
    kernel_ridge,
    linear_model,
    neighbors,
)
from sklearn.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB
from sklearn.svm import SVC, SVR

from .base import Path
from .boosting import BOOSTING, HISTOGRAM_BOOSTING
from .feature_selection import K_BEST, PERCENTILE
from .forest import FOREST
from .naive_bayes import NAIVE_BAYES
from .neighbors import NEIGHBOURS
from .pca import PCA
from .ridge import KERNEL_RIDGE, RIDGE
from .svm import SVM

# Keyed on the exact type: a subclass may change anything.
PATHS: dict[type, Path] = {
    decomposition.PCA: PCA,
    ensemble.ExtraTreesClassifier: FOREST,
    ensemble.ExtraTreesRegressor: FOREST,
    ensemble.GradientBoostingClassifier: BOOSTING,
    ensemble.GradientBoostingRegressor: BOOSTING,
    ensemble.HistGradientBoostingClassifier: HISTOGRAM_BOOSTING,
    ensemble.HistGradientBoostingRegressor: HISTOGRAM_BOOSTING,
    ensemble.RandomForestClassifier: FOREST,
    ensemble.RandomForestRegressor: FOREST,
    feature_selection.SelectKBest: K_BEST,
    feature_selection.SelectPercentile: PERCENTILE,
    kernel_ridge.KernelRidge: KERNEL_RIDGE,
    linear_model.Ridge: RIDGE,
    linear_model.RidgeClassifier: RIDGE,
    neighbors.KNeighborsClassifier: NEIGHBOURS,
    neighbors.KNeighborsRegressor: NEIGHBOURS,
    BernoulliNB: NAIVE_BAYES,
    ComplementNB: NAIVE_BAYES,
    MultinomialNB: NAIVE_BAYES,
    SVC: SVM,
    SVR: SVM,
}
