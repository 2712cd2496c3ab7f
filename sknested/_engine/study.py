"""What every task of one fit has in common."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .._scoring.scorers import Scorers
from .._utils.data import Dataset


@dataclass(frozen=True)
class Judge:
    """How the models of one level are scored."""

    scoring: Scorers
    error_score: Any
    train_scores: bool

    @property
    def raises(self) -> bool:
        """Whether a failure ends the search."""
        return isinstance(self.error_score, str)

    @cached_property
    def identity(self) -> tuple:
        """What decides a stored score, free of our own classes, which may change."""
        metrics = [(m.name, m.scorer, m.route) for m in self.scoring.metrics]
        return metrics, self.train_scores


@dataclass(frozen=True)
class Study:
    """The data and the scorers. `inner` is None if the search scores for itself."""

    data: Dataset
    inner: Judge | None
    outer: Judge | None
    share_work: bool
