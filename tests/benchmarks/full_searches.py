"""Searches of the kinds found in public code, with all their trees and rounds.

`MAIN` guided the design of screening. `OTHERS` did not, and has other data and grids.
"""

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from public_data import encoder_for, load, standardised
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC, SVR
from workloads import Suite, folded
from xgboost import XGBClassifier, XGBRegressor

MAIN, OTHERS = Suite(), Suite()
MSE = "neg_mean_squared_error"
SEEDED = {"random_state": 0, "n_jobs": 1}


def telecom(n_rows):
    X, y = load("telecom", n_rows)
    return X.drop(columns="total_charges"), y  # it has missing values


@MAIN.add
def forest_9():
    grid = {"n_estimators": [10, 50, 100], "max_depth": [None, 10, 20]}
    return folded(RandomForestClassifier(**SEEDED), grid, *telecom(5000), scoring="f1")


@MAIN.add
def forest_random6():
    space = {
        "n_estimators": [100, 200, 300],
        "max_depth": [None, 10, 20, 30],
        "min_samples_split": [2, 5, 10],
        "min_samples_leaf": [1, 2, 4],
        "max_features": ["sqrt"],
        "class_weight": [None, "balanced"],
    }
    model, data = RandomForestClassifier(**SEEDED), load("loans", 1500)
    return folded(model, space, *data, scoring="roc_auc", n_iter=6)


@MAIN.add
def xgb_27():
    grid = {
        "n_estimators": [100, 200, 300],
        "max_depth": [3, 5, 7],
        "learning_rate": [0.01, 0.1, 0.3],
    }
    return folded(XGBRegressor(**SEEDED), grid, *load("deliveries", 2000), scoring=MSE)


@MAIN.add
def lgbm_9():
    model = LGBMClassifier(
        n_estimators=300, subsample=0.8, colsample_bytree=0.8, verbose=-1, **SEEDED
    )
    grid = {"max_depth": [4, 5, 6], "learning_rate": [0.01, 0.03, 0.05]}
    return folded(model, grid, *load("guests", 7000), scoring="accuracy")


@MAIN.add
def svc_16():
    grid = {"C": [0.1, 1, 10, 100], "gamma": ["scale", 0.001, 0.01, 0.1]}
    return folded(SVC(), grid, *standardised("spam", 3800), scoring="accuracy")


@MAIN.add
def logistic_32():
    grid = {
        "penalty": ["l1", "l2"],
        "C": np.logspace(-4, 3, 8),
        "solver": ["liblinear", "saga"],
    }
    model = LogisticRegression(random_state=0)
    return folded(model, grid, *standardised("cells", 1400))


@MAIN.add
def boost_12():
    grid = {
        "n_estimators": [100, 200, 300],
        "max_depth": [3, 5],
        "learning_rate": [0.01, 0.1],
    }
    model = GradientBoostingClassifier(random_state=0)
    return folded(model, grid, *load("jobs", 1000), scoring="accuracy")


@MAIN.add
def svc_pipe_random10():
    space = {
        "svc__C": [1, 10, 100, 1000],
        "svc__kernel": ["linear", "rbf"],
        "svc__gamma": [0.001, 0.0001],
    }
    return folded(
        make_pipeline(MinMaxScaler(), SVC()), space, *telecom(3500), n_iter=10
    )


@OTHERS.add
def forest_regressor_12():
    grid = {
        "n_estimators": [100, 200],
        "max_depth": [None, 10, 20],
        "min_samples_leaf": [1, 3],
    }
    return folded(RandomForestRegressor(**SEEDED), grid, *load("concrete"), scoring=MSE)


@OTHERS.add
def xgb_pipe_random20():
    X, y = load("attrition", all_columns=True)
    space = {
        "xgbclassifier__n_estimators": [100, 200, 400],
        "xgbclassifier__max_depth": [3, 4, 6, 8],
        "xgbclassifier__learning_rate": [0.01, 0.05, 0.1],
        "xgbclassifier__subsample": [0.7, 1.0],
    }
    model = make_pipeline(encoder_for(X), XGBClassifier(**SEEDED))
    return folded(model, space, X, y, scoring="roc_auc", n_iter=20)


@OTHERS.add
def lgbm_regressor_18():
    grid = {
        "n_estimators": [100, 300],
        "num_leaves": [15, 31, 63],
        "learning_rate": [0.01, 0.05, 0.1],
    }
    model = LGBMRegressor(verbose=-1, **SEEDED)
    return folded(model, grid, *load("deliveries", 4000), scoring=MSE)


@OTHERS.add
def svr_pipe_18():
    grid = {
        "svr__C": [1, 10, 100],
        "svr__gamma": [0.003, 0.03, 0.3],
        "svr__epsilon": [0.1, 1],
    }
    model = make_pipeline(StandardScaler(), SVR())
    return folded(model, grid, *load("deliveries", 2000))


@OTHERS.add
def hist_boost_12():
    grid = {
        "learning_rate": [0.03, 0.1],
        "max_leaf_nodes": [7, 15, 31],
        "l2_regularization": [0, 1],
    }
    model = HistGradientBoostingClassifier(random_state=0)
    return folded(model, grid, *load("churn"), scoring="neg_log_loss")
