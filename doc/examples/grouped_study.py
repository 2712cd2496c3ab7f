"""
A study on grouped, wide data
=============================

Sixty simulated patients give three samples each, of 500 measurements, six of which
differ with the diagnosis. Two model families are tuned, scored on patients that they
never saw, and compared.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.feature_selection import SelectKBest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import sknested
from sknested import FoldSafePipeline, NestedSearchCV

rng = np.random.default_rng(0)
patient = np.repeat(np.arange(60), 3)
y = patient % 2
X = rng.normal(size=(60, 500))[patient] + 0.5 * rng.normal(size=(180, 500))
X[:, :6] += 1.1 * y[:, None]

head = [("scale", StandardScaler()), ("select", SelectKBest())]
linear = FoldSafePipeline([*head, ("model", LinearSVC())])
nearest = FoldSafePipeline([*head, ("model", KNeighborsClassifier())])
linear_grid = {"select__k": [2, 5, 20, 80], "model__C": [0.01, 0.1, 1]}
nearest_grid = {"select__k": [2, 5, 20, 80], "model__n_neighbors": [3, 9, 27]}

# %%
# With the same seeded outer splits for both, their scores can be paired.

# sphinx_gallery_multi_image = "single"
outer = sknested.RepeatedStratifiedGroupKFold(5, 2, random_state=0)
settings = {"scoring": "roc_auc", "cv": 3, "outer_cv": outer}
first = NestedSearchCV(linear, linear_grid, **settings).fit(X, y, groups=patient)
second = NestedSearchCV(nearest, nearest_grid, **settings).fit(X, y, groups=patient)
print(report := first.report())
comparison = sknested.compare({"linear": first, "nearest": second}, rope=0.01)
sknested.ComparisonDisplay.from_comparison(comparison)
sknested.NestedScoreDisplay.from_report(report)
sknested.FeatureStabilityDisplay.from_report(report, top=12)
final_model = first.best_estimator_.to_pipeline()
plt.show()
