import pytest
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import RandomizedSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from sknested import NestedSearchCV, make_fold_safe_pipeline

MODELS = [
    (LogisticRegression(), {"C": [0.1, 1]}),
    (Ridge(), {"alpha": [0.1, 1]}),
    (PCA(n_components=1), {"whiten": [False, True]}),
]
ESTIMATORS = [
    *(NestedSearchCV(model, grid, cv=2, outer_cv=3) for model, grid in MODELS),
    NestedSearchCV(
        RandomizedSearchCV(*MODELS[1], n_iter=2, cv=2, error_score="raise"), outer_cv=3
    ),
    *(make_fold_safe_pipeline(StandardScaler(), model) for model, _ in MODELS),
    make_fold_safe_pipeline(SimpleImputer(), Ridge()),
]

# The checks' data is tiny, and often standardised beforehand.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")


@parametrize_with_checks(ESTIMATORS)
def test_estimator_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_pandas_checks(estimator):
    pytest.importorskip("pandas")
    names = ["check_dataframe_column_names_consistency"]
    if hasattr(estimator, "transform"):
        names += [
            "check_get_feature_names_out_error",
            "check_global_output_transform_pandas",
            "check_set_output_transform",
            "check_set_output_transform_pandas",
            "check_transformer_get_feature_names_out",
            "check_transformer_get_feature_names_out_pandas",
        ]
    for name in names:
        getattr(estimator_checks, name)(type(estimator).__name__, estimator)
