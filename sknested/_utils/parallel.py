"""Running tasks under one budget of workers, with results as they arrive."""

# scikit-learn pickles a function's annotations with each task, so they must be text.
from __future__ import annotations

import traceback
import uuid
import warnings
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeAlias, TypeVar

import joblib
from sklearn.utils.parallel import Parallel, delayed

from .._exceptions import Caught, catching, counting_hook
from .code_references import Code, Parcel, code_held_by, unpack
from .estimators import is_instance_of
from .warning_log import WarningLog

if TYPE_CHECKING:
    from distributed import Client

# With this many tasks per worker, sending them one by one costs more than it evens out.
_TASKS_WORTH_BATCHING = 100

Shared = TypeVar("Shared")
Shared_contra = TypeVar("Shared_contra", contravariant=True)
Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)
# What all tasks share, with the classes and functions in it.
_Sent: TypeAlias = tuple[object, list[Code]]
# A task's index, and a parcel with its result or its error, and its warnings.
_Reply: TypeAlias = tuple[int, Parcel | bytes]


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


class WorkerError(Exception):
    """A task failed. The arguments are the worker's traceback and its reply."""

    def __str__(self) -> str:
        return f"in a worker:\n{self.args[0]}"


def _run_in_worker(
    task_idx: int, parcel: Parcel | bytes, sent: _Sent | _Broadcast
) -> _Reply:
    """Run the task in `parcel`."""
    shared, shared_code = sent.get() if isinstance(sent, _Broadcast) else sent
    task, task_code = unpack(parcel)
    caught, code = Caught(), shared_code + task_code
    try:
        # The workers are the whole budget; a model's own n_jobs adds none.
        with joblib.parallel_config(backend="sequential"):
            return task_idx, Parcel((_run_task(task, shared, caught), caught), code)
    except Exception as error:
        failure = traceback.format_exc(), (task_idx, Parcel((error, caught), code))
    # Raised, so that joblib stops the other tasks.
    raise WorkerError(*failure)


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
            self._shared_code = code_held_by(self._shared)
            self._sent: _Sent | _Broadcast = self._shared, self._shared_code
            if is_instance_of(self._backend, "joblib.DaskDistributedBackend"):
                broadcast = _broadcasting(self._sent, self._backend.client)
                self._sent = self._cleanup.enter_context(broadcast)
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
        parcels = [Parcel(task) for task in tasks]
        try:
            replies = parallel(
                delayed(_run_in_worker)(task_idx, parcel, self._sent)
                for task_idx, parcel in enumerate(parcels)
            )
            self._cleanup.callback(_cancel, replies)
            for reply in replies:
                yield reply[0], self._receive(reply, parcels)
            return
        except WorkerError as failure:
            error = self._receive(failure.args[1], parcels)
            if error.__traceback__ is None:  # lost on the way from another process
                error.__cause__ = WorkerError(failure.args[0])
        raise error

    def _receive(self, reply: _Reply, parcels: list[Parcel]) -> Any:
        """Return the result or the error in a reply, and take over its warnings."""
        task_idx, parcel = reply
        code = self._shared_code + parcels[task_idx].copied
        (outcome, caught), _ = unpack(parcel, code)
        self._caught.counts.update(caught.counts)
        self._caught.leaks.update(caught.leaks)
        self._log.add_caught_leaks(self._caught)
        return outcome


def _cancel(replies: Iterable[_Reply]) -> None:
    """Stop the tasks that joblib has not finished."""
    if isinstance(replies, Generator):
        with warnings.catch_warnings():
            # joblib remarks on unused results, which would bury the actual error.
            warnings.simplefilter("ignore")
            replies.close()


@dataclass(frozen=True)
class _Broadcast:
    """A small handle to what every worker of a Dask cluster holds."""

    name: str
    local: _Sent | None = None

    def __reduce__(self) -> tuple:
        return type(self), (self.name,)

    def get(self) -> _Sent:
        """Return what is held. With one worker left, joblib runs tasks locally."""
        from distributed import get_worker

        return self.local or vars(get_worker().plugins[self.name])["held"]


@contextmanager
def _broadcasting(sent: _Sent, client: Client) -> Iterator[_Broadcast]:
    """Keep what all tasks share on all workers, for the length of a block.

    Scattered data is lost if its worker dies. A plugin is kept by the scheduler,
    which also gives it to workers that restart or join later.
    """
    from distributed import WorkerPlugin

    class Holder(WorkerPlugin):
        def __init__(self, held: _Sent) -> None:
            self.held = held

    name = f"sknested-{uuid.uuid4().hex}"
    client.register_plugin(Holder(sent), name=name)
    try:
        yield _Broadcast(name, sent)
    finally:
        # A worker that died or restarted must not cost the user the results.
        with suppress(OSError, KeyError):
            client.unregister_worker_plugin(name)
