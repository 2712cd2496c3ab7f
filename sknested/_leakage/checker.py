"""A pipeline's policy on leaks, applied to its steps."""

from dataclasses import dataclass

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from .._exceptions import LeakageError, warn_of_leak
from .._utils.estimators import is_nested_search, is_search, last_step
from .._utils.typing import MatrixLike
from .batch_dependence import find_batch_statistics
from .fitted_state import find_fitted_state


@dataclass(frozen=True)
class LeakChecker:
    """Checks steps, and raises, warns or stays silent as `on_leak` says."""

    on_leak: str
    trusted: frozenset[str]

    def check_unfitted(self, name: str, step: BaseEstimator) -> None:
        """Check that a cloned step carries no fitted state."""
        if self.on_leak == "ignore" or self._trusts(name):
            return
        for part, state in find_fitted_state(name, step, set(self.trusted)):
            self._report(
                f"Step {part!r} carries fitted state through clone ({state}), which "
                "may have been learnt from the test rows. Pass the unfitted "
                "estimator, so that it is fitted on training rows only. If it was "
                "fitted on other data, keep it in a FrozenEstimator and pass "
                f"trusted=[{part!r}]."
            )

    def check_fitted(
        self, name: str, step: BaseEstimator, X: MatrixLike, output: MatrixLike | None
    ) -> None:
        """Check that a fitted step treats each row on its own."""
        if self.on_leak == "ignore" or self._trusts(name):
            return
        for part in find_batch_statistics(name, step, X, output, set(self.trusted)):
            self._report(
                f"Step {part!r} learns from the rows it transforms: its output for a "
                "row changes with the other rows in the batch, so test rows inform "
                "each other. Use a transformer that learns its statistics in fit, "
                "such as StandardScaler or SimpleImputer. If this is intended, as "
                f"for a window over earlier rows, pass trusted=[{part!r}]."
            )

    def report_closed_search(self, name: str) -> None:
        """Report a final search that earlier steps cannot be moved into."""
        if self.on_leak != "ignore" and not self._trusts(name):
            self._report(
                f"Step {name!r} is a search without an `estimator` parameter, so the "
                "steps before it cannot be refitted inside its folds and would see "
                "their test rows. Put those steps inside the search, or pass "
                f"trusted=[{name!r}]."
            )

    def check_late_search(
        self, name: str, step: BaseEstimator, *, is_last: bool
    ) -> None:
        """Warn of a search that reports scores after other steps saw all its rows."""
        if self.on_leak == "ignore" or self._trusts(name):
            return
        ends_in_search = (
            is_last and isinstance(step, Pipeline) and is_search(last_step(step))
        )
        held = step.get_params().values() if hasattr(step, "get_params") else ()
        if ends_in_search or any(map(is_nested_search, (step, *held))):
            warn_of_leak(
                f"Step {name!r} holds a search that is not the last step of this "
                "pipeline, so the steps before it have seen its test rows and its "
                "scores may be too good. Make the search itself the last step, or put "
                "those steps inside it."
            )

    def _trusts(self, name: str) -> bool:
        return any(f"{name}__".startswith(f"{outer}__") for outer in self.trusted)

    def _report(self, message: str) -> None:
        if self.on_leak == "raise":
            raise LeakageError(message)
        warn_of_leak(message)
