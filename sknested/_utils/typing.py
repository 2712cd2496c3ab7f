"""Types of the arguments that scikit-learn accepts in several forms."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator


class RowContainer(Protocol):
    """An array, sparse matrix, data frame or list: anything that has rows to index."""

    def __getitem__(self, key: Any, /) -> Any: ...


MatrixLike: TypeAlias = RowContainer
# `y`, weights or groups.
VectorLike: TypeAlias = RowContainer
IndexPairs: TypeAlias = list[tuple[np.ndarray, np.ndarray]]
CVLike: TypeAlias = (
    int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]] | None
)
Scorer: TypeAlias = Callable[..., float | Mapping[str, float]]
ScoringLike: TypeAlias = (
    str | Scorer | Sequence[str] | set[str] | Mapping[str, str | Scorer] | None
)
RefitRule: TypeAlias = bool | str | Callable[["CVResults"], int]
ErrorScore: TypeAlias = float | Literal["raise"]
RandomStateLike: TypeAlias = int | np.random.RandomState | None
# Hyperparameters or metadata by name. The values are the user's, of any type.
Params: TypeAlias = dict[str, Any]
# ``cv_results_``: arrays by name, and the list of ``params``.
CVResults: TypeAlias = dict[str, Any]
