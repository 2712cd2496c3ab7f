"""scikit-learn's printer of estimators, without its limits on length."""

import sys

from sklearn import config_context


def full_repr(value: object) -> str:
    """Return a value as scikit-learn prints it by default, but with nothing left out.

    The public ``repr`` stops after 30 arguments, before XGBoost's ``random_state``.
    """
    from sklearn.utils._pprint import _EstimatorPrettyPrinter

    with config_context(print_changed_only=True):
        return _EstimatorPrettyPrinter(width=sys.maxsize).pformat(value)
