"""A ``refit`` rule that prefers simple models."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np


def one_standard_error(
    simpler: Mapping[str, str], *, metric: str | None = None
) -> Callable[[dict[str, Any]], int]:
    """Return a rule that picks the simplest candidate that is about as good.

    A candidate is about as good if its mean inner score is within one standard
    error of the best one's, taken over that candidate's inner splits.

    Parameters
    ----------
    simpler : dict
        For each parameter, whether its ``"low"`` or its ``"high"`` values are
        simpler. Earlier parameters count first, and the score breaks ties. Values
        that lift a limit count as infinitely high: None, ``"all"``, and 0 or -1
        for a parameter whose name starts with ``max_``.

    metric : str, default=None
        With several metrics, the one to use; by default the first.

    Returns
    -------
    rule : callable
        For ``refit=`` of `NestedSearchCV` or ``GridSearchCV``. It can be pickled.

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


def _lifts_limit(name: str, value: Any) -> bool:
    if value is None or (isinstance(value, str) and value == "all"):
        return True
    return name.rpartition("__")[2].startswith("max_") and value in (0, -1)


@dataclass(frozen=True)
class OneStandardError:
    """The rule that `one_standard_error` returns."""

    simpler: tuple[tuple[str, str], ...]
    metric: str | None

    def check_candidates(self, candidates: Sequence[Mapping[str, Any]]) -> None:
        """Raise if these candidates cannot be ordered; needs no scores."""
        searched = sorted({name for params in candidates for name in params})
        for name, _ in self.simpler:
            if name not in searched:
                raise ValueError(
                    f"one_standard_error orders candidates by {name!r}, but the "
                    f"searched parameters are {searched}."
                )
        for params in candidates:
            self._complexity(params)

    def _complexity(self, params: Mapping[str, Any]) -> list[float]:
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
            # A candidate that lacks the parameter cannot claim to be simple by it.
            is_reversed = side == "high" and name in params
            complexity.append(-float(value) if is_reversed else float(value))
        return complexity

    def __call__(self, cv_results: dict[str, Any]) -> int:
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
        error = np.std(scores, ddof=1) / np.sqrt(len(scores)) if len(scores) > 1 else 0
        good = np.flatnonzero(means >= means[best] - error).tolist()
        return min(
            good, key=lambda i: (self._complexity(cv_results["params"][i]), -means[i])
        )
