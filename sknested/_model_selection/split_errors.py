"""Saying why a splitter failed, with a remedy only if the cause is known."""

from typing import TYPE_CHECKING

import numpy as np

from .._utils.typing import VectorLike
from .labels import encode, has_class_labels

if TYPE_CHECKING:
    from .split import CVLevel


def explain_failure(
    error: ValueError,
    level: "CVLevel",
    n_rows: int,
    y: VectorLike | None,
    groups: VectorLike | None,
) -> ValueError:
    """Return the error to raise for one that a splitter raised on some rows."""
    splitter, argument = level.splitter, level.argument
    kind = type(splitter).__name__
    facts, most_folds = f"n_samples={n_rows}", n_rows
    if groups is not None and "Group" in kind:
        most_folds = len(encode(groups)[0])
        facts += f", {most_folds} groups"
    has_classes = False
    if "Stratified" in kind and n_rows > 0 and has_class_labels(y):
        counts = np.bincount(encode(y)[1])
        facts += f", {counts.min()} to {counts.max()} rows per class"
        most_folds = min(most_folds, counts.max())
        # A target whose values hardly repeat is a count or a measurement.
        has_classes = 2 * len(counts) <= n_rows
    # scikit-learn's repeated splitters keep n_splits in a dict.
    n_folds = getattr(splitter, "cvargs", getattr(splitter, "__dict__", {})).get(
        "n_splits"
    )

    remedy = ""
    if groups is None and "groups" in str(error):
        remedy = " Pass groups= to fit."
    elif "Stratified" in kind and not has_classes:
        plain = "GroupKFold" if "Group" in kind else "KFold"
        remedy = (
            f" {kind} needs one column of class labels that repeat. For another target "
            f"use {plain}, or pass index pairs that were drawn with a binned target."
        )
    elif "Fold" in kind and isinstance(n_folds, int) and 2 <= most_folds < n_folds:
        remedy = f" Use fewer folds in {argument}: these rows allow {most_folds}."
        if level.name == "inner":
            remedy += " Set outer_cv to keep the outer folds as they are."
    return ValueError(
        f"Cannot make the {level.name} splits with {splitter!r} ({facts}): "
        f"{str(error).rstrip('.')}.{remedy}"
    )
