"""The standard error of a pooled score, from leaving out each block of rows."""

from collections.abc import Sequence

import numpy as np

from .intervals import StandardError, UndefinedError

MAX_BLOCKS = 200


def assign_blocks(units: np.ndarray, max_blocks: int, is_ordered: bool) -> np.ndarray:
    """Return each row's block, given the integer code of its unit.

    Each unit is a block, unless there are more than `max_blocks`. A block then holds
    consecutive units if `is_ordered`, and otherwise a seeded random choice.
    """
    distinct, codes = np.unique(units, return_inverse=True)
    n_units = len(distinct)
    if n_units <= max_blocks:
        return codes
    blocks = np.arange(n_units) * max_blocks // n_units
    if not is_ordered:
        blocks = np.random.RandomState(0).permutation(blocks)
    return blocks[codes]


def jackknife_error(
    left_out: Sequence[np.ndarray], factor: float = 2.0
) -> StandardError:
    """Return the standard error, given each repeat's scores without each block.

    The jackknife sees only how test rows vary. Its variance is multiplied by `factor`,
    to allow for the variation of the model. A few dominant blocks lower the degrees of
    freedom. Repeats reuse the same rows, so their variances are averaged.
    """
    if min(map(len, left_out)) < 2:
        raise UndefinedError("the score rests on a single row or group")
    if not all(np.isfinite(scores).all() for scores in left_out):
        raise UndefinedError("the score is not defined without one row or group")
    n_blocks = float(np.mean([len(scores) for scores in left_out]))
    deviations = np.concatenate([scores - scores.mean() for scores in left_out])
    largest = np.abs(deviations).max()
    if largest <= 1e-13 * max(np.abs(scores).max() for scores in left_out):
        return StandardError(0.0, n_blocks - 1)
    # Dividing first keeps the fourth powers in range.
    squares = (deviations / largest) ** 2
    second, fourth = squares.sum() / len(left_out), (squares**2).sum() / len(left_out)
    excess = fourth - second**2 / n_blocks
    freedom = min(n_blocks - 1, 2 * second**2 / excess if excess > 0 else np.inf)
    error = largest * np.sqrt(factor * second * (n_blocks - 1) / n_blocks)
    return StandardError(float(error), float(freedom))
