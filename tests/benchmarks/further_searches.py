"""A dozen more searches of the public kinds, to see if the gains carry over.

They have other data, scorers, wrappers and sibling estimators.
"""

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from public_data import artwork_titles, encoder_for, load
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_digits, load_wine
from sklearn.ensemble import ExtraTreesClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import ElasticNet, LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor
from workloads import Suite, folded
from xgboost import XGBClassifier

SEARCHES = Suite()
QUIET = {"random_state": 0, "n_jobs": 1, "verbose": -1}


@SEARCHES.add
def forest_regressor():
    grid = {
        "n_estimators": [10, 20, 40],
        "max_depth": [8, 24, None],
        "max_features": ["sqrt", 1.0],
    }
    model, data = RandomForestRegressor(random_state=0), load("concrete", 500)
    return folded(model, grid, *data, scoring="neg_mean_absolute_error")


@SEARCHES.add
def extra_trees_digits():
    X, y = load_digits(return_X_y=True)
    grid = {
        "n_estimators": [20, 50],
        "min_samples_leaf": [1, 3],
        "min_samples_split": [2, 5],
    }
    model = ExtraTreesClassifier(random_state=0)
    return folded(model, grid, X[:600], y[:600], scoring="neg_log_loss")


@SEARCHES.add
def tree_regressor():
    grid = {
        "max_depth": [3, 6, 12, 24, None],
        "min_samples_leaf": [1, 5, 20],
        "min_samples_split": [2, 10],
    }
    return folded(DecisionTreeRegressor(random_state=0), grid, *load("houses"))


@SEARCHES.add
def xgb_three_classes():
    grid = {
        "n_estimators": [20, 50, 80],
        "max_depth": [2, 4, 8],
        "learning_rate": [0.1, 0.3],
    }
    model = XGBClassifier(random_state=0, n_jobs=1)
    return folded(model, grid, *load_wine(return_X_y=True), scoring="f1_macro")


@SEARCHES.add
def lgbm_missing_values():
    grid = {
        "n_estimators": [30, 60],
        "num_leaves": [15, 63],
        "subsample": [0.8, 1.0],
        "learning_rate": [0.05, 0.1],
    }
    return folded(
        LGBMClassifier(**QUIET),
        grid,
        *load("credit", 1000),
        scoring="average_precision",
    )


@SEARCHES.add
def lgbm_random():
    space = {
        "n_estimators": [20, 40, 80],
        "learning_rate": [0.03, 0.1],
        "max_depth": [3, 6, -1],
        "colsample_bytree": [0.7, 1.0],
    }
    model, scoring = LGBMRegressor(**QUIET), "neg_root_mean_squared_error"
    return folded(model, space, *load("concrete"), scoring=scoring, n_iter=15)


@SEARCHES.add
def svc_probabilities():
    model = make_pipeline(StandardScaler(), SVC(probability=True, random_state=0))
    grid = {
        "svc__C": [0.1, 1, 10],
        "svc__gamma": ["scale", "auto"],
        "svc__kernel": ["rbf", "poly"],
    }
    return folded(model, grid, *load("churn", 600), scoring="roc_auc")


@SEARCHES.add
def svc_one_vs_rest():
    X, y = load_digits(return_X_y=True)
    grid = {
        "estimator__C": [1, 10],
        "estimator__gamma": [0.001, 0.0001],
        "estimator__kernel": ["rbf", "linear"],
    }
    return folded(OneVsRestClassifier(SVC()), grid, X[:400], y[:400])


@SEARCHES.add
def logistic_columns():
    X, y = load("credit", 1500, all_columns=True)
    encoder = encoder_for(X, make_pipeline(SimpleImputer(), StandardScaler()))
    model = Pipeline([("encode", encoder), ("model", LogisticRegression(max_iter=300))])
    grid = {
        "encode__numbers__simpleimputer__strategy": ["mean", "median"],
        "model__C": [0.01, 0.1, 1, 10],
    }
    return folded(model, grid, X, y, scoring="neg_brier_score")


@SEARCHES.add
def logistic_balanced():
    model = make_pipeline(StandardScaler(), LogisticRegression(random_state=0))
    grid = {
        "logisticregression__C": [0.01, 0.1, 1, 10],
        "logisticregression__class_weight": [None, "balanced"],
        "logisticregression__solver": ["lbfgs", "liblinear"],
    }
    return folded(model, grid, *load("churn", 1500), scoring="balanced_accuracy")


@SEARCHES.add
def elastic_net_log_target():
    regressor = make_pipeline(StandardScaler(), ElasticNet())
    model = TransformedTargetRegressor(regressor, func=np.log, inverse_func=np.exp)
    grid = {
        "regressor__elasticnet__alpha": [0.001, 0.01, 0.1, 1],
        "regressor__elasticnet__l1_ratio": [0.2, 0.5, 0.9],
    }
    return folded(model, grid, *load("houses"), scoring="neg_median_absolute_error")


@SEARCHES.add
def bayes_counts():
    model = Pipeline([("count", CountVectorizer()), ("model", MultinomialNB())])
    grid = {
        "count__ngram_range": [(1, 1), (1, 2)],
        "count__min_df": [1, 3],
        "model__alpha": [0.1, 1],
    }
    return folded(model, grid, *artwork_titles(1500), scoring="f1")
