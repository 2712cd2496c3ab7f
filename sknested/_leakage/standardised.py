"""Noticing data that was standardised over all its rows."""

from typing import Any

import numpy as np
from scipy import sparse

from .._exceptions import warn_of_leak
from .._utils.indexing import columns_of, is_frame

_TOLERANCE = 1e-6


def _is_standardised(column: np.ndarray) -> bool:
    known = column[np.isfinite(column)].astype(np.float64)
    if len(known) < 4 or abs(known.mean()) > _TOLERANCE:
        return False
    has_unit_spread = any(abs(known.std(ddof=d) - 1) < _TOLERANCE for d in (0, 1))
    # A balanced column of -1 and 1 looks the same by design.
    return has_unit_spread and len(np.unique(known)) > 3


def warn_if_standardised(X: Any) -> None:
    """Warn if columns have mean 0 and spread 1 more exactly than chance gives."""
    if sparse.issparse(X) or not (is_frame(X) or isinstance(X, np.ndarray)):
        return
    with np.errstate(all="ignore"):
        if is_frame(X):
            suspects = [c for c in columns_of(X) if c.dtype.kind == "f"]
        elif X.dtype.kind == "f" and X.ndim == 2 and len(X):
            X = np.asarray(X)
            means = X.mean(axis=0, dtype=np.float64)
            suspects = [X[:, c] for c in np.flatnonzero(~(np.abs(means) > _TOLERANCE))]
        else:
            return
        is_standardised = any(map(_is_standardised, suspects))
    if is_standardised:
        warn_of_leak(
            "X appears to be standardised over all its rows (columns have mean 0 "
            "and standard deviation 1), so every test fold has shaped its training "
            "data. Pass the raw X and put the scaler in a pipeline inside the search."
        )
