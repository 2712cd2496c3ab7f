"""The plain data that a nested search keeps for its report.

Users pickle these classes. A new field needs a default. Any other change raises
`FORMAT_VERSION`, and needs a step in ``_pickle_compat.py``.
"""

import copy
import pickle
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from .._model_selection.indices import FoldLayout, Split
from .._model_selection.labels import encode
from .._scoring.metric_info import MetricInfo
from .._scoring.pooling import (
    HeldOut,
    Metric,
    Targets,
    call_metric,
    pool,
    spell_out_pos_label,
)
from .._scoring.scorers import built_in_names, built_in_scorer
from .._scoring.small_folds import Trial
from .._utils.fixes.scoring import ScorerParts, scorer_parts
from .._utils.indexing import count_rows
from .._utils.metadata_routing import ParamMapping, select_params
from .._utils.typing import Params, ScoringLike
from .data import copy_as_array, same_values, targets_of
from .fold import OuterFoldResult

FORMAT_VERSION = 3


def _can_pickle(value: object) -> bool:
    try:
        pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


def _is_of_script(value: object) -> bool:
    return b"__main__" in pickle.dumps(value)


@dataclass(frozen=True)
class NestedCVResult:
    """The outer folds of one nested search. It holds no model and no row of `X`.

    Attributes
    ----------
    splits : list of Split
        The outer splits.

    folds : list of OuterFoldResult
        One for each split.

    scores : dict of ndarray
        Each fold's test score, by the suffix of the metric's ``test_`` key.

    metrics : dict of MetricInfo
        What is known of each metric, by the same keys.

    metric : str
        The key of the metric behind ``nested_score_``.

    picks_winners : bool
        Whether the inner scores are values of that metric.

    best_score : float
        ``best_score_`` of the search on all rows, or NaN.

    estimator_type : str or None
        The estimator's tag, such as "classifier".

    notes : list of str
        The warnings of the fit.

    n_rows, n_features, feature_names, y
        A description of the data.

    sample_weight : ndarray or None
        The weights, if the outer scores were weighted.

    has_groups : bool
        Whether groups were passed.

    groups : ndarray or None
        Each row's group.

    time_order : ndarray or None
        Each row's rank in time, if the splits are time-ordered.

    validation_times : ndarray or None
        What early stopping was told of that order, which a refit needs too.

    pooled : tuple of str
        The keys of the metrics whose nested score is that of the pooled predictions.

    families : dict of NestedCVResult
        The result for each model family, by its label.

    not_shared : dict of int
        On how many training sets work was not shared, by the reason.

    description : dict
        How the search was run, for the methods paragraph. Any key may be missing.

    format_version : int
        The layout of these fields.

    pool : bool or "auto"
        The search's argument, which metrics that are named later follow too.

    scorers : dict of tuple
        The function, sign, keywords and response methods of each metric that came
        from ``make_scorer`` and has no name in scikit-learn.

    routes : dict of dict
        For each metric that reads only predictions, the names under which ``fit`` got
        its metadata, by the metric's keyword.

    metadata : dict
        That metadata by name, except for the weights in `sample_weight`.

    pooled_scores : dict of float
        The nested scores of the `pooled` metrics.

    index_digests : list of str or None
        Checksums of the index of a pandas `X`, as it is and sorted.

    leaks : list of str
        Those of the `notes` that say that the outer scores are not valid.

    final_params : dict or None
        The winner of the search on all rows, if there was one.

    final_folds : list of OuterFoldResult or None
        For each split, the classes and responses of `final_params`, fitted on its
        training rows. They are optimistic, and serve only to widen intervals.

    n_unlabelled : int
        How many rows have the label -1 of a semi-supervised model. None is tested.

    labelled_y : Series, DataFrame or None
        `y` with its index, if it came from pandas. No pickle keeps it, since an index
        often holds identifiers.

    groups_are : {"names", "codes", "folds"}
        What `groups` holds. A pickled search keeps only codes, since names often
        identify people. "folds" means that the groups are unknown, and that the index
        of the first fold that tests a row stands in for its group.

    pickles_names : bool
        Whether a pickle keeps the names of the groups, as that of a report does.

    named_class : label or None
        The class that a scorer or a threshold classifier names as the positive one.

    pos_label : label or None
        The class that was passed to ``report``.

    development : NestedCVResult or None
        If this result tests a final model on new rows, the search that gave that model.
    """

    splits: list[Split]
    folds: list[OuterFoldResult]
    scores: dict[str, np.ndarray]
    metrics: dict[str, MetricInfo]
    metric: str
    picks_winners: bool
    best_score: float
    estimator_type: str | None
    notes: list[str]
    n_rows: int
    n_features: int | None
    feature_names: list[Hashable] | None
    y: np.ndarray | None
    sample_weight: np.ndarray | None
    has_groups: bool = False
    groups: np.ndarray | None = None
    time_order: np.ndarray | None = None
    validation_times: np.ndarray | None = None
    pooled: tuple[str, ...] = ()
    families: dict[str, "NestedCVResult"] = field(default_factory=dict)
    not_shared: dict[str, int] = field(default_factory=dict)
    description: Params = field(default_factory=dict)
    format_version: int = FORMAT_VERSION
    pool: bool | Literal["auto"] = "auto"
    scorers: dict[str, tuple] = field(default_factory=dict)
    routes: dict[str, ParamMapping] = field(default_factory=dict)
    metadata: Params = field(default_factory=dict)
    pooled_scores: dict[str, float] = field(default_factory=dict)
    index_digests: list[str | None] | None = None
    leaks: list[str] = field(default_factory=list)
    final_params: Params | None = None
    final_folds: list[OuterFoldResult] | None = None
    n_unlabelled: int = 0
    labelled_y: Any = None
    groups_are: Literal["names", "codes", "folds"] = "names"
    pickles_names: bool = False
    named_class: Hashable | None = None
    pos_label: Hashable | None = None
    development: "NestedCVResult | None" = None

    def __getstate__(self) -> Params:
        keeps_names = self.pickles_names or self.groups_are != "names"
        result = self if keeps_names or self.groups is None else _without_names(self)
        state = {item.name: getattr(result, item.name) for item in fields(self)}
        # A script's own function would keep a report from opening in another script, so
        # it is kept only for a pooled score. A search holds that function anyway.
        is_report = self.pickles_names
        state["scorers"] = {
            key: parts
            for key, parts in self.scorers.items()
            if _can_pickle(parts)
            and not (is_report and key not in self.pooled and _is_of_script(parts))
        }
        # Columns become arrays, which skops can store and which need no pandas.
        state["metadata"] = {
            name: np.asarray(value) if len(getattr(value, "shape", ())) == 1 else value
            for name, value in result.metadata.items()
            if _can_pickle(value)
        }
        if self.pickles_names:
            state["families"] = {
                label: replace(family, pickles_names=True)
                for label, family in self.families.items()
            }
            if self.development is not None:
                state["development"] = replace(self.development, pickles_names=True)
        return state | {"labelled_y": None, "pickles_names": False}

    def __deepcopy__(self, memo: dict) -> "NestedCVResult":
        # A copy stays in this process, so it keeps all that a pickle leaves out.
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        return type(self)(**copy.deepcopy(values, memo))

    @cached_property
    def layout(self) -> FoldLayout:
        """How the outer splits are arranged."""
        train_sizes = [split.train.size for split in self.splits]
        return FoldLayout.of(self.tests, train_sizes, self.n_rows)

    @cached_property
    def classes(self) -> np.ndarray | None:
        """The sorted labels, if `y` is one column of class labels."""
        return self.targets.classes

    @cached_property
    def targets(self) -> Targets:
        """The targets of all rows, as `pool` and `Trial` take them."""
        targets = targets_of(self.y, self.estimator_type, self.n_unlabelled)
        # The new rows of an external test may lack a class.
        classes = self.development.classes if self.development else targets.classes
        return Targets(self.y, classes, self.labelled_y)

    @cached_property
    def tests(self) -> list[np.ndarray]:
        """The positions of each fold's test rows."""
        return [split.test.positions() for split in self.splits]

    @cached_property
    def group_codes(self) -> np.ndarray | None:
        """Each row's group as an integer, in the order of time if there is one."""
        if self.groups is None:
            return None
        codes = encode(self.groups)[1]
        if self.time_order is None:
            return codes
        order = np.argsort(self.time_order, kind="stable")
        return encode(codes[order])[1][np.argsort(order)]

    @property
    def is_external(self) -> bool:
        """Whether this result tests a final model on new rows."""
        return self.development is not None

    @property
    def is_tuned(self) -> bool:
        """Whether there was an inner search."""
        return any(fold.params or fold.inner_results for fold in self.folds)

    @property
    def has_labels(self) -> bool:
        """Whether `y` is one column of class labels."""
        return self.classes is not None

    @property
    def inner_scores(self) -> np.ndarray:
        """Each fold winner's mean inner score."""
        return np.array([fold.inner_score for fold in self.folds], dtype=float)

    def nested_score(self, key: str | None = None) -> float:
        """Return an outer metric's final score, by default ``nested_score_``."""
        key = key or self.metric
        if key in self.pooled:
            return self.pooled_scores[key]
        return float(self.scores[key].mean())

    def stored_parts(self, key: str) -> ScorerParts | None:
        """Return what ``make_scorer`` got for an outer metric, if that is known."""
        if key in self.scorers:
            return ScorerParts(*self.scorers[key])
        info = self.metrics[key]
        # A user's function may have the name of a built-in metric, but has no range.
        is_built_in = info.label in built_in_names() and info.is_bounded
        return scorer_parts(built_in_scorer(info.label)) if is_built_in else None

    def stored_metric(self, key: str) -> Metric | None:
        """Return an outer metric, or None if the stored predictions cannot serve it.

        Either it needs the fold models, or a pickle lost its function or its metadata.
        """
        parts, route = self.stored_parts(key), self.routes.get(key)
        if parts is None or route is None:
            return None
        # The weights are stored under one name, whatever ``fit`` called them.
        route = {
            keyword: keyword
            if keyword == "sample_weight" and name not in self.metadata
            else name
            for keyword, name in route.items()
        }
        stored = {"sample_weight": self.sample_weight} | self.metadata
        if any(name not in stored for name in route.values()):
            return None
        metric = Metric(
            self.label(key),
            spell_out_pos_label(parts, self.classes),
            self.metrics[key],
            select_params(route, stored),
            tuple(route.values()),
        )
        # The function may look something up by the names that codes have replaced.
        reads_metadata = any(name in self.metadata for name in metric.sources)
        has_codes = self.groups_are == "codes" and reads_metadata
        return None if has_codes and not self._reproduces(key, metric) else metric

    def _reproduces(self, key: str, metric: Metric) -> bool:
        """Tell whether a metric still gives the score that is stored under a key."""
        try:
            score = self.score_again(key, metric)
        except (LookupError, TypeError, ValueError, AttributeError):
            return False
        return bool(np.isclose(score, self.nested_score(key), equal_nan=True))

    def score_again(self, key: str, metric: Metric) -> float:
        """Return a metric's mean over the folds, or the repeats if it is pooled."""
        held = self.held_out(metric)
        parts = held.split_by(held.repeat if key in self.pooled else held.fold)
        return float(np.mean([call_metric(metric, p, self.classes) for p in parts]))

    def held_out(self, metric: Metric, method: str | None = None) -> HeldOut:
        """Return the pooled responses for a metric, as `pool` does."""
        repeats = self.layout.repeats
        return pool(metric, self.folds, self.tests, repeats, self.targets, method)

    def label(self, key: str) -> str:
        """Return the name to show for a metric."""
        info = self.metrics[key]
        return info.label if key == "score" or info.ranks_labels else key

    def key_of(self, metric: ScoringLike) -> str | None:
        """Find an outer metric by its key or by scikit-learn's name for it.

        None stands for the metric of ``nested_score_``.
        """
        if metric is None:
            return self.metric
        if not isinstance(metric, str):
            return None
        labelled = (key for key, info in self.metrics.items() if info.label == metric)
        return metric if metric in self.scores else next(labelled, None)


