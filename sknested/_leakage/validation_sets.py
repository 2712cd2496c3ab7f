"""Noticing validation sets, passed as fit parameters, that hold rows of `X`."""

from typing import Any

from .._exceptions import warn_of_leak
from .training_rows import TrainingFingerprints


def warn_if_validating_on_training_rows(X: Any, params: dict[str, Any]) -> None:
    """Warn for each ``eval_set`` or ``X_val`` that shares rows with `X`."""
    for name, value in params.items():
        keyword = name.rpartition("__")[2]
        if keyword not in ("eval_set", "eval_X", "X_val") or value is None:
            continue
        if keyword == "eval_set":
            pairs = value if isinstance(value, list) else [value]
            tables = [pair[0] for pair in pairs if isinstance(pair, tuple | list)]
        else:
            tables = list(value) if isinstance(value, tuple) else [value]
        seen = TrainingFingerprints.of(X)
        if seen and any(seen.share_in(table, allow_all=False) for table in tables):
            warn_of_leak(
                f"{name} holds rows of X. It is passed whole to every fit, so models "
                "are steered by rows that they are then tested on. Take it from "
                "rows outside X, or let the estimator split off its own, as with "
                "validation_fraction."
            )
