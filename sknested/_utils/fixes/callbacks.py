"""The callbacks that scikit-learn has from 1.9 on."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from sklearn.base import BaseEstimator

from ..typing import MatrixLike, VectorLike

try:
    from sklearn.callback import CallbackSupportMixin as CallbackSupport
except ImportError:  # pragma: no cover

    class CallbackSupport:  # type: ignore[no-redef]
        """Adds nothing where scikit-learn has no callbacks."""


def has_callbacks(estimator: BaseEstimator) -> bool:
    """Tell whether callbacks are registered on an estimator."""
    return bool(getattr(estimator, "_skl_callbacks", None))


@contextmanager
def callback_task(
    estimator: BaseEstimator, n_subtasks: int, X: MatrixLike, y: VectorLike | None
) -> Iterator[Callable[..., AbstractContextManager[None]]]:
    """Report a fit to the estimator's callbacks.

    Yields ``subtask(name, child=None)``, a context manager to enter once per
    subtask. Callbacks that propagate are handed on to ``child``.
    """
    has_listeners = has_callbacks(estimator) or hasattr(
        estimator, "_parent_callback_ctx"
    )
    if not (has_listeners and hasattr(estimator, "_init_callback_context")):
        yield lambda name, child=None: nullcontext()
        return
    root = estimator._init_callback_context(max_subtasks=n_subtasks)

    @contextmanager
    def subtask(name: str, child: BaseEstimator | None = None) -> Iterator[None]:
        context = root.subcontext(task_name=name)
        listens = hasattr(child, "set_callbacks")
        with context.propagate_callback_context(child) if listens else nullcontext():
            context.call_on_fit_task_begin(estimator=estimator)
            yield
            context.call_on_fit_task_end(estimator=estimator)

    root.call_on_fit_task_begin(estimator=estimator, X=X, y=y)
    yield subtask
    root.call_on_fit_task_end(estimator=estimator, X=X, y=y)


@contextmanager
def callback_progress(
    estimator: BaseEstimator, X: MatrixLike, y: VectorLike | None
) -> Iterator[Callable[[float], None] | None]:
    """Yield a function that reports the fraction of a fit that is done, or None.

    The number of fits is not known when a task has to be announced, so each
    subtask stands for one percent.
    """
    n_reported = 0
    with callback_task(estimator, 100, X, y) as subtask:

        def report(fraction: float) -> None:
            nonlocal n_reported
            while n_reported < int(100 * fraction):
                n_reported += 1
                with subtask("percent"):
                    pass

        yield (
            (lambda fraction: report(min(fraction, 0.99)))
            if has_callbacks(estimator)
            else None
        )
        report(1.0)
