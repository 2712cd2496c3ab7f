"""A ``refit`` rule that prefers simple models."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from .._utils.typing import CVResults, Params

# In scikit-learn, an integer for these is a count, and a float is a fraction.
_COUNT_OR_FRACTION = (
    "max_df",
    "max_features",
    "max_samples",
    "min_df",
    "min_frequency",
    "min_samples",
    "min_samples_leaf",
    "min_samples_split",
    "n_components",
    "n_features_to_select",
)


def one_standard_error(
    simpler: Mapping[str, str], *, metric: str | None = None
) -> Callable[[CVResults], int]:
    """Return a rule that picks the simplest candidate that is about as good.

    A candidate is about as good if its mean inner score is within one standard
    error of the best one's, taken over that candidate's inner splits.

    Parameters
    ----------
    simpler : dict
        For each parameter, whether its ``"low"`` or its ``"high"`` values are
        simpler. Earlier parameters count first, and the score breaks ties. Values
        that lift a limit count as infinitely high: None, ``"all"``, and 0 or -1
        for a parameter whose name starts with ``max_``. For parameters such as
        ``max_features``, whose integers are counts and whose floats are fractions,
        so does 1.0. Other fractions cannot be compared with counts.

    metric : str, default=None
        With several metrics, the one to use; by default the first.

    Returns
    -------
    rule : callable
        For ``refit=`` of `NestedSearchCV` or ``GridSearchCV``. It can be pickled.
        It needs a score on each inner split, also with ``pool=True``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from sknested import NestedSearchCV, one_standard_error
    >>> rule = one_standard_error({"C": "low"})
    >>> search = NestedSearchCV(SVC(), {"C": [100, 10, 3]}, refit=rule)
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'C': 3}
    """
    is_valid = isinstance(simpler, Mapping) and len(simpler) > 0
    if not is_valid or not all(side in ("low", "high") for side in simpler.values()):
        raise ValueError(
            "simpler must map at least one parameter to 'low' or 'high', as in "
            f"{{'C': 'low'}}, but is {simpler!r}."
        )
    return OneStandardError(tuple(simpler.items()), metric)


def _lifts_limit(name: str, value: object) -> bool:
    """Tell whether a value stands for no limit at all."""
    if value is None or (isinstance(value, str) and value == "all"):
        return True
    if not isinstance(value, Real):
        return False
    parameter = name.rpartition("__")[2]
    if parameter in _COUNT_OR_FRACTION and not isinstance(value, Integral):
        return value == 1
    return parameter.startswith("max_") and value in (0, -1)


def _check_one_unit(name: str, candidates: Sequence[Params]) -> None:
    """Raise if a parameter's values mix counts with fractions of an unknown total."""
    if name.rpartition("__")[2] not in _COUNT_OR_FRACTION:
        return
    values = [params.get(name) for params in candidates]
    by_unit = {
        isinstance(value, Integral): value
        for value in values
        if isinstance(value, Real) and not _lifts_limit(name, value)
    }
    if len(by_unit) > 1:
        raise ValueError(
            f"one_standard_error cannot compare {name}={by_unit[True]}, a count, with "
            f"{by_unit[False]}, a fraction. Search only integers or only fractions."
        )


@dataclass(frozen=True)
class OneStandardError:
    """The rule that `one_standard_error` returns."""

    simpler: tuple[tuple[str, str], ...]
    metric: str | None

    def check_candidates(self, candidates: Sequence[Params]) -> None:
        """Raise if these candidates cannot be ordered. It needs no scores."""
        searched = sorted({name for params in candidates for name in params})
        for name, _ in self.simpler:
            if name not in searched:
                raise ValueError(
                    f"one_standard_error orders candidates by {name!r}, but the "
                    f"searched parameters are {searched}."
                )
            _check_one_unit(name, candidates)
        for params in candidates:
            self._complexity(params)

    def _complexity(self, params: Params) -> list[float]:
        """Return a key that sorts simpler candidates first."""
        complexity = []
        for name, side in self.simpler:
            value = params.get(name)
            if _lifts_limit(name, value):
                value = np.inf
            if not isinstance(value, Real):
                raise ValueError(
                    f"one_standard_error cannot tell whether {name}={value!r} is low "
                    "or high. Order by parameters whose values are numbers."
                )
            # A candidate that lacks the parameter sorts last on either side.
            is_reversed = side == "high" and name in params
            complexity.append(-float(value) if is_reversed else float(value))
        return complexity

    def __call__(self, cv_results: CVResults) -> int:
        self.check_candidates(cv_results["params"])
        names = [
            k.removeprefix("mean_test_")
            for k in cv_results
            if k.startswith("mean_test_")
        ]
        name = names[0] if self.metric is None or names == ["score"] else self.metric
        if name not in names:
            raise ValueError(
                f"one_standard_error needs one of the metrics {names}, not {name!r}."
            )
        means = np.asarray(cv_results[f"mean_test_{name}"], dtype=float)
        if not np.isfinite(means).any():
            raise ValueError(
                f"No candidate has a finite inner {name}, so none can win."
            )
        best, pattern = np.nanargmax(means), rf"split\d+_test_{re.escape(name)}"
        scores = [
            cv_results[key][best] for key in cv_results if re.fullmatch(pattern, key)
        ]
        if not np.isfinite(scores).all():
            raise ValueError(
                "one_standard_error takes the standard error from the scores of the "
                f"inner splits, but {name} is undefined on "
                f"{np.sum(~np.isfinite(scores))} of {len(scores)}, and only its pooled "
                "value is known. Use inner folds that are large enough to define it, "
                "or refit=True."
            )
        error = np.std(scores, ddof=1) / np.sqrt(len(scores)) if len(scores) > 1 else 0
        good = np.flatnonzero(means >= means[best] - error).tolist()
        return min(
            good, key=lambda i: (self._complexity(cv_results["params"][i]), -means[i])
        )
