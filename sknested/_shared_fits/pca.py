"""PCA: one complete decomposition serves every ``n_components``."""

from collections.abc import Iterator
from numbers import Integral, Real

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA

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


class PCADecomposition(SharedFit):
    """Serves every number of components."""

    parameters = ("n_components",)
    fit_params = ()

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate]:
        first, X = group.estimators[0], group.data.X
        if sparse.issparse(X) or not first.copy:
            raise CannotShare("the input is sparse or may be overwritten")
        with estimator_errors():
            n_rows, n_features = np.asarray(X).shape
        if n_rows < n_features and first.svd_solver == "covariance_eigh":
            raise CannotShare("there are more eigenvectors than components")
        indices = group.eligible(
            "the solver would be approximate or n_components is out of range",
            lambda pca: _decomposes_completely(pca, n_rows, n_features),
        )
        complete = shallow_copy_with(first, n_components=None)
        with estimator_errors():
            output = complete.fit_transform(X)
        for idx in indices:
            model = _truncated(complete, group.estimators[idx].n_components)
            if pca_solver(complete) == "full":
                # This solver reads the training output off the decomposition.
                columns = slice(0, int(model.n_components_))
                yield FittedCandidate(
                    [idx], model, safe_indexing(output, columns, axis=1)
                )
            else:
                yield FittedCandidate([idx], model)


def _decomposes_completely(pca: PCA, n_rows: int, n_features: int) -> bool:
    """Tell whether a model would compute all components and then drop some."""
    wanted, rank = pca.n_components, min(n_rows, n_features)
    if wanted is not None and not (
        isinstance(wanted, Real) and 0 < float(wanted) <= rank
    ):
        return False
    if pca.svd_solver != "auto":
        return pca.svd_solver in ("full", "covariance_eigh")
    is_tall = n_features <= 1000 and n_rows >= 10 * n_features
    is_small = max(n_rows, n_features) <= 500
    return is_tall or is_small or wanted is None or not 1 <= float(wanted) < 0.8 * rank


def _truncated(complete: PCA, n_components: float | None) -> PCA:
    """Return the model that keeps a number of components or a share of variance."""
    if n_components is None:
        n_kept = complete.n_components_
    elif isinstance(n_components, Integral):
        n_kept = int(n_components)
    else:
        explained = np.cumsum(complete.explained_variance_ratio_)
        n_kept = np.searchsorted(explained, n_components, side="right") + 1
    dropped = complete.explained_variance_[n_kept:]
    return shallow_copy_with(
        complete,
        n_components=n_components,
        n_components_=n_kept,
        noise_variance_=dropped.mean() if len(dropped) else 0.0,
        **{n: getattr(complete, n)[:n_kept].copy("K") for n in _PER_COMPONENT},
    )
