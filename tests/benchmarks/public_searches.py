"""24 searches with the shapes of a seeded draw from 107 found in public code.

So that the baseline ends in minutes, some have fewer trees, rounds or iterations than
the original. Their docstrings give the factor.
"""

import numpy as np
from public_data import artwork_titles, encoder_for, load, standardised
from scipy.stats import randint
from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier
from workloads import Suite, folded
from xgboost import XGBClassifier, XGBRegressor

SEARCHES = Suite()
MSE = "neg_mean_squared_error"
RATES = [0.01, 0.1, 0.2]
SEEDED = {"random_state": 0, "n_jobs": 1}


@SEARCHES.add
def forest_small():
    grid = {"n_estimators": [100, 200], "max_depth": [10, 20]}
    return folded(RandomForestClassifier(random_state=0), grid, *load("college"))


@SEARCHES.add
def forest_192():
    """A hundredth of the trees."""
    grid = {
        "n_estimators": [1, 2, 5, 10],
        "max_depth": [5, 10, 20],
        "min_samples_split": [2, 3, 5, 10],
        "min_samples_leaf": [1, 2, 5, 10],
    }
    model = RandomForestClassifier(class_weight="balanced", random_state=0)
    return folded(model, grid, *standardised("juice", 600), scoring="accuracy")


@SEARCHES.add
def forest_tfidf():
    """A tenth of the trees."""
    forest = RandomForestClassifier(n_estimators=10, random_state=0)
    model = Pipeline([("tfidf", TfidfVectorizer()), ("model", forest)])
    grid = {
        "model__criterion": ["gini", "entropy"],
        "model__max_depth": [10, 20, None],
        "model__min_samples_leaf": [1, 2, 3],
    }
    return folded(model, grid, *artwork_titles(1000), scoring="recall_macro")


@SEARCHES.add
def forest_random():
    """A tenth of the trees."""
    texts, y = artwork_titles(1000)
    X = CountVectorizer().fit_transform(texts)
    space = {"n_estimators": randint(5, 50), "max_depth": randint(1, 20)}
    return folded(RandomForestClassifier(random_state=0), space, X, y, n_iter=10)


@SEARCHES.add
def forest_108():
    """A twenty-fifth of the trees."""
    grid = {
        "n_estimators": [2, 4, 8],
        "max_depth": [None, 10, 20, 30],
        "min_samples_split": [2, 5, 10],
        "min_samples_leaf": [1, 2, 4],
    }
    model = RandomForestClassifier(random_state=0)
    return folded(model, grid, *standardised("cancer"), scoring="accuracy")


@SEARCHES.add
def xgb_random250():
    """A tenth of the rounds."""
    space = {
        "learning_rate": np.linspace(0.01, 0.3, 60),
        "max_depth": [1, 2, 3],
        "colsample_bytree": np.linspace(0.7, 1, 31),
        "reg_lambda": np.logspace(-2, 1, 101),
        "reg_alpha": np.logspace(-2, 1, 101),
    }
    model = XGBRegressor(n_estimators=10, **SEEDED)
    return folded(model, space, *standardised("concrete", 600), n_iter=250)


@SEARCHES.add
def xgb_18():
    """Half of the rounds."""
    grid = {"n_estimators": [50, 100], "max_depth": [3, 5, 7], "learning_rate": RATES}
    return folded(XGBClassifier(**SEEDED), grid, *load("juice"), scoring="roc_auc")


@SEARCHES.add
def xgb_pipe_random5():
    """Half of the rounds."""
    X, y = load("attrition", all_columns=True)
    model = Pipeline([("encode", encoder_for(X)), ("model", XGBClassifier(**SEEDED))])
    space = {
        "model__n_estimators": [50, 100, 150],
        "model__max_depth": [3, 5, 7],
        "model__learning_rate": RATES,
    }
    return folded(model, space, X, y, scoring="accuracy", n_iter=5)


@SEARCHES.add
def xgb_81():
    """A fifth of the rounds."""
    grid = {
        "n_estimators": [20, 40, 60],
        "max_depth": [3, 5, 7],
        "learning_rate": RATES,
        "subsample": [0.6, 0.8, 1.0],
    }
    return folded(
        XGBClassifier(**SEEDED), grid, *standardised("pima"), scoring="accuracy"
    )


@SEARCHES.add
def xgb_random50():
    """A fifth of the rounds."""
    space = {
        "n_estimators": [20, 40, 60],
        "max_depth": [3, 4, 5],
        "learning_rate": RATES,
        "subsample": [0.8, 0.9, 1.0],
        "colsample_bytree": [0.8, 0.9, 1.0],
    }
    return folded(
        XGBRegressor(**SEEDED), space, *load("concrete"), scoring=MSE, n_iter=50
    )


