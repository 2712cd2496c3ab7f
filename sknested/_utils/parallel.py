"""Running tasks under one budget of workers, with results as they arrive."""

import os
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import joblib
from sklearn.utils.parallel import Parallel, delayed

from .._exceptions import collect_leaks
from .dask import Broadcast, dask_client
from .warning_log import WarningLog

# With this many tasks per worker, sending them one by one costs more than it evens out.
_TASKS_WORTH_BATCHING = 100


Shared = TypeVar("Shared")
Shared_contra = TypeVar("Shared_contra", contravariant=True)
Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)


class Task(Protocol[Shared_contra, Result_co]):
    """A piece of work that can be sent to another process."""

    def run(self, shared: Shared_contra) -> Result_co:
        """Do the work, given what all tasks have in common."""


class _Reply(NamedTuple):
    position: int
    result: Any
    leaks: list[str]
    warnings: list[tuple[str, type[Warning], str, int]]


_INTERPRETER = uuid.uuid4()


def _process() -> tuple[uuid.UUID, int]:
    return _INTERPRETER, os.getpid()


def _execute(
    position: int, task: Any, shared: Any, caller: Any, is_parallel: bool
) -> _Reply:
    with ExitStack() as stack:
        if is_parallel:
            # The workers are the whole budget; a model's own n_jobs adds none.
            stack.enter_context(joblib.parallel_config(backend="sequential"))
        raised = []
        if caller != _process():
            raised = stack.enter_context(warnings.catch_warnings(record=True))
        # Scores that these concern are NaN, of which the user is told once.
        warnings.filterwarnings("ignore", r"R\^2 score is not well-defined")
        warnings.filterwarnings("ignore", "Only one class is present in y_true")
        leaks = stack.enter_context(collect_leaks())
        result = task.run(shared.get() if isinstance(shared, Broadcast) else shared)
    issued = ((str(w.message), w.category, w.filename, w.lineno) for w in raised)
    return _Reply(position, result, leaks, list(dict.fromkeys(issued)))


class Workers(Generic[Shared]):
    """Calls ``task.run(shared)`` for each task. Use it as a context manager.

    Warnings from other processes are issued again in this one. `leaks` lists the
    leak warnings of all finished tasks.
    """

    def __init__(
        self,
        shared: Shared,
        notes: WarningLog,
        n_jobs: int | None,
        pre_dispatch: int | str = "2*n_jobs",
    ) -> None:
        self.local, self.notes = shared, notes
        self.shared: Shared | Broadcast = shared
        self.options = {"n_jobs": n_jobs, "pre_dispatch": pre_dispatch}
        self.backend = joblib.parallel.get_active_backend()[0]
        self.count = joblib.effective_n_jobs(Parallel(n_jobs).n_jobs)
        self.leaks: list[str] = []
        self._issued: set[tuple] = set()
        self._cleanup = ExitStack()

    def __enter__(self) -> "Workers":
        client = dask_client(self.backend)
        if client is not None and self.count > 1:
            self.shared = self._cleanup.enter_context(
                Broadcast.send(self.shared, client)
            )
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def run(
        self, tasks: Sequence[Task[Shared, Result]]
    ) -> Iterator[tuple[int, Result]]:
        """Yield each task's position and result, in the order of finishing."""
        if not tasks:
            return
        streams = self.count == 1 or self.backend.supports_return_generator
        parallel = Parallel(
            **self.options,
            return_as="generator_unordered" if streams else "list",
            batch_size="auto" if len(tasks) > _TASKS_WORTH_BATCHING * self.count else 1,
        )
        replies = parallel(
            delayed(_execute)(position, task, self.shared, _process(), self.count > 1)
            for position, task in enumerate(tasks)
        )
        self._cleanup.callback(_cancel, replies)
        for reply in replies:
            yield reply.position, self._receive(reply)

    def run_here(self, task: Task[Shared, Result]) -> Result:
        """Return the result of a task that is run in the calling process."""
        return self._receive(_execute(0, task, self.local, _process(), False))

    def _receive(self, reply: _Reply) -> Any:
        self.leaks += [leak for leak in reply.leaks if leak not in self.leaks]
        self.notes.add_leaks(reply.leaks)
        for issued in reply.warnings:
            if issued not in self._issued:
                self._issued.add(issued)
                _reissue(*issued)
        return reply.result


def _reissue(text: str, category: type[Warning], filename: str, line: int) -> None:
    try:
        warning = category(text)
    except TypeError:  # a class with arguments of its own
        warning = UserWarning(f"{category.__name__}: {text}")
    warnings.warn_explicit(warning, type(warning), filename, line)


def _cancel(replies: Any) -> None:
    with warnings.catch_warnings():
        # joblib remarks on unused results, which would bury the actual error.
        warnings.simplefilter("ignore")
        if hasattr(replies, "close"):
            replies.close()
