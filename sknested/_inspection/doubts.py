"""The note on the one case in which the data show that an interval may miss."""

import numpy as np

from .._results.result import NestedCVResult
from .predictions import weights_of

_SQUARED_ERRORS = ("neg_mean_squared_error", "neg_root_mean_squared_error", "r2")
# With normal errors, the worst one in 20 rows hold 28% of the squared error.
_ONE_ROW_IN, _OUTLIERS_SHARE = 20, 0.45


def doubt_notes(result: NestedCVResult) -> list[str]:
    """Return a note if an outer metric squares errors of which a few are very large."""
    keys = [k for k, info in result.metrics.items() if info.label in _SQUARED_ERRORS]
    if not keys or (metric := result.stored_metric(keys[0])) is None:
        return []
    try:
        held = result.held_out(metric)
    except ValueError:  # the responses do not pair with the rows
        return []
    errors = (held.y.astype(float) - held.response) ** 2
    errors = errors.reshape(len(errors), -1).sum(axis=1)
    # Each row counts once, however often it was tested. Its weight is left out, since
    # unequal weights are no sign of outliers.
    is_counted = weights_of(held) > 0
    codes = np.unique(held.row[is_counted], return_inverse=True)[1]
    errors = np.sort(np.bincount(codes, errors[is_counted]) / np.bincount(codes))[::-1]
    n_few = len(errors) // _ONE_ROW_IN
    if not errors[:n_few].sum() > _OUTLIERS_SHARE * errors.sum():
        return []
    return [
        f"{errors[:n_few].sum() / errors.sum():.0%} of the squared error comes from "
        f"{n_few} of {len(errors)} rows. With such outliers, intervals of squared "
        "error and r2 are often too optimistic; that of absolute error is safer."
    ]
