"""
A study on grouped, wide data
=============================

Sixty simulated patients give three samples each, of 500 measurements, six of which
differ with the diagnosis. Two model families are tuned, scored on patients that they
never saw, and compared. It needs the extra ``plot``.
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

steps = [("scale", StandardScaler()), ("select", SelectKBest()), ("model", LinearSVC())]
sizes = {"select__k": [2, 5, 20, 80]}
grid = [
    {"model": [LinearSVC()], "model__C": [0.01, 0.1, 1], **sizes},
    {"model": [KNeighborsClassifier()], "model__n_neighbors": [3, 9, 27], **sizes},
]

# %%
# With both families in one grid, the nested score covers the choice between them.

# sphinx_gallery_multi_image = "single"
outer = sknested.RepeatedStratifiedGroupKFold(5, 2, random_state=0)
settings = {"scoring": "roc_auc", "cv": 3, "outer_cv": outer, "families": "model"}
search = NestedSearchCV(FoldSafePipeline(steps), grid, **settings)
print(report := search.fit(X, y, groups=patient).report())
comparison = sknested.compare(search.family_reports(), rope=0.01)
sknested.ComparisonDisplay.from_comparison(comparison)
sknested.NestedScoreDisplay.from_report(report)
sknested.FeatureStabilityDisplay.from_report(report, top=12)
final_model = search.to_estimator()
plt.show()
