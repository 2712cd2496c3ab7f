"""Decision trees and forests: each distinct tree is grown once."""

import copy
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain
from math import inf
from typing import Any, NamedTuple, TypeVar

import numpy as np
from joblib import effective_n_jobs
from sklearn import get_config
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_random_state

from .._scoring.predictions import Predictions
from .._utils.estimators import shallow_copy_with
from .._utils.fixes.trees import TreeGrower, TreeSettings
from .._utils.indexing import group_by
from .._utils.typing import Params
from .base import (
    CandidateGroup,
    CannotShare,
    FittedCandidate,
    SharedFit,
    estimator_errors,
    require_memory,
)
from .rounds import TruncatedModels

T = TypeVar("T")
# The tree builders take a node for pure up to this impurity.
_EPSILON = np.finfo(np.float64).eps


class SharedTrees(SharedFit):
    """Serves all settings of the trees of one decision tree or forest.

    The data is validated once, and each tree's seed and bootstrap are drawn once. A
    tree serves every `max_depth` and `min_samples_split` under which the same nodes
    would be searched for a split, and every `ccp_alpha`. A small forest is the first
    trees of a larger one. Where only predictions are wanted, no tree is kept.
    """

    parameters = ("n_estimators", "ccp_alpha", *TreeSettings._fields)
    needs_seed = True
    fits_each = True

    def __init__(self, min_candidates: int) -> None:
        self.min_candidates = min_candidates

    def equivalent_params(self, estimator: BaseEstimator) -> Params:
        return {"criterion": "entropy"} if estimator.criterion == "log_loss" else {}

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate | Predictions]:
        if group.data.methods:
            methods = group.response_methods("predict", "predict_proba")
            return _predictions(_Trees(group), methods)
        if getattr(group.estimators[0], "oob_score", False):
            raise CannotShare("oob_score depends on all trees")
        return _fitted_models(_Trees(group))


class TruncatedForests(TruncatedModels):
    """Serves every number of trees with a fitted forest."""

    def supports(self, estimator: BaseEstimator) -> bool:
        return not estimator.oob_score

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


class _Trees:
    """Grows the ``Tree`` objects of a group's candidates.

    Attributes
    ----------
    model : estimator
        The first candidate, fitted with one tree that is not split.

    kinds, sizes : list
        Each candidate's kind of tree, and its number of trees.

    by_kind : list of list of int
        The candidates of each kind. Kinds that may share trees are neighbors.

    seeds : list
        The ``random_state`` of each tree of the largest candidate.
    """

    def __init__(self, group: CandidateGroup) -> None:
        self.group, self.model = group, _fit_root_only(group)
        data, first = group.data.writable(may_overwrite=False), group.estimators[0]
        self.grower = TreeGrower(self.model, data.X, data.y, group.sample_weight)
        self.kinds = [
            _TreeKind(self.grower.settings(each), each.ccp_alpha)
            for each in group.estimators
        ]
        self.sizes = [getattr(each, "n_estimators", 1) for each in group.estimators]
        self.by_kind = group_by(range(len(self.kinds)), self.kinds.__getitem__)
        self.by_kind.sort(key=lambda indices: self.kinds[indices[0]].order())
        self.seeds = _tree_seeds(first, max(self.sizes))
        with estimator_errors():
            self.n_threads = effective_n_jobs(getattr(first, "n_jobs", 1))
        self._local = threading.local()

    def rounds(
        self, indices: Sequence[int], keep: Callable[[Any], T]
    ) -> Iterator[tuple[dict[_TreeKind, T], list[int]]]:
        """Grow the first tree of some candidates, then their second, and so on.

        For each round, yield what `keep` made of each kind's tree, and the candidates
        that now have all their trees. `keep` gets each distinct ``Tree`` once.
        """
        sizes = sorted({self.sizes[idx] for idx in indices})

        def tasks() -> Iterator[Callable[[], dict[_TreeKind, T]]]:
            for start, stop in zip([0, *sizes], sizes):
                kinds = (self.kinds[i] for i in indices if self.sizes[i] >= stop)
                related = group_by(dict.fromkeys(kinds), _TreeKind.other_settings)
                for seed in self.seeds[start:stop]:
                    yield partial(self._grow, seed, related, keep)

        for size, kept in enumerate(_in_order(tasks(), self.n_threads), 1):
            yield kept, [idx for idx in indices if self.sizes[idx] == size]

    def _grow(
        self,
        seed: int | np.random.RandomState,
        related: list[list[_TreeKind]],
        keep: Callable[[Any], T],
    ) -> dict[_TreeKind, T]:
        """Grow one seed's trees. Each list of `related` has equal `other_settings`."""
        weights = self.grower.row_weights(self._generator(seed))
        if weights is not None and not weights.any():
            raise CannotShare("all weights of a tree are zero")
        kept: dict[_TreeKind, T] = {}
        for pending in related:
            while pending:
                settings = pending[0].settings
                tree = self.grower.grow(settings, weights, self._generator(seed))
                served = pending
                if len(pending) > 1:
                    is_same = _gives_same_tree(tree, settings)
                    served = [kind for kind in pending if is_same(kind.settings)]
                alphas = {kind.ccp_alpha for kind in served}
                by_alpha = {a: keep(self.grower.pruned(tree, a)) for a in alphas}
                kept |= {kind: by_alpha[kind.ccp_alpha] for kind in served}
                pending = [kind for kind in pending if kind not in kept]
        return kept

    def _generator(self, seed: int | np.random.RandomState) -> np.random.RandomState:
        if isinstance(seed, np.random.RandomState):
            return copy.deepcopy(seed)
        # Making a generator takes as long as growing a small tree. Seeding is quick.
        if not hasattr(self._local, "generator"):
            self._local.generator = np.random.RandomState(0)
        self._local.generator.seed(seed)
        return self._local.generator


