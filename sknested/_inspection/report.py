"""The public report."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from .._exceptions import warn
from .._plot.page import figures_for
from .._results.result import NestedCVResult
from .._statistics.intervals import Interval, UndefinedError
from .._statistics.stability import nogueira_index
from .evaluation import pooled_score
from .from_cv import record_from_cv_results
from .html import as_fragment, as_page
from .predictions import held_out_predictions
from .stability import count_wins, parameter_profiles, selection_matrix
from .summary import summarise
from .text import as_text
from .uncertainty import check_confidence, interval_of, nested_score, optimism_of


class NestedReport:
    """The interval, predictions and stability of a nested search.

    Get one from `NestedSearchCV.report` or `from_cv_results`. Printing it gives
    a summary of one screen. It fits nothing, and holds no model and no `X`.

    Parameters
    ----------
    record : object
        What the search kept of its outer folds. Not meant to be built by hand.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from sknested import NestedSearchCV
    >>> X, y = load_iris(return_X_y=True)
    >>> report = NestedSearchCV(SVC(), {"C": [0.1, 1]}).fit(X, y).report()
    >>> [round(value, 2) for value in report.interval()]
    [0.97, 0.89, 0.99]
    >>> report.predictions().y_pred.shape
    (150,)
    """

    def __init__(self, record: NestedCVResult) -> None:
        self._record = record

    @classmethod
    def from_cv_results(
        cls, cv_results: dict[str, Any], X: Any, y: Any
    ) -> "NestedReport":
        """Build a report from a search that went through ``cross_validate``.

        Parameters
        ----------
        cv_results : dict
            The result of ``cross_validate(search, X, y, return_estimator=True,
            return_indices=True)``.

        X : array-like of shape (n_samples, n_features)
            The same data.

        y : array-like of shape (n_samples,)
            The same targets.

        Returns
        -------
        report : NestedReport
            The report. There was no search on all rows, so it has no
            ``best_score_`` to show.
        """
        return cls(record_from_cv_results(cv_results, X, y))

    def interval(
        self, metric: str | None = None, confidence: float = 0.95, method: str = "auto"
    ) -> Interval:
        """Return the nested score with limits for the final model's true score.

        Parameters
        ----------
        metric : str, default=None
            One of the outer metrics; by default that of ``nested_score_``.

        confidence : float, default=0.95
            The share of studies in which the limits should hold.

        method : {"auto", "corrected_t"}, default="auto"
            ``"corrected_t"`` is the interval of Nadeau and Bengio. ``"auto"``
            shapes it to the metric's range, and rests on simulation alone.

        Returns
        -------
        interval : named tuple (estimate, low, high)
            The limits are NaN, with a warning that says why, if none exist.
        """
        check_confidence(confidence)
        if method not in ("auto", "corrected_t"):
            raise ValueError(
                f"method must be 'auto' or 'corrected_t', but is {method!r}."
            )
        try:
            return interval_of(self._record, metric, confidence, method)
        except UndefinedError as reason:
            warn(f"There is no interval: {reason}.")
            return Interval(nested_score(self._record, metric), np.nan, np.nan)

    @property
    def optimism(self) -> float:
        """The winners' mean inner score minus the nested score.

        It is NaN, with a warning, if the two are not in the same metric.
        """
        try:
            return optimism_of(self._record)
        except UndefinedError as reason:
            warn(f"The optimism is not defined: {reason}.")
            return np.nan

    def predictions(self, method: str = "predict") -> Bunch:
        """Return what each fold's winner predicted for its held-out rows.

        Parameters
        ----------
        method : str, default="predict"
            Or ``"predict_proba"``, ``"predict_log_proba"`` or
            ``"decision_function"``.

        Returns
        -------
        predictions : Bunch
            ``row`` (the position in `X`), ``fold``, ``y_true`` and ``y_pred``,
            with one entry per held-out row per fold. For probabilities and
            decisions, ``classes`` names the columns of ``y_pred``; a class that a
            fold never saw has probability 0 and decision NaN there.
        """
        return held_out_predictions(self._record, method)

    def pooled_score(self, scoring: Any) -> float:
        """Score the pooled predictions of each repeat, and average the repeats.

        This serves metrics that one fold cannot define, such as AUC under
        leave-one-out. It mixes the outputs of different models, which tends to
        lower ranking metrics.

        Parameters
        ----------
        scoring : str or scorer
            A metric's name, or the result of ``make_scorer``.

        Returns
        -------
        score : float
            The score, weighted if the outer scores were.
        """
        return pooled_score(self._record, scoring)

    def param_stability(self) -> dict[str, np.ndarray]:
        """Count how often each value of each parameter won.

        Returns
        -------
        columns : dict of ndarray
            ``parameter``, ``value``, ``wins`` and ``share`` (of all outer folds).
        """
        return count_wins(self._record)

    def feature_stability(self) -> Bunch:
        """Tell how often each input feature was used by a fold's winner.

        A feature is used if it gets through all selectors and, in a sparse linear
        model, has a non-zero coefficient.

        Returns
        -------
        stability : Bunch
            ``feature`` (the input's names, in its order; for raw text, the
            terms), ``frequency`` (the share of folds) and ``stability``
            (Nogueira's index; NaN, with a warning, if nothing is selected).
        """
        try:
            names, selected = selection_matrix(self._record)
        except UndefinedError as reason:
            raise ValueError(f"Feature stability is not defined: {reason}.") from None
        try:
            stability = nogueira_index(selected)
        except UndefinedError as reason:
            warn(f"The stability index is not defined: {reason}.")
            stability = np.nan
        return Bunch(
            feature=names, frequency=selected.mean(axis=0), stability=stability
        )

    def to_html(self, path: str | os.PathLike) -> None:
        """Write one self-contained page, with figures if matplotlib is installed.

        Parameters
        ----------
        path : str or path
            The file to write.
        """
        page = as_page(summarise(self._record), figures_for(self))
        Path(path).write_text(page, encoding="utf-8", errors="replace")

    def _plot_data(self) -> Bunch:
        """Return what the displays draw, beyond the public methods."""
        record = self._record
        return Bunch(
            label=record.label(record.metric),
            outer_scores=record.scores[record.metric],
            inner_scores=record.inner_scores if record.picks_winners else None,
            winners=[fold.params for fold in record.folds],
            profiles=parameter_profiles(record),
        )

    def __repr__(self) -> str:
        return as_text(summarise(self._record))

    def _repr_html_(self) -> str:
        return as_fragment(summarise(self._record), [])
