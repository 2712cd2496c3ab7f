"""
Quickstart
==========

Tune a support vector machine on the Wisconsin breast cancer data. The report gives
each outer fold's winner, and the nested score beside the optimistic one.
"""

from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sknested import NestedSearchCV, make_fold_safe_pipeline

X, y = load_breast_cancer(return_X_y=True)
model = make_fold_safe_pipeline(StandardScaler(), SVC())
grid = {"svc__C": [0.1, 1, 10, 100], "svc__gamma": [0.001, 0.01, 0.1]}

search = NestedSearchCV(model, grid, cv=5).fit(X, y)  # was: GridSearchCV(...)
print(search.report())
