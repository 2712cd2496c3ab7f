"""NestedSearchCV."""

import os
from collections.abc import Hashable
from dataclasses import fields, replace
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV
from sklearn.utils.metadata_routing import MetadataRouter, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ._composites.inputs import may_overwrite_input
from ._delegation import DelegatesToSearch, model_offers
from ._engine.context import FitOptions, route_for
from ._engine.nested_cv import NestedRun, run_nested_cv
from ._engine.results import build_result, outer_results
from ._inspection.report import NestedReport
from ._leakage.caller import find_earlier_steps
from ._leakage.training_rows import TrainingFingerprints
from ._pipeline.export import export_model
from ._results.result import NestedCVResult
from ._utils.data import Dataset
from ._utils.estimators import is_search, representative, unfitted_copy
from ._utils.fixes.callbacks import CallbackSupport, callback_progress
from ._utils.fixes.estimators import (
    Constraints,
    StrOptions,
    fit_context,
    output_setting,
    safe_set_output,
)
from ._utils.indexing import copy_fit_params
from ._utils.metadata_routing import (
    accept_groups,
    mapping,
    routing_is_on,
    select_params,
)
from ._utils.typing import (
    CVLike,
    ErrorScore,
    MatrixLike,
    Params,
    RefitRule,
    ScoringLike,
    VectorLike,
)
from ._utils.warning_log import WarningLog

_GRID_ARGUMENTS = (
    "estimator",
    "param_grid",
    "scoring",
    "n_jobs",
    "refit",
    "cv",
    "verbose",
    "pre_dispatch",
    "error_score",
    "return_train_score",
)


