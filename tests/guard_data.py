"""Small data, in several containers, for the tests of the guards."""

import numpy as np
import pytest
from helpers import classification, counting
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

from sknested import LeakageError, LeakageWarning
from sknested._utils.estimators import last_step

pd = pytest.importorskip("pandas")

X, y = classification(400)
FRAME = pd.DataFrame(X).add_prefix("c")
GAPPY = FRAME.assign(kind=["u", "u", "v", "w"] * 100)
GAPPY.loc[317, "c4"] = GAPPY.loc[211, "kind"] = np.nan
TEXTS = [f"word{row % 7} term{row % 3} " + "pad " * (row % 5) for row in range(400)]
MODEL, ANY_MODEL = LogisticRegression(), DummyClassifier()


def check_policy(search, match, X, y, **params):
    """Check that a search refuses a leak before any fit, or warns once, or goes on."""
    with (
        counting(type(last_step(search.estimator))) as counts,
        pytest.raises(LeakageError, match=match),
    ):
        clone(search).fit(X, y, **params)
    assert not counts
    with pytest.warns(LeakageWarning, match=match) as caught:
        warned = clone(search).set_params(on_leak="warn").fit(X, y, **params)
    messages = [str(w.message) for w in caught if w.category is LeakageWarning]
    assert len(messages) == 1 and list(warned._record.leaks) == messages
    silent = clone(search).set_params(on_leak="ignore").fit(X, y, **params)
    assert not silent._record.leaks
