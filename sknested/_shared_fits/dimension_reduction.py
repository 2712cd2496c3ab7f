"""Selectors and PCA: one fit serves every number of columns that are kept."""

from collections.abc import Iterator
from numbers import Integral, Real

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA

from .._utils.estimators import shallow_copy_with
from .._utils.indexing import take_columns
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


class UnivariateScores(SharedFit):
    """Serves every value of a selector's `cut_off` with one call of ``score_func``."""

    def __init__(self, cut_off: str) -> None:
        self.parameters = (cut_off,)

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate]:
        (cut_off,) = self.parameters
        scored = group.fit(0)
        for idx, estimator in enumerate(group.estimators):
            value = getattr(estimator, cut_off)
            is_count = cut_off == "k" and value != "all"
            if idx and is_count and value > scored.n_features_in_:
                # It needs a fit of its own, which warns about this.
                group.reasons.append("k exceeds the number of features")
            else:
                # Each selector applies its own rule to the scores, so ties and NaN
                # are treated as in its own fit.
                model = shallow_copy_with(scored, **{cut_off: value})
                yield FittedCandidate([idx], model)


class PCADecomposition(SharedFit):
    """Serves every ``n_components`` with one full singular value decomposition."""

    parameters = ("n_components",)
    fit_params = ()

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate]:
        first, X = group.estimators[0], group.data.X
        if sparse.issparse(X) or not first.copy:
            raise CannotShare("the input is sparse or may be overwritten")
        n_rows, n_features = group.validated(uses_y=False)[0].shape
        indices = group.eligible(
            'the solver is not "full", or n_components is out of range',
            lambda pca: _uses_full_solver(pca, n_rows, n_features),
        )
        complete = shallow_copy_with(first, n_components=None)
        with estimator_errors():
            output = complete.fit_transform(X)
        for idx in indices:
            model = _truncated(complete, group.estimators[idx].n_components)
            # This solver reads the training output off the decomposition.
            own = take_columns(output, slice(0, int(model.n_components_)))
            yield FittedCandidate([idx], model, own)


def _uses_full_solver(pca: PCA, n_rows: int, n_features: int) -> bool:
    """Tell whether a model would compute a full decomposition, and then drop a part."""
    wanted, rank = pca.n_components, min(n_rows, n_features)
    if wanted is not None and not (
        isinstance(wanted, Real) and 0 < float(wanted) <= rank
    ):
        return False
    if pca.svd_solver != "auto":
        return pca.svd_solver == "full"
    if n_features <= 1000 and n_rows >= 10 * n_features:
        return False  # It decomposes the covariance, which takes no time.
    is_small = max(n_rows, n_features) <= 500
    return is_small or wanted is None or not 1 <= float(wanted) < 0.8 * rank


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
