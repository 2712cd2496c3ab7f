"""What every task of one fit has in common."""

from dataclasses import dataclass
from typing import Any

from .._dataset import Dataset
from .._metrics import Scoring


@dataclass(frozen=True)
class Judge:
    """How the models of one level are scored."""

    scoring: Scoring
    error_score: Any
    train_scores: bool

    @property
    def raises(self) -> bool:
        """Whether a failure ends the search."""
        return isinstance(self.error_score, str)


@dataclass(frozen=True)
class Study:
    """The data and the scorers. `inner` is None if the search scores for itself."""

    data: Dataset
    inner: Judge | None
    outer: Judge | None
    share_work: bool
