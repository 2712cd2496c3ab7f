"""The public report."""

from __future__ import annotations

import os
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from .._exceptions import warn
from .._plot.axes import new_axes
from .._results.result import NestedCVResult
from .._scoring.scorers import built_in_names, built_in_scorer
from .._statistics.intervals import Interval, UndefinedError, or_nan
from .._utils.data import Dataset
from .._utils.typing import (
    CVResults,
    MatrixLike,
    Params,
    Scorer,
    ScoringLike,
    VectorLike,
)
from .displays import Display, figure_size, prepare_plot
from .evaluation import evaluate
from .external import external_result
from .from_cv import result_from_cv_results
from .labels import with_positive_class
from .methods import methods_paragraph
from .metrics import find_measure
from .page import as_fragment, build_page
from .predictions import held_out_predictions, predictions_frame
from .probabilities import calibration, net_benefit
from .stability import count_wins, nogueira_index, selection_matrix
from .summary import as_text, fold_scores, inner_scores, summarise
from .uncertainty import check_confidence, nested_score, optimism_of, pooled_score

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes


class NestedReport:
    """What a paper needs from a nested search, computed from its held-out predictions.

    Get one from `NestedSearchCV.report`, `from_estimator` or `from_cv_results`.
    Printing it gives a summary of one screen. It fits nothing, and holds no model and
    no `X`.

    Parameters
    ----------
    record : object
        What the search kept of its outer folds. Not meant to be built by hand.

    pos_label : int, float, bool or str, default=None
        The positive class. Of more than two classes, it is taken against the rest in
        all but the search's own nested scores. It is needed for what depends on it,
        unless the labels are booleans, 0 and 1, -1 and 1, yes and no, true and false,
        or positive and negative, or a scorer or threshold classifier names it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from sknested import NestedSearchCV
    >>> X, y = load_iris(return_X_y=True)
    >>> report = NestedSearchCV(SVC(), {"C": [0.1, 1]}).fit(X, y).report()
    >>> [round(value, 2) for value in report.interval()]
    [0.97, 0.91, 0.99]
    >>> report.predictions().y_pred.shape
    (150,)
    >>> report.evaluate(["accuracy", "f1_macro"])["estimate"].round(2)
    array([0.97, 0.97])
    """

    def __init__(
        self, record: NestedCVResult, pos_label: Hashable | None = None
    ) -> None:
        self._record = with_positive_class(record, pos_label)

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: MatrixLike,
        y: VectorLike,
        *,
        groups: VectorLike | None = None,
        sample_weight: VectorLike | None = None,
        pos_label: Hashable | None = None,
    ) -> NestedReport:
        """Build the report of a search's final model on new rows.

        ``search.report(X, y)`` calls this. Call it yourself if the search ends a
        pipeline. The model is fixed, so the intervals have no allowance for refitting.

        Parameters
        ----------
        estimator : estimator
            A fitted `NestedSearchCV`, or a fitted pipeline that ends in one.

        X : array-like of shape (n_samples, n_features)
            Rows that ``fit`` did not get, as ``estimator.predict`` takes them. Rows of
            ``fit`` are a leak, which the search's ``on_leak`` deals with.

        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their targets.

        groups : array-like of shape (n_samples,), default=None
            The group of each row, such as its patient.

        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row in the scores.

        pos_label : int, float, bool or str, default=None
            The positive class.

        Returns
        -------
        report : NestedReport
            The report. What needs outer folds raises an error.

        Examples
        --------
        >>> from sklearn.datasets import load_breast_cancer
        >>> from sklearn.naive_bayes import GaussianNB
        >>> from sknested import NestedReport, NestedSearchCV
        >>> X, y = load_breast_cancer(return_X_y=True)
        >>> search = NestedSearchCV(GaussianNB()).fit(X[:400], y[:400])
        >>> report = NestedReport.from_estimator(search, X[400:], y[400:])
        >>> [round(value, 2) for value in report.interval()]
        [0.96, 0.92, 0.98]
        """
        given = {"groups": groups, "sample_weight": sample_weight}
        data = Dataset.checked(X, y, {k: v for k, v in given.items() if v is not None})
        return cls(external_result(estimator, data), pos_label)

    @classmethod
    def from_cv_results(
        cls,
        cv_results: CVResults,
        X: MatrixLike,
        y: VectorLike | None,
        *,
        scoring: ScoringLike = None,
        pos_label: Hashable | None = None,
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

        pos_label : int, float, bool or str, default=None
            The positive class.

        Returns
        -------
        report : NestedReport
            The report. There was no search on all rows, so it has no
            ``best_score_`` to show.
        """
        return cls(result_from_cv_results(cv_results, X, y, scoring), pos_label)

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
            An outer metric, or any other that `evaluate` takes. By default that of
            ``nested_score_``.

        confidence : float, default=0.95
            The fraction of studies in which the limits should hold.

        method : {"auto", "corrected_t"}, default="auto"
            ``"auto"`` gives the limits of `evaluate`, which rest on simulation alone.
            ``"corrected_t"`` is the interval of Nadeau and Bengio.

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
        if method == "corrected_t":
            self._folds_for("method='corrected_t'")
        score = nested_score(find_measure(self._record, metric), confidence, method)
        if score.reason:
            warn(f"There is no interval: {score.reason}.")
        return Interval(score.estimate, score.low, score.high)

    @property
    def optimism(self) -> float:
        """The winners' mean inner score minus the nested score.

        It is NaN, with a warning, if the two are not in the same metric, or if that
        metric is a total.
        """
        return or_nan("The optimism", lambda: optimism_of(self._folds_for("optimism")))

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
        of different models, so an estimate can differ from ``nested_score_``. A metric
        that ranks, such as the AUC, reads each score's percentile in its fold.

        Parameters
        ----------
        scoring : str, scorer, list, tuple or dict, default=None
            Names of scikit-learn's metrics, results of ``make_scorer``, or
            ``"sensitivity"``, ``"specificity"``, ``"ppv"`` and ``"npv"``. A loss that
            is named without ``neg_`` is positive. By default the search's metrics.

        by : array-like of shape (n_samples,) or str, default=None
            The subgroup of each row of `X`; missing values form a last subgroup, None.
            ``"groups"`` takes the groups that ``fit`` got, ``"class"`` each class
            against the rest, and ``"family"`` each of the search's ``families``.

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
            ``estimate``, ``low``, ``high``, and ``pos_label`` if a score depends on the
            positive class. What a subgroup cannot define is NaN, with a warning.
        """
        return evaluate(self._record, scoring, by, unit, threshold, confidence, params)

    def calibration(self, n_bins: int = 10, *, unit: str = "row") -> Bunch:
        """Compare the held-out probabilities of the positive class with what happened.

        Rows are weighted if the outer scores were. The slope and the intercept are
        means over repeats, and the bins hold the predictions of all repeats.

        Parameters
        ----------
        n_bins : int, default=10
            Number of bins with equal numbers of rows. Equal probabilities share a
            bin, so there may be fewer.

        unit : {"row", "group"}, default="row"
            With ``"group"``, each group has the mean of its probabilities.

        Returns
        -------
        calibration : Bunch
            ``slope`` (ideally 1; lower if the probabilities are too extreme),
            ``intercept`` (ideally 0; negative if they are too high), ``pos_label``,
            and for each bin ``prob_pred``, ``prob_true`` with its 95% limits ``low``
            and ``high``, and ``count`` (its rows per repeat).
        """
        return calibration(self._record, n_bins, unit)

    def net_benefit(
        self, thresholds: ArrayLike | None = None, *, unit: str = "row"
    ) -> dict[str, np.ndarray]:
        """Return the net benefit of treating the rows at or above some probabilities.

        At the threshold t it is TP/n - FP/n * t / (1 - t), averaged over repeats.
        Treating nobody has a net benefit of 0.

        Parameters
        ----------
        thresholds : array-like of shape (n_thresholds,), default=None
            Probabilities of the positive class; by default 0.01 to 0.99.

        unit : {"row", "group"}, default="row"
            With ``"group"``, each group has the mean of its probabilities.

        Returns
        -------
        columns : dict of ndarray
            ``threshold``, ``model``, ``treat_all`` and ``pos_label``.
        """
        return net_benefit(self._record, thresholds, unit)

    def plot(
        self,
        kind: str,
        *,
        ax: Axes | None = None,
        name: str | None = None,
        unit: str = "row",
        threshold: float | None = None,
    ) -> Display | list[Display]:
        """Plot the held-out predictions.

        A curve is that of all repeats together. Its legend has the score and interval
        of `evaluate`. The counts of a confusion matrix are means over repeats.

        Parameters
        ----------
        kind : str
            For a classifier ``"roc"``, ``"precision_recall"``, ``"calibration"``,
            ``"decision_curve"`` or ``"confusion"``, and for a regressor
            ``"prediction_error"``.

        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        name : str, default=None
            The curve's name in the legend, or the title of a plot without curves.

        unit : {"row", "group"}, default="row"
            As in `evaluate`.

        threshold : float, default=None
            As in `evaluate`. It marks a point on ``"roc"`` and ``"precision_recall"``,
            and decides the labels of ``"confusion"``. Other kinds refuse it.

        Returns
        -------
        display : Display or list of Display
            scikit-learn's Display of that kind, or a `DecisionCurveDisplay`. Without a
            positive class, the first three kinds give a list, with one for each class.
        """
        draw = prepare_plot(self._record, kind, name, unit, threshold)
        return draw(ax or new_axes(figure_size(self._record)))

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
        leave-one-out. It compares the raw outputs of different models, which tends to
        lower ranking metrics; `evaluate` does not.

        Parameters
        ----------
        scoring : str or scorer
            A metric's name, or the result of ``make_scorer``.

        Returns
        -------
        score : float
            The score, weighted if the outer scores were.
        """
        if isinstance(scoring, str) and scoring in built_in_names():
            stored = find_measure(self._record, scoring)
            if stored.metric is None or stored.info.label != scoring:
                # The name is also the search's key for another metric.
                scoring = built_in_scorer(scoring)
        return pooled_score(find_measure(self._record, scoring))

    def param_stability(self) -> dict[str, np.ndarray]:
        """Count how often each value of each parameter won.

        Returns
        -------
        columns : dict of ndarray
            ``parameter``, ``value``, ``wins`` and ``share`` (of all outer folds).
        """
        return count_wins(self._folds_for("param_stability"))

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
            names, selected = selection_matrix(self._folds_for("feature_stability"))
        except UndefinedError as reason:
            raise ValueError(f"Feature stability is not defined: {reason}.") from None
        stability = or_nan("The stability index", lambda: nogueira_index(selected))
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
        page = build_page(self._record)
        Path(path).write_text(page, encoding="utf-8", errors="replace")

    def _folds_for(self, subject: str) -> NestedCVResult:
        """Return the result, unless it has no outer folds for `subject` to read."""
        if self._record.is_external:
            raise ValueError(
                f"{subject} needs outer folds, but this report scores one model on new "
                "rows. For the folds, call search.report() without data."
            )
        return self._record

    def _fold_scores(self) -> Params:
        return fold_scores(self._folds_for("NestedScoreDisplay"))

    def _inner_scores(self) -> Params:
        return inner_scores(self._folds_for("SelectionDisplay"))

    def __getstate__(self) -> Params:
        # Unlike a search, a report is kept to be read, so it keeps the names of groups.
        return {"_record": replace(self._record, pickles_names=True)}

    def __repr__(self) -> str:
        return as_text(summarise(self._record))

    def _repr_html_(self) -> str:
        return as_fragment(summarise(self._record))
