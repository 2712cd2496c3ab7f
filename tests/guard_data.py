"""Small data, in several containers, for the tests of the guards."""

import numpy as np
import pytest
from helpers import classification
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

pd = pytest.importorskip("pandas")

X, y = classification(400)
FRAME = pd.DataFrame(X).add_prefix("c")
GAPPY = FRAME.assign(kind=["u", "u", "v", "w"] * 100)
GAPPY.loc[317, "c4"] = GAPPY.loc[211, "kind"] = np.nan
TEXTS = [f"word{row % 7} term{row % 3} " + "pad " * (row % 5) for row in range(400)]
MODEL, ANY_MODEL = LogisticRegression(), DummyClassifier()
