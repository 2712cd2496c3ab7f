"""PCA: one complete decomposition serves every ``n_components``."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse

from .._utils.estimators import shallow_copy_with
from .._utils.fixes.estimators import safe_indexing
from .._utils.fixes.models import pca_solver
from .base import (
    CandidateGroup,
    CannotShare,
    FittedCandidate,
    SharedFit,
    estimator_errors,
)

_PER_COMPONENT = (
    "components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
)


def _is_exact(model: Any, n_rows: int, n_features: int) -> bool:
    """Tell whether a model would decompose completely and then truncate."""
    wanted, rank = model.n_components, min(n_rows, n_features)
    if wanted is not None and not (
        isinstance(wanted, Real) and 0 < float(wanted) <= rank
    ):
        return False
    if model.svd_solver != "auto":
        return model.svd_solver in ("full", "covariance_eigh")
    is_tall = n_features <= 1000 and n_rows >= 10 * n_features
    is_small = max(n_rows, n_features) <= 500
    return is_tall or is_small or wanted is None or not 1 <= float(wanted) < 0.8 * rank


def _share(group: CandidateGroup) -> Iterator[FittedCandidate]:
    if sparse.issparse(group.data.X) or not group.estimators[0].copy:
        raise CannotShare("the input is sparse or may be overwritten")
    n_rows, n_features = np.shape(group.data.X)
    if n_rows < n_features and group.estimators[0].svd_solver == "covariance_eigh":
        raise CannotShare("there are more eigenvectors than components")
    members = group.eligible(
        "the solver would be approximate or n_components is out of range",
        lambda model: _is_exact(model, n_rows, n_features),
    )
    complete = shallow_copy_with(group.estimators[members[0]], n_components=None)
    with estimator_errors():
        output = complete.fit_transform(group.data.X)
    for member in members:
        wanted = group.estimators[member].n_components
        if wanted is None:
            kept = complete.n_components_
        elif isinstance(wanted, Integral):
            kept = int(wanted)
        else:
            explained = np.cumsum(complete.explained_variance_ratio_)
            kept = np.searchsorted(explained, wanted, side="right") + 1
        rest = complete.explained_variance_[kept:]
        model = shallow_copy_with(
            complete,
            n_components=wanted,
            n_components_=kept,
            noise_variance_=rest.mean() if len(rest) else 0.0,
            **{n: getattr(complete, n)[:kept].copy("K") for n in _PER_COMPONENT},
        )
        if pca_solver(complete) == "full":
            # This solver reads the training output off the decomposition.
            yield FittedCandidate(
                [member], model, safe_indexing(output, slice(0, int(kept)), axis=1)
            )
        else:
            yield FittedCandidate([member], model)


class PCADecomposition(SharedFit):
    """Serves every number of components."""

    parameters = ("n_components",)

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate]:
        return _share(group)