class NestedSearchCV(CallbackSupport, DelegatesToSearch):
    """Tune a model, and score the whole tuning on rows that it never saw.

    The search runs once in each outer training set, and each fold's winner is
    scored on that fold's test rows; their mean, ``nested_score_``, is the figure
    to report. One more search, on all rows, gives the model to ship and every
    attribute of ``GridSearchCV``.

    Parameters
    ----------
    estimator : estimator
        The model to tune, or a search estimator such as ``RandomizedSearchCV``,
        which keeps its own ``cv``, ``scoring`` and ``refit`` rule.

    param_grid : dict or list of dict, default=None
        The candidates, as for ``GridSearchCV``. Without it, a model is
        cross-validated as it is. It must be None for a search estimator.

    scoring : str, callable, list, tuple or dict, default=None
        The metrics, as for ``GridSearchCV``. For a search estimator it names the
        outer metrics, which default to the search's own.

    n_jobs : int, default=None
        Number of workers for both levels together. If set, it replaces the
        ``n_jobs`` of a search estimator.

    refit : bool, str or callable, default=True
        How winners are picked, as for ``GridSearchCV``. With several metrics,
        True and False both mean the first one. False skips only the final model.

    cv : int, splitter or iterable, default=None
        The inner splits; None means 5 folds. With ``groups``, a number of folds
        keeps groups whole. Index pairs refer to rows of the full `X`. It must be
        None for a search estimator.

    verbose : int, default=0
        1 shows one overall count, and what is shared. 2 adds each outer fold's
        winner and score.

    pre_dispatch : int or str, default="2*n_jobs"
        How many tasks are queued ahead of the workers.

    error_score : "raise" or float, default=np.nan
        The score of an inner fit, or of a scoring, that fails. A failed fit of a
        fold's winner or of the final model always raises.

    return_train_score : bool, default=False
        Whether to score training rows too.

    outer_cv : int, splitter or iterable, default=None
        The outer splits. None splits as the inner level does.

    return_estimator : bool, default=False
        Whether ``outer_results_`` keeps each fold's fitted search. After other steps of
        a pipeline, its ``best_estimator_`` begins with that fold's fitted steps.

    return_indices : bool, default=False
        Whether ``outer_results_`` keeps each fold's rows.

    share_work : bool, default=True
        Whether to do repeated work only once. That changes no result, except that
        unseeded estimators draw other random numbers. False fits every candidate from
        scratch.

    checkpoint : str or path, default=None
        A folder in which finished work is stored as it arrives. The same ``fit``
        later does only what is missing.

    share_folds : bool, default=False
        Whether to draw ``cv`` once, on all rows. Its folds are then the outer folds,
        and each outer training set is tuned on the remaining folds of the same
        repeat. This halves the number of inner fits. It needs at least three folds,
        and no ``outer_cv``.

    pool : bool or "auto", default="auto"
        Whether a metric is computed on the pooled held-out predictions of each repeat,
        or on each fold. True pools at both levels. ``"auto"`` pools a metric at a level
        whose test folds cannot define it, as under leave-one-out.

    families : str, default=None
        A searched parameter, such as the name of a pipeline's last step. The best
        candidate for each of its values is also scored in every outer fold. See
        `family_reports`.

    on_leak : {"raise", "warn", "ignore"}, default="raise"
        What to do, before any fit, about a proven leak that invalidates the outer
        score. With ``"warn"``, the report states the leak too.

    screen : bool, default=False
        Whether to screen the candidates of a grid or randomized search on fewer fits,
        and give only the finalists the folds of ``cv``, which are the outer folds too.
        No outer fold helps to choose its own winner, but ``best_params_`` may differ
        from that of ``GridSearchCV``. ``cv_results_`` gains ``ring_score`` and
        ``finalist``. With up to three candidates it acts as `share_folds`.

    Attributes
    ----------
    nested_score_ : float
        Mean outer test score, or the pooled score if `pool` applies. It is that of
        the metric that picks winners if that is an outer metric, else of the first.

    outer_results_ : dict
        One entry per outer fold, under the keys of ``cross_validate``, and under
        ``params``, ``param_<name>``, ``inner_score``, ``n_train`` and ``n_test``.

    best_params_per_fold_ : list of dict
        Each outer fold's winner.

    inner_results_ : list of dict
        Each outer fold's ``cv_results_``.

    n_outer_splits_ : int
        Number of outer folds.

    search_ : estimator
        The fitted search on all rows. The attributes below are its own, and
        exist under the same conditions as in ``GridSearchCV``.

    best_estimator_ : estimator
        The final model.

    best_params_ : dict
        Its parameters.

    best_score_ : float
        Its mean inner score, which is optimistic.

    best_index_ : int
        Its row in ``cv_results_``.

    cv_results_ : dict
        Scores and times of all candidates.

    scorer_ : callable or dict
        The inner scorers.

    multimetric_ : bool
        Whether there are several inner metrics.

    n_splits_ : int
        Number of inner splits.

    refit_time_ : float
        Seconds taken to fit the final model.

    classes_ : ndarray of shape (n_classes,)
        The class labels, for a classifier.

    n_features_in_ : int
        Number of features seen by the final model.

    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` has names.

    See Also
    --------
    NestedReport : The interval, predictions and stability of a fitted search.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from sknested import NestedSearchCV
    >>> X, y = load_iris(return_X_y=True)
    >>> search = NestedSearchCV(SVC(), {"C": [1, 10]}, cv=3).fit(X, y)
    >>> search.best_params_per_fold_
    [{'C': 10}, {'C': 1}, {'C': 10}]
    >>> round(search.nested_score_, 3)
    0.967
    """

    _parameter_constraints = Constraints(
        GridSearchCV,
        lambda: {
            "param_grid": [dict, list, None],
            "outer_cv": ["cv_object"],
            "return_estimator": ["boolean"],
            "return_indices": ["boolean"],
            "share_work": ["boolean"],
            "checkpoint": [str, os.PathLike, None],
            "share_folds": ["boolean"],
            "pool": ["boolean", StrOptions({"auto"})],
            "families": [str, None],
            "on_leak": [StrOptions({"raise", "warn", "ignore"})],
            "screen": ["boolean"],
        },
    )

    _record: NestedCVResult
    _training_rows: TrainingFingerprints | None

    def __init__(
        self,
        estimator: BaseEstimator,
        param_grid: Params | list[Params] | None = None,
        *,
        scoring: ScoringLike = None,
        n_jobs: int | None = None,
        refit: RefitRule = True,
        cv: CVLike = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: ErrorScore = np.nan,
        return_train_score: bool = False,
        outer_cv: CVLike = None,
        return_estimator: bool = False,
        return_indices: bool = False,
        share_work: bool = True,
        checkpoint: str | os.PathLike | None = None,
        share_folds: bool = False,
        pool: bool | Literal["auto"] = "auto",
        families: str | None = None,
        on_leak: Literal["raise", "warn", "ignore"] = "raise",
        screen: bool = False,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.refit = refit
        self.cv = cv
        self.verbose = verbose
        self.pre_dispatch = pre_dispatch
        self.error_score = error_score
        self.return_train_score = return_train_score
        self.outer_cv = outer_cv
        self.return_estimator = return_estimator
        self.return_indices = return_indices
        self.share_work = share_work
        self.checkpoint = checkpoint
        self.share_folds = share_folds
        self.pool = pool
        self.families = families
        self.on_leak = on_leak
        self.screen = screen

    @fit_context(prefer_skip_nested_validation=False)
    def fit(
        self, X: MatrixLike, y: VectorLike | None = None, **params: Any
    ) -> "NestedSearchCV":
        """Run the search in every outer fold, and on all rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data, in any container that the estimator takes.

        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            The targets.

        **params : dict
            ``groups`` for the splitters of both levels, ``sample_weight`` for the
            fits and the scorers, and other metadata as for ``GridSearchCV``.

        Returns
        -------
        self : NestedSearchCV
            The fitted search.
        """
        self._run(X, y, params)
        return self

    @available_if(model_offers("transform"))
    @fit_context(prefer_skip_nested_validation=False)
    def fit_transform(
        self, X: MatrixLike, y: VectorLike | None = None, **params: Any
    ) -> MatrixLike:
        """Fit, and return the final model's training output.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data.

        y : array-like of shape (n_samples,), default=None
            The targets.

        **params : dict
            Metadata, as for `fit`.

        Returns
        -------
        Xt : array-like of shape (n_samples, n_features_out)
            The transformed rows.
        """
        context = self._run(X, y, params).context
        data = (
            context.data if context.earlier is None else Dataset.checked(X, y, params)
        )
        model = self._model()
        subset = data.copied() if may_overwrite_input(model) else data.whole()
        if is_search(model) or not hasattr(model, "fit_transform"):
            return model.transform(subset.X)
        # transform would leak the targets of a step that cross-fits, as
        # TargetEncoder does.
        route = route_for(model, context.fit_route, data)
        keywords = copy_fit_params(select_params(route, subset.params))
        return model.fit_transform(subset.X, subset.y, **keywords)

    def report(
        self,
        X: MatrixLike | None = None,
        y: VectorLike | None = None,
        groups: VectorLike | None = None,
        sample_weight: VectorLike | None = None,
        pos_label: Hashable | None = None,
    ) -> NestedReport:
        """Return the report of the outer folds, or of the final model on new rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), default=None
            Rows that ``fit`` did not get, for an external validation. Without them, the
            report is built from the held-out predictions of the outer folds.

        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            The targets of `X`.

        groups : array-like of shape (n_samples,), default=None
            The group of each row of `X`, such as its patient.

        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row of `X` in the scores.

        pos_label : int, float, bool or str, default=None
            The positive class, which is taken against all others. Sensitivity,
            calibration and the like need it, unless the labels or the scorer name it.

        Returns
        -------
        report : NestedReport
            The report. Nothing is fitted again.
        """
        check_is_fitted(self)
        if X is not None:
            if y is None:
                raise ValueError("A report on new rows X needs their targets y too.")
            return NestedReport.from_estimator(
                self,
                X,
                y,
                groups=groups,
                sample_weight=sample_weight,
                pos_label=pos_label,
            )
        if any(value is not None for value in (y, groups, sample_weight)):
            raise ValueError(
                "y, groups and sample_weight describe new rows, so they need X. The "
                "report of the outer folds uses those that fit got."
            )
        return NestedReport(self._record, pos_label)

    def family_reports(
        self, pos_label: Hashable | None = None
    ) -> dict[str, NestedReport]:
        """Return a report for each value of the parameter that ``families`` names.

        Parameters
        ----------
        pos_label : int, float, bool or str, default=None
            The positive class, as for `report`.

        Returns
        -------
        reports : dict of NestedReport
            Each equals the report of a separate search on that part of the grid. The
            keys are class names for estimators, numbered if they repeat, and
            ``str(value)`` otherwise. `compare` takes this dict.
        """
        check_is_fitted(self)
        if not self._record.families:
            raise ValueError(
                "This search was fitted without families. Set families to the name of "
                "a searched parameter, and fit it again."
            )
        return {
            label: NestedReport(r, pos_label)
            for label, r in self._record.families.items()
        }

    @available_if(model_offers("fit"))
    def to_estimator(self) -> BaseEstimator:
        """Return the final model as objects that need no sknested.

        Returns
        -------
        model : estimator
            A fitted copy that predicts alike. It holds none of the labels, groups and
            fingerprints of rows that the search keeps for its report and its checks.
        """
        check_is_fitted(self)
        return export_model(self._model())

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of metadata to the model, scorers and splitters.

        Returns
        -------
        routing : MetadataRouter
            ``groups`` is always accepted.
        """
        search = self._inner_search()
        model = representative(search)
        router = accept_groups(MetadataRouter(owner=type(self).__name__))
        router.add(estimator=model, method_mapping=mapping(fit="fit"))
        tuned = search if is_search(search) else self
        scoring = getattr(tuned, "scoring", None)
        router.add(
            scorer=check_scoring(model, scoring, allow_none=True),
            method_mapping=mapping(fit="score", score="score"),
        )
        if self.scoring is not scoring and self.scoring is not None:
            outer_scorer = check_scoring(model, self.scoring)
            router.add(outer_scorer=outer_scorer, method_mapping=mapping(fit="score"))
        return router.add(
            splitter=getattr(tuned, "cv", None),
            outer_splitter=self.outer_cv,
            method_mapping=mapping(fit="split"),
        )

    def _inner_search(self) -> BaseEstimator:
        if self.param_grid is None:
            return self.estimator
        return GridSearchCV(**{name: getattr(self, name) for name in _GRID_ARGUMENTS})

    def _refuse_second_search(self) -> None:
        name = type(self.estimator).__name__
        own_rule = getattr(self.estimator, "refit", None)
        has_rule = (
            not isinstance(self.refit, bool | np.bool_) and self.refit != own_rule
        )
        for argument, is_given, remedy in (
            ("param_grid", self.param_grid is not None, "pass the model itself"),
            ("cv", self.cv is not None, "use outer_cv for the outer splits"),
            ("refit", has_rule, "pass True or False here"),
        ):
            if is_given:
                raise ValueError(
                    f"{argument} cannot be set when estimator is already a search, "
                    f"because {name} has its own. Set it on the search, or {remedy}."
                )

    def _run(self, X: MatrixLike, y: VectorLike | None, params: Params) -> NestedRun:
        if is_search(self.estimator):
            self._refuse_second_search()
        if routing_is_on():
            process_routing(self, "fit", **params)
            params = {
                name: value for name, value in params.items() if value is not None
            }
        data, log = Dataset.checked(X, y, params), WarningLog(self.on_leak)
        reached = find_earlier_steps(self, data, log)
        search, output = self._search_to_fit(), output_setting(self)
        with callback_progress(self, X, y) as on_progress:
            options = replace(self._options(), on_progress=on_progress)
            run = run_nested_cv(search, data, options, log, reached)
        self._record = result = build_result(run)
        self._training_rows = TrainingFingerprints.of(run.context.data.X)
        self.search_ = run.search
        self.outer_results_ = outer_results(run, result, self.return_indices)
        self.best_params_per_fold_ = [fold.params for fold in result.folds]
        self.inner_results_ = [fold.inner_results for fold in result.folds]
        self.nested_score_ = result.nested_score()
        self.n_outer_splits_ = len(run.folds)
        if output is not None:
            self.set_output(transform=output)
        return run

    def _options(self) -> FitOptions:
        names = {field.name for field in fields(FitOptions)}
        given = {name: value for name, value in vars(self).items() if name in names}
        if self.param_grid is not None:
            given["scoring"] = None  # the grid search holds it
        elif self.outer_cv is None:
            given["outer_cv"] = self.cv  # with nothing to tune, there is one level
        if not isinstance(self.pool, str):
            given["pool"] = bool(self.pool)
        return FitOptions(is_nested=True, **given)

    def _search_to_fit(self) -> BaseEstimator:
        search = self._inner_search()
        if not is_search(search):
            search = model = clone(search)
        else:
            search = unfitted_copy(search)
            model = getattr(search, "estimator", None)
        if output_setting(self) is not None:
            safe_set_output(model, transform=output_setting(self))
        return search
