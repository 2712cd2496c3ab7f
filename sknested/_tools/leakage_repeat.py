"""One repeat of a leakage curve: a draw of rows, scored in both modes."""

import copy
from dataclasses import dataclass
from math import ceil
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._engine.nested_cv import fit_search
from .._model_selection.split_checks import encode
from .._utils.data import Dataset
from .._utils.estimators import is_sampler, is_search
from .._utils.indexing import copy_data, take_rows
from .._utils.steps import fit_inner_step

MODES = ("train_only", "fit_on_all")


class Parts(NamedTuple):
    """Numbers of rows."""

    new: int
    test: int
    train: int

    @classmethod
    def of(cls, size: Any, n_rows: int, test_size: float, new_size: float) -> "Parts":
        is_share = isinstance(size, float | np.floating) and 0 < size <= 1
        if not (is_share or (isinstance(size, Real) and float(size).is_integer())):
            raise ValueError(
                "sizes must be numbers of rows or shares up to 1.0, but one is "
                f"{size!r}."
            )
        total = round(size * n_rows) if is_share else int(size)
        if total > n_rows:
            raise ValueError(
                f"The size {size} is too large: X has {n_rows} rows. Use at most that."
            )
        new = ceil(new_size * total)
        test = ceil(test_size * (total - new))
        parts = cls(new, test, total - new - test)
        if min(parts) < 2:
            raise ValueError(
                f"The size {size} is too small: it leaves {parts.train} training, "
                f"{test} test and {new} new rows, and each part needs at least 2. Use "
                "larger sizes."
            )
        return parts

    def draw(self, data: Dataset, rng: np.random.Generator) -> list[np.ndarray]:
        """Return the new, the test and the training rows."""
        rows, ends = rng.permutation(data.n_rows), np.cumsum(self)
        if "groups" in data.params:
            names, codes = encode(data.params["groups"])
            rank = rng.permutation(len(names))[codes]
            rows = rows[np.argsort(rank[rows], kind="stable")]
            borders = np.cumsum(np.bincount(rank))
            ends = borders[np.abs(borders[:, None] - ends).argmin(axis=0)]
            if len(set(ends)) < 3:
                raise ValueError(
                    "it does not hold a whole group for each of the three parts"
                )
        return np.split(rows, ends)[:3]


@dataclass(frozen=True)
class Repeat:
    """A task that returns test and new-data scores by mode, and why they may be NaN."""

    parts: Parts
    seed: int

    def run(self, shared: tuple) -> tuple[np.ndarray, str]:
        steps, scorer, data = shared
        try:
            rng = np.random.default_rng([self.seed, sum(self.parts)])
            rows = self.parts.draw(data, rng)
            scores = [
                _score(_seeded(steps, self.seed), scorer, data, *rows, leak=leak)
                for leak in (False, True)
            ]
        except ValueError as error:
            return np.full((2, 2), np.nan), str(error).strip()
        return np.array(scores), "the metric is not defined on so few rows"


def _seeded(steps: list[Any], seed: int) -> list[Any]:
    # Deep copies, since clone hands back the caller's own frozen steps.
    steps = copy.deepcopy(steps)
    for step in steps:
        settings = step.get_params() if hasattr(step, "get_params") else {}
        for holder in (step, *settings.values()):
            if getattr(holder, "__dict__", {}).get("random_state", 0) is None:
                holder.random_state = int(seed)
    return steps


def _score(
    steps: list[Any],
    scorer: Any,
    data: Dataset,
    new: Any,
    test: Any,
    train: Any,
    *,
    leak: bool,
) -> list[float]:
    """Return the test score and the new-data score of one fit."""
    X, y, params = data.subset(train)
    pool, pool_y, _ = data.subset(np.concatenate([train, test]))
    X_test, X_new, is_resampled = data.subset(test).X, data.subset(new).X, False
    for step in steps[:-1]:
        if is_sampler(step):
            _, X, y = fit_inner_step(step, X, y, {})
            is_resampled = True
            continue
        if leak:
            _, pool, _ = fit_inner_step(step, pool, pool_y, {})
            X = (
                step.transform(X)
                if is_resampled
                else take_rows(pool, np.arange(len(train)))
            )
            X_test = take_rows(pool, len(train) + np.arange(len(test)))
        else:
            _, X, _ = fit_inner_step(step, X, y, {})
            X_test = step.transform(X_test)
        X_new = step.transform(X_new)
    model = steps[-1]
    groups = {} if is_resampled else params
    if is_search(model):
        model = fit_search(model, X, y, groups)
    else:
        model.fit(X, y)
    return [
        scorer(model, copy_data(Xt), take_rows(data.y, r))
        for Xt, r in ((X_test, test), (X_new, new))
    ]