@SEARCHES.add
def svr_4():
    grid = {"C": [1, 10000], "epsilon": [0, 2]}
    return folded(SVR(), grid, *standardised("concrete", 600))


@SEARCHES.add
def svc_kernels():
    grid = {
        "C": [0.1, 1, 10, 100],
        "gamma": [1, 0.1, 0.01, 0.001],
        "kernel": ["rbf", "linear"],
    }
    return folded(SVC(), grid, *standardised("college"))


@SEARCHES.add
def svc_linear2():
    model = SVC(kernel="linear", class_weight="balanced")
    return folded(
        model, {"C": [1.0], "gamma": [1e-10, 1e-9]}, *standardised("cells", 1200)
    )


@SEARCHES.add
def svc_rbf25():
    grid = {
        "C": [0.1, 1, 10, 100, 1000],
        "gamma": [1, 0.1, 0.01, 0.001, 0.0001],
        "kernel": ["rbf"],
    }
    return folded(SVC(class_weight="balanced"), grid, *load("attrition", 800))


@SEARCHES.add
def logistic_112():
    """A tenth of the iterations."""
    grid = {
        "penalty": ["l1", "l2"],
        "C": [0.001, 0.01, 0.1, 1, 10, 100, 1000],
        "solver": ["liblinear", "saga"],
        "max_iter": [10, 100, 250, 500],
    }
    model, scoring = (
        LogisticRegression(random_state=0),
        {"f1": "f1_macro", "accuracy": "accuracy"},
    )
    return folded(model, grid, *standardised("college"), scoring=scoring)


@SEARCHES.add
def logistic_tfidf():
    model = Pipeline(
        [("tfidf", TfidfVectorizer()), ("model", LogisticRegression(max_iter=500))]
    )
    grid = {"tfidf__max_features": [1000, 3000, 5000, 10000], "model__C": [0.1, 1, 10]}
    return folded(model, grid, *artwork_titles(2000), scoring="accuracy")


@SEARCHES.add
def logistic_7():
    grid = {"penalty": ["l2"], "C": np.logspace(-3, 3, 7)}
    return folded(LogisticRegression(), grid, *load("juice"), scoring="roc_auc")


@SEARCHES.add
def knn_random():
    space, data = {"n_neighbors": range(1, 100)}, standardised("cells", 2000)
    return folded(KNeighborsClassifier(), space, *data, scoring="accuracy", n_iter=10)


@SEARCHES.add
def knn_metrics():
    grid = {
        "n_neighbors": [3, 5, 7, 9],
        "weights": ["uniform", "distance"],
        "metric": ["minkowski", "euclidean", "manhattan"],
    }
    return folded(KNeighborsClassifier(), grid, *standardised("juice"))


@SEARCHES.add
def tree_150():
    """As in the original, min_samples_split=1 is invalid."""
    grid = {
        "max_depth": list(range(50, 55)),
        "min_samples_split": list(range(1, 7)),
        "min_samples_leaf": list(range(42, 47)),
    }
    model = DecisionTreeClassifier(random_state=0)
    return folded(model, grid, *load("attrition"), scoring="f1_weighted")


@SEARCHES.add
def boost_4():
    model = GradientBoostingClassifier(
        subsample=0.8, max_features="sqrt", random_state=0
    )
    grid = {"n_estimators": [10, 50, 100, 200]}
    return folded(model, grid, *load("attrition"), scoring="f1_macro")


@SEARCHES.add
def lasso_20():
    data = load_diabetes(return_X_y=True, scaled=False)
    return folded(
        Lasso(), {"alpha": list(np.linspace(0.01, 10, 20))}, *data, scoring=MSE
    )


@SEARCHES.add
def mlp_240():
    """A hundredth of the epochs."""
    grid = {
        "hidden_layer_sizes": [(50, 50, 50), (50,), (100,), (150,), (200,)],
        "activation": ["tanh", "relu"],
        "max_iter": [2, 3, 4, 5],
        "alpha": [1e-4, 2e-4, 0.05],
        "learning_rate": ["constant", "adaptive"],
    }
    return folded(MLPRegressor(random_state=0), grid, *standardised("concrete", 300))


@SEARCHES.add
def bayes_pipe():
    model = Pipeline(
        [
            ("scale", StandardScaler()),
            ("select", SelectKBest()),
            ("model", GaussianNB()),
        ]
    )
    grid = {"scale": [StandardScaler(), None], "select__k": [5, 10, 15, "all"]}
    return folded(model, grid, *load("cancer"), scoring="f1")