def _without_names(result: NestedCVResult) -> NestedCVResult:
    """Replace the groups by their codes, also in the metadata and the warnings."""
    groups, codes = np.ravel(np.asarray(result.groups)), result.group_codes
    names = set(map(str, groups.tolist())) if result.notes else set()

    def without_names(texts: list[str]) -> list[str]:
        return [
            re.sub("'([^' ][^']*)'", lambda m: "'...'" if m[1] in names else m[0], text)
            for text in texts
        ]

    metadata = {
        name: codes
        if name == "groups"
        or (count_rows(value) and same_values(copy_as_array(value), groups))
        else value
        for name, value in result.metadata.items()
    }
    return replace(
        result,
        groups=codes,
        groups_are="codes",
        metadata=metadata,
        notes=without_names(result.notes),
        leaks=without_names(result.leaks),
    )


def with_final_scores(
    result: NestedCVResult, warn: Callable[[str], None]
) -> NestedCVResult:
    """Add the pooled scores that a result and its families lack.

    A failure is passed to `warn`, and gives NaN, since raising would lose the fit.
    """
    scores = dict.fromkeys(result.pooled, np.nan) | result.pooled_scores
    for key in (key for key in result.pooled if key not in result.pooled_scores):
        if (metric := result.stored_metric(key)) is None:
            continue
        try:
            scores[key] = result.score_again(key, metric)
        except Exception as error:  # of the user's metric
            warn(
                f"The pooled {metric.name} is NaN, since it failed with "
                f"{type(error).__name__}: {error}"
            )
    families = {k: with_final_scores(f, warn) for k, f in result.families.items()}
    return _with_true_keys(replace(result, pooled_scores=scores, families=families))


def _with_true_keys(result: NestedCVResult) -> NestedCVResult:
    """Rename an AUC of predicted labels that has the key of the real one."""
    new = {
        key: info.label if info.ranks_labels and key in built_in_names() else key
        for key, info in result.metrics.items()
    }
    by_key: Params = {
        name: {new.get(key, key): value for key, value in getattr(result, name).items()}
        for name in ("scores", "metrics", "scorers", "routes", "pooled_scores")
    }
    pooled = tuple(new[key] for key in result.pooled)
    return replace(result, metric=new[result.metric], pooled=pooled, **by_key)


def with_tried_metrics(result: NestedCVResult) -> NestedCVResult:
    """Find the totals and the metrics to pool, if ``fit`` did not make the result."""
    metrics, pooled = dict(result.metrics), list(result.pooled)
    for key, info in result.metrics.items():
        if (metric := result.stored_metric(key)) is None:
            continue
        trial = Trial.of(metric, result.targets)
        metrics[key] = info._replace(sums=not info.is_bounded and trial.is_sum())
        may_pool = result.pool == "auto" and key not in pooled
        if may_pool and trial.needs_pooling(result.tests):
            pooled.append(key)
    return replace(result, metrics=metrics, pooled=tuple(pooled))
