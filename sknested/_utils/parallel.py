"""Running tasks under one budget of workers, with results as they arrive."""

# scikit-learn pickles a function's annotations with each task, so they must be text.
from __future__ import annotations

import traceback
import warnings
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar, cast

import joblib
from sklearn.utils.parallel import Parallel, delayed

from .._exceptions import Caught, catching, counting_hook
from .code_references import Code, code_sent_with, dumps, loads, sends_code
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


def _run_task(task: Task[Shared, Result], shared: Shared, caught: Caught) -> Result:
    """Return a task's result, and add its warnings to `caught`."""
    with catching(caught):
        # Scores that these concern are NaN, of which the user is told once.
        warnings.filterwarnings("ignore", r"R\^2 score is not well-defined")
        warnings.filterwarnings("ignore", "Only one class is present in y_true")
        return task.run(shared)


@dataclass
class _Reply(Generic[Result]):
    """What a worker returns: a task's result or its error, and its warnings."""

    task_idx: int
    result: Result | None = None
    error: Exception | None = None
    caught: Caught = field(default_factory=Caught)


class WorkerError(Exception):
    """A task failed. The arguments are the worker's traceback and its reply."""

    def __str__(self) -> str:
        return f"in a worker:\n{self.args[0]}"


def _run_in_worker(
    task_idx: int,
    task_and_code: tuple[Task[Shared, Result], list[Code]] | bytes,
    shared_and_code: tuple[Shared, list[Code]] | Broadcast[tuple[Shared, list[Code]]],
) -> _Reply[Result] | bytes:
    """Run a task, and return its reply, pickled if it may hold the user's code.

    Each object arrives in one tuple with its code, so that they are pickled together.
    """
    if isinstance(shared_and_code, Broadcast):
        shared_and_code = shared_and_code.get()
    if isinstance(task_and_code, bytes):
        task_and_code = cast(tuple, loads(task_and_code, []))
    (task, task_code), (shared, shared_code) = task_and_code, shared_and_code
    reply: _Reply[Result] = _Reply(task_idx)
    failure = None
    try:
        # The workers are the whole budget; a model's own n_jobs adds none.
        with joblib.parallel_config(backend="sequential"):
            reply.result = _run_task(task, shared, reply.caught)
    except Exception as error:
        reply.error, failure = error, traceback.format_exc()
    code = shared_code + task_code
    message = dumps(reply, code) if code else reply
    if failure is not None:
        # Raised, so that joblib stops the other tasks.
        raise WorkerError(failure, message)
    return message


class Workers(Generic[Shared]):
    """Calls ``task.run(shared)`` for each task. Use it as a context manager.

    When the block ends, each distinct warning of the tasks is shown once, with its
    count. Leak warnings go to `log` at once. `count` is the number of workers. Results
    and errors hold the caller's own classes and functions.
    """

    def __init__(
        self,
        shared: Shared,
        log: WarningLog,
        n_jobs: int | None,
        pre_dispatch: int | str = "2*n_jobs",
    ) -> None:
        self.count: int = joblib.effective_n_jobs(Parallel(n_jobs).n_jobs)
        self._shared, self._log = shared, log
        self._options = {"n_jobs": n_jobs, "pre_dispatch": pre_dispatch}
        self._backend = joblib.parallel.get_active_backend()[0]
        self._caught = Caught()
        self._cleanup = ExitStack()

    def __enter__(self) -> Workers[Shared]:
        if self.count > 1:
            self._shared_code = self._code_in(self._shared)
            pair = self._shared, self._shared_code
            self._sent: tuple | Broadcast[tuple] = pair
            if (client := dask_client(self._backend)) is not None:
                self._sent = self._cleanup.enter_context(Broadcast.send(pair, client))
            self._cleanup.enter_context(counting_hook())
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()
        self._caught.show_counts()

    @property
    def leaks(self) -> list[str]:
        """The leak warnings of the tasks so far."""
        return list(self._caught.leaks)

    def run(
        self, tasks: Sequence[Task[Shared, Result]]
    ) -> Iterator[tuple[int, Result]]:
        """Yield each task's index and result, in the order of finishing."""
        if self.count == 1 or not tasks:
            return ((idx, self.run_here(task)) for idx, task in enumerate(tasks))
        return self._run_in_parallel(tasks)

    def run_here(self, task: Task[Shared, Result]) -> Result:
        """Return the result of a task that is run in the calling process."""
        result = _run_task(task, self._shared, self._caught)
        self._log.add_caught_leaks(self._caught)
        return result

    def _run_in_parallel(
        self, tasks: Sequence[Task[Shared, Result]]
    ) -> Iterator[tuple[int, Result]]:
        streams = self._backend.supports_return_generator
        parallel = Parallel(
            **self._options,
            return_as="generator_unordered" if streams else "list",
            batch_size="auto" if len(tasks) > _TASKS_WORTH_BATCHING * self.count else 1,
        )
        code = self._code_in(tasks)
        try:
            messages = parallel(
                delayed(_run_in_worker)(task_idx, self._pack(task, code), self._sent)
                for task_idx, task in enumerate(tasks)
            )
            self._cleanup.callback(_cancel, messages)
            for message in messages:
                reply = self._receive(message, code)
                yield reply.task_idx, cast(Result, reply.result)
            return
        except WorkerError as failure:
            error = cast(Exception, self._receive(failure.args[1], code).error)
            if error.__traceback__ is None:  # lost on the way from another process
                error.__cause__ = WorkerError(failure.args[0])
        raise error

    def _pack(self, task: Task[Shared, Result], code: list[Code]) -> tuple | bytes:
        """Return a task with its code, as it is handed to joblib."""
        if code and isinstance(self._sent, Broadcast):
            # Dask's scheduler unpickles what it is given, often in this very process.
            return dumps((task, code), [])
        return task, code

    def _code_in(self, value: object) -> list[Code]:
        return code_sent_with(value) if sends_code(self._backend) else []

    def _receive(self, message: _Reply | bytes, task_code: list[Code]) -> _Reply:
        """Return a worker's reply, and take over its warnings."""
        if isinstance(message, bytes):
            message = cast(_Reply, loads(message, self._shared_code + task_code))
        self._caught.counts.update(message.caught.counts)
        self._caught.leaks.update(message.caught.leaks)
        self._log.add_caught_leaks(self._caught)
        return message


def _cancel(messages: Iterable[_Reply | bytes]) -> None:
    """Stop the tasks that joblib has not finished."""
    if isinstance(messages, Generator):
        with warnings.catch_warnings():
            # joblib remarks on unused results, which would bury the actual error.
            warnings.simplefilter("ignore")
            messages.close()
