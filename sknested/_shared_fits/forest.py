"""Decision trees and forests: each distinct tree is grown once, and none is kept."""

import copy
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from math import inf
from typing import Any, NamedTuple, TypeVar

import numpy as np
from joblib import effective_n_jobs
from sklearn import get_config
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_random_state

from .._scoring.predictions import Predictions
from .._utils.estimators import shallow_copy_with
from .._utils.fixes.trees import IS_TESTED_RELEASE, TreeGrower, TreeSettings
from .._utils.grouping import group_by
from .._utils.typing import Params
from .base import CandidateGroup, CannotShare, SharedFit, estimator_errors
from .truncation import TruncatedModels

T = TypeVar("T")
# The tree builders take a node for pure up to this impurity.
_EPSILON = np.finfo(np.float64).eps


class SharedTrees(SharedFit):
    """Serves all settings of the trees of one decision tree or forest.

    The data is validated once, and each tree's seed and bootstrap are drawn once. A
    tree serves every `max_depth` and `min_samples_split` under which the same nodes
    would be searched for a split, and every `ccp_alpha`. A small forest is the first
    trees of a larger one.
    """

    parameters = ("n_estimators", "ccp_alpha", *TreeSettings._fields)
    needs_seed = True
    fits_each = True

    def __init__(self, min_candidates: int) -> None:
        self.min_candidates = min_candidates

    def equivalent_params(self, estimator: BaseEstimator) -> Params:
        return {"criterion": "entropy"} if estimator.criterion == "log_loss" else {}

    def run(self, group: CandidateGroup) -> Iterator[Predictions]:
        methods = group.response_methods("predict", "predict_proba")
        model = _fit_root_only(group)
        data = group.data.writable(may_overwrite=False)
        first = group.estimators[0]
        with estimator_errors():
            n_threads = effective_n_jobs(getattr(first, "n_jobs", 1))
            grower = TreeGrower(model, data.X, data.y, group.sample_weight)
            inputs = [grower.validated(X) for X in data.evaluate]
        sizes = [getattr(each, "n_estimators", 1) for each in group.estimators]
        kinds = [
            _TreeKind(grower.settings(each), each.ccp_alpha)
            for each in group.estimators
        ]
        trees = _TreePredictor(grower, inputs)
        seeds = _tree_seeds(first, max(sizes))
        classes = model.classes_ if is_classifier(model) else None
        ends = np.cumsum([X.shape[0] for X in inputs])
        n_values = ends[-1] * (model.n_outputs_ if classes is None else len(classes))
        # Besides its sum, a kind of tree has predictions under way and being scored.
        n_bytes = 8 * n_values * (2 * n_threads + 6)
        batch_size = max(1, int(get_config()["working_memory"] * 2**20 / n_bytes))
        by_kind = group_by(range(len(kinds)), kinds.__getitem__)
        by_kind.sort(key=lambda indices: kinds[indices[0]].order())
        for start in range(0, len(by_kind), batch_size):
            batch = by_kind[start : start + batch_size]
            wanted = {idx: (kinds[idx], sizes[idx]) for same in batch for idx in same}
            for indices, means in _averages(trees, seeds, wanted, n_threads):
                parts = np.split(means, ends[:-1], axis=1)
                values = [_responses(part, classes, methods) for part in parts]
                yield Predictions(indices, classes, values)


class TruncatedForests(TruncatedModels):
    """Serves every number of trees with a fitted forest."""

    def check(self, estimator: BaseEstimator) -> None:
        if estimator.oob_score:
            raise CannotShare("oob_score depends on all trees")

    def truncated(self, model: BaseEstimator, length: int) -> BaseEstimator:
        return shallow_copy_with(model, estimators_=model.estimators_[:length])


class _TreeKind(NamedTuple):
    """Everything but the seed that determines a tree."""

    settings: TreeSettings
    ccp_alpha: float

    def other_settings(self) -> TreeSettings:
        """Return the settings in which two kinds must agree to share a tree."""
        return self.settings._replace(max_depth=0, min_samples_split=0)

    def order(self) -> tuple[str, int, int]:
        """Return a key that puts kinds that may share together, loosest first."""
        depth, split = self.settings.max_depth, self.settings.min_samples_split
        return repr(self.other_settings()), -depth, split


class _TreePredictor:
    """Predicts fixed inputs with trees that it grows and discards."""

    def __init__(self, grower: TreeGrower, inputs: list[np.ndarray]) -> None:
        self.grower, self.inputs = grower, inputs
        self._local = threading.local()

    def predict(
        self, seed: int | np.random.RandomState, related: list[list[_TreeKind]]
    ) -> dict[_TreeKind, np.ndarray]:
        """Return the leaf values of all inputs' rows, for each kind of tree.

        The kinds in one list of `related` have the same `other_settings`.
        """
        with estimator_errors():
            weights = self.grower.row_weights(self._generator(seed))
        values = {}
        for pending in related:
            while pending:
                settings = pending[0].settings
                with estimator_errors():
                    tree = self.grower.grow(settings, weights, self._generator(seed))
                served = pending
                if len(pending) > 1:
                    is_same = _gives_same_tree(tree, settings)
                    served = [kind for kind in pending if is_same(kind.settings)]
                by_alpha: dict[float, np.ndarray] = {}
                for kind in served:
                    if kind.ccp_alpha not in by_alpha:
                        pruned = self.grower.pruned(tree, kind.ccp_alpha)
                        parts = [pruned.predict(X) for X in self.inputs]
                        by_alpha[kind.ccp_alpha] = np.concatenate(parts)
                    values[kind] = by_alpha[kind.ccp_alpha]
                pending = [kind for kind in pending if kind not in values]
        return values

    def _generator(self, seed: int | np.random.RandomState) -> np.random.RandomState:
        if isinstance(seed, np.random.RandomState):
            return copy.deepcopy(seed)
        # Making a generator takes as long as growing a small tree. Seeding is quick.
        if not hasattr(self._local, "generator"):
            self._local.generator = np.random.RandomState(0)
        self._local.generator.seed(seed)
        return self._local.generator


