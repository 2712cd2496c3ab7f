"""The public report."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.utils import Bunch

from .._exceptions import warn
from .._results.result import NestedCVResult
from .._statistics.intervals import Interval, UndefinedError
from .._statistics.stability import nogueira_index
from .._utils.typing import CVResults, MatrixLike, Scorer, ScoringLike, VectorLike
from .displays import Display, plot_predictions
from .doubts import unchecked_mean_note
from .evaluation import evaluate, pooled_score
from .from_cv import result_from_cv_results
from .html import as_fragment
from .methods import methods_paragraph
from .page import build_page
from .predictions import held_out_predictions, predictions_frame
from .probabilities import calibration, net_benefit
from .stability import count_wins, parameter_profiles, selection_matrix
from .summary import left_out_groups, summarise
from .text import as_text
from .uncertainty import check_confidence, interval_of, nested_score, optimism_of

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes


class NestedReport:
    """What a paper needs from a nested search, computed from its held-out predictions.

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
    >>> report.evaluate(["accuracy", "f1_macro"])["estimate"].round(2)
    array([0.97, 0.97])
    """

    def __init__(self, record: NestedCVResult) -> None:
        self._record = record

    @classmethod
    def from_cv_results(
        cls,
        cv_results: CVResults,
        X: MatrixLike,
        y: VectorLike | None,
        *,
        scoring: ScoringLike = None,
    ) -> NestedReport:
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

        scoring : str, callable, list, tuple or dict, default=None
            The ``scoring`` of ``cross_validate``, which tells what each column of
            scores holds. By default that is found by reproducing the scores.

        Returns
        -------
        report : NestedReport
            The report. There was no search on all rows, so it has no
            ``best_score_`` to show.
        """
        return cls(result_from_cv_results(cv_results, X, y, scoring))

    def interval(
        self,
        metric: str | Scorer | None = None,
        confidence: float = 0.95,
        method: str = "auto",
    ) -> Interval:
        """Return the nested score with limits for the final model's true score.

        Parameters
        ----------
        metric : str or scorer, default=None
            An outer metric, or any other that the stored predictions can serve. By
            default that of ``nested_score_``.

        confidence : float, default=0.95
            The fraction of studies in which the limits should hold.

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
        key = self._record.key_of(metric)
        if key is not None and (note := unchecked_mean_note(self._record, key)):
            warn(note, UndefinedMetricWarning)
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

    def evaluate(
        self,
        scoring: ScoringLike = None,
        *,
        by: VectorLike | str | None = None,
        unit: str = "row",
        threshold: float | None = None,
        confidence: float = 0.95,
        **params: Any,
    ) -> dict[str, np.ndarray]:
        """Score the pooled held-out predictions, with intervals and by subgroup.

        Each repeat is scored, and the repeats are averaged. Pooling mixes the outputs
        of different models, so an estimate can differ from ``nested_score_``. The
        positive class is the last of ``classes_``.

        Parameters
        ----------
        scoring : str, scorer, list, tuple or dict, default=None
            Names of scikit-learn's metrics, results of ``make_scorer``, or
            ``"sensitivity"``, ``"specificity"``, ``"ppv"`` and ``"npv"``. By default
            the search's metrics.

        by : array-like of shape (n_samples,) or "groups", default=None
            The subgroup of each row of `X`, or the groups that ``fit`` got. Missing
            values form a last subgroup, None.

        unit : {"row", "group"}, default="row"
            With ``"group"``, the mean of each group's predictions is scored.

        threshold : float, default=None
            A row is positive if its probability, or failing that its decision value,
            is at or above this. By default the model's own labels are scored.

        confidence : float, default=0.95
            The level of the intervals.

        **params : dict
            Further arguments of the metrics, with one value for each row of `X`.
            ``sample_weight=None`` scores without the weights of ``fit``.

        Returns
        -------
        columns : dict of ndarray
            ``metric``, ``subgroup`` (with `by`), ``n`` (the distinct rows or groups),
            ``estimate``, ``low`` and ``high``. What a subgroup cannot define is NaN,
            with a warning.
        """
        return evaluate(
            self._record,
            scoring,
            by=by,
            unit=unit,
            threshold=threshold,
            confidence=confidence,
            params=params,
        )

    def calibration(self, n_bins: int = 10) -> Bunch:
        """Compare the held-out probabilities of two classes with what happened.

        Rows are weighted if the outer scores were. The slope and the intercept are
        means over repeats, and the bins hold the predictions of all repeats.

        Parameters
        ----------
        n_bins : int, default=10
            Number of bins with equal numbers of rows. Equal probabilities share a
            bin, so there may be fewer.

        Returns
        -------
        calibration : Bunch
            ``slope`` (ideally 1; lower if the probabilities are too extreme),
            ``intercept`` (ideally 0; negative if they are too high), and for each bin
            ``prob_pred``, ``prob_true`` and ``count`` (its rows per repeat).
        """
        return calibration(self._record, n_bins)

    def net_benefit(self, thresholds: ArrayLike | None = None) -> dict[str, np.ndarray]:
        """Return the net benefit of treating the rows at or above some probabilities.

        At the threshold t it is TP/n - FP/n * t / (1 - t), averaged over repeats.
        Treating nobody has a net benefit of 0.

        Parameters
        ----------
        thresholds : array-like of shape (n_thresholds,), default=None
            Probabilities of the last of two classes; by default 0.01 to 0.99.

        Returns
        -------
        columns : dict of ndarray
            ``threshold``, ``model`` and ``treat_all``.
        """
        return net_benefit(self._record, thresholds)

    def plot(self, kind: str, *, ax: Axes | None = None) -> Display:
        """Plot the held-out predictions.

        A curve is that of all repeats together. The score in its legend, and the
        counts of a confusion matrix, are means over repeats.

        Parameters
        ----------
        kind : str
            For two classes ``"roc"``, ``"precision_recall"``, ``"calibration"`` or
            ``"decision_curve"``, for any number of them ``"confusion"``, and for a
            regressor ``"prediction_error"``.

        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        Returns
        -------
        display : Display
            scikit-learn's Display of that kind, or a `DecisionCurveDisplay`.
        """
        return plot_predictions(self._record, kind, ax)

    def methods(self) -> str:
        """Describe the data, model, search, splits and score for a paper.

        Returns
        -------
        paragraph : str
            It states only what the run recorded, which is less for a report from
            ``cross_validate`` or from a pickle of an earlier release.
        """
        return methods_paragraph(self._record)

    def predictions(
        self, method: str = "predict", *, as_frame: bool = False
    ) -> Bunch | pandas.DataFrame:
        """Return what each fold's winner predicted for its held-out rows.

        Parameters
        ----------
        method : str, default="predict"
            Or ``"predict_proba"``, ``"predict_log_proba"`` or
            ``"decision_function"``.

        as_frame : bool, default=False
            Whether to return a pandas data frame, with a column ``y_pred_<class>``
            for each class.

        Returns
        -------
        predictions : Bunch or DataFrame
            ``row`` (the position in `X`), ``fold``, ``group`` (if ``fit`` got groups),
            ``y_true`` and ``y_pred``, with one entry per held-out row per fold. For
            probabilities and decisions, ``classes`` names the columns of ``y_pred``; a
            class that a fold never saw has probability 0 and decision NaN there.
        """
        if as_frame:
            return predictions_frame(self._record, method)
        return held_out_predictions(self._record, method)

    def pooled_score(self, scoring: str | Scorer) -> float:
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

        It holds the summary, all folds and notes, the methods paragraph, the plots
        that suit the task, and the most stable features.

        Parameters
        ----------
        path : str or path
            The file to write.
        """
        page = build_page(self, self._record)
        Path(path).write_text(page, encoding="utf-8", errors="replace")

    def _plot_data(self) -> Bunch:
        """Return what the displays draw, beyond the public methods."""
        result = self._record
        return Bunch(
            label=result.label(result.metric),
            pooled=result.metric in result.pooled,
            fold_names=left_out_groups(result),
            outer_scores=result.scores[result.metric],
            inner_scores=result.inner_scores if result.picks_winners else None,
            winners=[fold.params for fold in result.folds],
            profiles=parameter_profiles(result),
        )

    def __repr__(self) -> str:
        return as_text(summarise(self._record))

    def _repr_html_(self) -> str:
        return as_fragment(summarise(self._record))
