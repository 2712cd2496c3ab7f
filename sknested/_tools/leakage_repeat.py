"""One repeat of a leakage curve: a draw of rows, scored with and without the leak."""

import copy
from dataclasses import dataclass
from math import ceil
from numbers import Real
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .._engine.nested_cv import fit_search
from .._model_selection.labels import encode
from .._utils.data import Dataset
from .._utils.estimators import is_sampler, is_search
from .._utils.indexing import copy_data, take_rows
from .._utils.steps import fit_inner_step
from .._utils.typing import Scorer

MODES = ("train_only", "fit_on_all")


class CurveSetup(NamedTuple):
    """What all repeats have in common. The steps are not fitted."""

    steps: list[BaseEstimator]
    scorer: Scorer
    data: Dataset


class _Draw(NamedTuple):
    """The indices of the rows in each part."""

    new: np.ndarray
    test: np.ndarray
    train: np.ndarray


class PartSizes(NamedTuple):
    """The number of rows in each part."""

    new: int
    test: int
    train: int

    @classmethod
    def of(
        cls, size: float, n_rows: int, test_size: float, new_size: float
    ) -> "PartSizes":
        """Divide a number of rows, or a fraction of `n_rows`, into the three parts."""
        is_fraction = isinstance(size, float | np.floating) and 0 < size <= 1
        if not (is_fraction or (isinstance(size, Real) and float(size).is_integer())):
            raise ValueError(
                "sizes must be numbers of rows or fractions up to 1.0, but one is "
                f"{size!r}."
            )
        total = round(size * n_rows) if is_fraction else int(size)
        if total > n_rows:
            raise ValueError(f"The size {size} is too large: X has {n_rows} rows.")
        new = ceil(new_size * total)
        test = ceil(test_size * (total - new))
        sizes = cls(new, test, total - new - test)
        if min(sizes) < 2:
            raise ValueError(
                f"The size {size} is too small for this test_size and new_size: it "
                f"leaves {sizes.train} training, {test} test and {new} new rows, and "
                "each part needs at least 2."
            )
        return sizes

    def draw(self, data: Dataset, rng: np.random.Generator) -> _Draw:
        """Draw parts of these sizes, or as near to them as whole groups allow."""
        rows, ends = rng.permutation(data.n_rows), np.cumsum(self)
        if "groups" in data.params:
            names, codes = encode(data.params["groups"])
            rank = rng.permutation(len(names))[codes]
            rows = rows[np.argsort(rank[rows], kind="stable")]
            group_ends = np.cumsum(np.bincount(rank))
            ends = group_ends[np.abs(group_ends[:, None] - ends).argmin(axis=0)]
            if len(set(ends)) < 3:
                raise ValueError(
                    "the groups are too large or too few to give each of the three "
                    "parts a whole group."
                )
        return _Draw(*np.split(rows, ends)[:3])


@dataclass(frozen=True)
class Repeat:
    """A task that draws rows once, and fits the steps in each mode."""

    sizes: PartSizes
    seed: int

    def run(self, setup: CurveSetup) -> np.ndarray | str:
        """Return each mode's test and new-data score, or why there are none."""
        try:
            rng = np.random.default_rng([self.seed, sum(self.sizes)])
            draw = self.sizes.draw(setup.data, rng)
            scores = [
                _fit_and_score(_seeded(setup.steps, self.seed), setup, draw, mode)
                for mode in MODES
            ]
        except ValueError as error:
            return str(error).strip()
        if not np.isfinite(scores).all():
            return "a score is NaN or infinite."
        return np.array(scores)


def _seeded(steps: list[BaseEstimator], seed: int) -> list[BaseEstimator]:
    """Return copies of the steps, with the seed for every unset ``random_state``."""
    # Deep copies, since clone hands back the caller's own frozen steps.
    steps = copy.deepcopy(steps)
    for step in steps:
        params = step.get_params() if hasattr(step, "get_params") else {}
        for estimator in (step, *params.values()):
            if getattr(estimator, "__dict__", {}).get("random_state", 0) is None:
                estimator.random_state = int(seed)
    return steps


def _fit_and_score(
    steps: list[BaseEstimator], setup: CurveSetup, draw: _Draw, mode: str
) -> list:
    """Fit the steps in place, and return the test score and the new-data score."""
    data, (new, test, train) = setup.data, draw
    X, y, params = data.subset(train)
    X_both, y_both, _ = data.subset(np.concatenate([train, test]))
    X_test, X_new, is_resampled = data.subset(test).X, data.subset(new).X, False
    for step in steps[:-1]:
        if is_sampler(step):
            _, X, y = fit_inner_step(step, X, y, {})
            is_resampled = True
            continue
        if mode == "fit_on_all":
            _, X_both, _ = fit_inner_step(step, X_both, y_both, {})
            X = (
                step.transform(X)
                if is_resampled
                else take_rows(X_both, np.arange(len(train)))
            )
            X_test = take_rows(X_both, len(train) + np.arange(len(test)))
        else:
            _, X, _ = fit_inner_step(step, X, y, {})
            X_test = step.transform(X_test)
        X_new = step.transform(X_new)
    model = steps[-1]
    if is_search(model):
        model = fit_search(model, X, y, {} if is_resampled else params)
    else:
        model.fit(X, y)
    return [
        setup.scorer(model, copy_data(Xt), take_rows(data.y, rows))
        for Xt, rows in ((X_test, test), (X_new, new))
    ]