def _predictions(trees: _Trees, methods: tuple[str, ...]) -> Iterator[Predictions]:
    """Yield each candidate's responses as soon as its trees are grown."""
    model, evaluate = trees.model, trees.group.data.evaluate
    with estimator_errors():
        for X in evaluate:
            model.predict(X)
    inputs = [trees.grower.validated(X) for X in evaluate]

    def leaf_values(tree: Any) -> np.ndarray:
        return np.concatenate([tree.predict(X) for X in inputs])

    classes = model.classes_ if is_classifier(model) else None
    ends = np.cumsum([X.shape[0] for X in inputs])
    n_values = ends[-1] * (model.n_outputs_ if classes is None else len(classes))
    # Besides its sum, a kind of tree has predictions under way and being scored.
    n_bytes = 8 * n_values * (2 * trees.n_threads + 6)
    batch_size = max(1, int(get_config()["working_memory"] * 2**20 / n_bytes))
    for start in range(0, len(trees.by_kind), batch_size):
        batch = list(chain(*trees.by_kind[start : start + batch_size]))
        sums: dict[_TreeKind, np.ndarray] = {}
        for size, (values, complete) in enumerate(trees.rounds(batch, leaf_values), 1):
            for kind, value in values.items():
                # Trees are added in the forest's order, so the rounding is the same.
                sums[kind] = sums.get(kind, 0.0) + value
            if complete:
                means = np.array([sums[trees.kinds[idx]] for idx in complete]) / size
                parts = np.split(means, ends[:-1], axis=1)
                responses = [_responses(part, classes, methods) for part in parts]
                yield Predictions(complete, classes, responses)


def _fitted_models(trees: _Trees) -> Iterator[FittedCandidate]:
    """Yield the candidates fitted. Only those that may share trees are held at once."""
    ordered = chain(*trees.by_kind)
    for related in group_by(ordered, lambda idx: trees.kinds[idx].other_settings()):
        grown: list[dict[_TreeKind, Any]] = []
        for by_kind, complete in trees.rounds(related, lambda tree: tree):
            distinct = set(by_kind.values())
            if not grown and len(distinct) > 1:
                # Besides its values, a node takes the room of eight numbers.
                size = sum(8 * t.node_count + t.value.size for t in distinct)
                require_memory(size * len(trees.seeds), "the trees")
            grown.append(by_kind)
            for idx in complete:
                own = [each[trees.kinds[idx]] for each in grown]
                yield FittedCandidate([idx], _with_trees(trees, idx, own))


def _with_trees(trees: _Trees, idx: int, grown: list[Any]) -> BaseEstimator:
    """Return a candidate as its ``fit`` would leave it, given its ``Tree`` objects."""
    params = trees.group.estimators[idx].get_params(deep=False)
    model = shallow_copy_with(trees.model, **params)
    n_searched = trees.kinds[idx].settings.max_features
    if not hasattr(model, "estimators_"):
        return shallow_copy_with(model, tree_=grown[0], max_features_=n_searched)
    passed_on = {name: params[name] for name in model.estimator_params}
    first = shallow_copy_with(model.estimators_[0], **passed_on)
    model.estimators_ = [
        shallow_copy_with(
            first, tree_=tree, max_features_=n_searched, random_state=seed
        )
        for tree, seed in zip(grown, trees.seeds)
    ]
    return model


def _fit_root_only(group: CandidateGroup) -> BaseEstimator:
    """Return the first estimator with one unsplit tree, which validates the input."""
    first = group.estimators[0]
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