def _fit_root_only(group: CandidateGroup) -> BaseEstimator:
    """Return the first estimator with one unsplit tree, which validates the input."""
    first = group.estimators[0]
    if not IS_TESTED_RELEASE:
        raise CannotShare("this release of scikit-learn is not tested")
    if first.monotonic_cst is not None or not isinstance(first.criterion, str):
        raise CannotShare("there are monotonic constraints or a custom criterion")
    changes: Params = {"min_samples_split": 2**31 - 1}
    if hasattr(first, "n_estimators"):
        changes.update(n_estimators=1, oob_score=False, n_jobs=1, verbose=0)
    model = group.fit(0, **changes)
    if getattr(model, "is_categorical_", None) is not None:
        raise CannotShare("there are categorical features")
    if is_classifier(model) and model.n_outputs_ > 1:
        raise CannotShare("a classifier has several outputs")
    # The out-of-bag score changes no prediction, but these can make `fit` fail.
    oob_score = getattr(first, "oob_score", False)
    if callable(oob_score) or (oob_score and not first.bootstrap):
        raise CannotShare("oob_score depends on all trees")
    return model


def _tree_seeds(
    estimator: BaseEstimator, n_trees: int
) -> list[int | np.random.RandomState]:
    """Return the ``random_state`` of each tree."""
    if not hasattr(estimator, "n_estimators"):
        return [estimator.random_state]
    generator = check_random_state(copy.deepcopy(estimator.random_state))
    return generator.randint(2**31 - 1, size=n_trees).tolist()


def _gives_same_tree(tree: Any, used: TreeSettings) -> Callable[[TreeSettings], bool]:
    """Return a test of whether other limits of depth and size give the same ``Tree``.

    Each search for a split draws random numbers, even if it finds none. So the limits
    have to admit exactly the same nodes to a search, and no tree may be cut short.
    """
    is_impure = ~(tree.impurity <= _EPSILON)
    sizes = tree.n_node_samples[is_impure]
    is_large = sizes >= used.min_samples_split
    depths = tree.compute_node_depths()[is_impure][is_large] - 1
    is_searched = depths < used.max_depth
    deepest = int(depths[is_searched].max(initial=-1))
    max_depth = inf if is_searched.all() else used.max_depth
    largest_refused = int(sizes[~is_large].max(initial=0))
    searched_sizes = sizes[is_large][is_searched]
    smallest = int(searched_sizes.min()) if len(searched_sizes) else inf
    return lambda other: (
        deepest < other.max_depth <= max_depth
        and largest_refused < other.min_samples_split <= smallest
    )


def _averages(
    trees: _TreePredictor,
    seeds: list[int | np.random.RandomState],
    wanted: dict[int, tuple[_TreeKind, int]],
    n_threads: int,
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Yield candidates and their mean leaf values, as soon as their trees are grown.

    `wanted` holds each candidate's kind and number of trees.
    """
    by_size = group_by(wanted, lambda idx: wanted[idx][1])
    by_size.sort(key=lambda indices: wanted[indices[0]][1])

    def tasks() -> Iterator[Callable[[], dict[_TreeKind, np.ndarray]]]:
        start = 0
        for indices in by_size:
            stop = wanted[indices[0]][1]
            kinds = dict.fromkeys(k for k, size in wanted.values() if size >= stop)
            related = group_by(kinds, _TreeKind.other_settings)
            for seed in seeds[start:stop]:
                yield partial(trees.predict, seed, related)
            start = stop

    sums: dict[_TreeKind, np.ndarray] = {}
    complete = {wanted[indices[0]][1]: indices for indices in by_size}
    for size, values in enumerate(_in_order(tasks(), n_threads), 1):
        for kind, value in values.items():
            # Trees are added in the forest's order, so the rounding is the same.
            sums[kind] = sums.get(kind, 0.0) + value
        if indices := complete.get(size, []):
            yield indices, np.array([sums[wanted[idx][0]] for idx in indices]) / size


def _in_order(tasks: Iterable[Callable[[], T]], n_threads: int) -> Iterator[T]:
    """Yield the results of tasks, of which at most two per thread are run ahead."""
    if n_threads == 1:
        yield from (task() for task in tasks)
        return
    # joblib would run any number of tasks ahead, and keep all their results.
    with ThreadPoolExecutor(n_threads) as pool:
        running: deque[Future[T]] = deque()
        for task in tasks:
            running.append(pool.submit(task))
            if len(running) == 2 * n_threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _responses(
    means: np.ndarray, classes: np.ndarray | None, methods: tuple[str, ...]
) -> dict[str, np.ndarray]:
    """Return the responses by method, from the candidates' mean leaf values."""
    if classes is None:
        return {"predict": means[..., 0]}
    return {
        method: classes[means.argmax(axis=-1)] if method == "predict" else means
        for method in methods
    }
