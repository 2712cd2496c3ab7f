"""
A survival model
================

How long do patients live after a heart attack? A Cox model is tuned on the concordance
index, which judges how it ranks the patients. The Brier score at one year judges its
probabilities.

The data are 500 patients of the Worcester Heart Attack Study (Hosmer, Lemeshow and May,
Applied Survival Analysis, 2008), as they come with scikit-survival.

It needs ``pip install scikit-survival``.
"""

import pandas as pd
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler
from sksurv.datasets import load_whas500
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import brier_score

from sknested import NestedSearchCV, make_fold_safe_pipeline

patients, y = load_whas500()  # y holds the event and its time in days
X = patients[["age", "gender", "hr", "sysbp", "diasbp", "bmi", "chf", "sho"]]
X = X.astype(float)


def brier_at_one_year(model, X, y):
    """Return the Brier score, weighted for the censoring among these patients."""
    survival = [curve(365) for curve in model.predict_survival_function(X)]
    return brier_score(y, y, survival, 365)[1][0]


# None stands for the model's own score, the concordance index. Only the metric of refit
# picks winners, so the Brier score need not be negated.
search = NestedSearchCV(
    make_fold_safe_pipeline(StandardScaler(), CoxPHSurvivalAnalysis()),
    {"coxphsurvivalanalysis__alpha": [1, 30, 300]},
    scoring={"concordance": None, "1-year Brier score": brier_at_one_year},
    refit="concordance",
    cv=KFold(5, shuffle=True, random_state=0),
)
print(report := search.fit(X, y).report())

# %%
# The concordance index needs only the stored risk scores, so subgroups cost no fit.

sex = X["gender"].map({0: "men", 1: "women"})
print(pd.DataFrame(report.evaluate("concordance", by=sex)).round(3))
print(report.methods())
