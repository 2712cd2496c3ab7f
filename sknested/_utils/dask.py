"""Sending the data to each worker of a Dask cluster once."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from joblib.parallel import ParallelBackendBase

if TYPE_CHECKING:
    from distributed import Client

Held = TypeVar("Held")


def dask_client(backend: ParallelBackendBase) -> "Client | None":
    """Return the client behind a joblib backend, or None if it is not Dask's."""
    is_dask = any(c.__name__ == "DaskDistributedBackend" for c in type(backend).__mro__)
    return backend.client if is_dask else None


@dataclass(frozen=True)
class Broadcast(Generic[Held]):
    """A small handle to an object that every worker holds."""

    name: str
    local: Held | None = None

    def __reduce__(self) -> tuple:
        return type(self), (self.name,)

    @classmethod
    @contextmanager
    def send(cls, shared: Held, client: "Client") -> Iterator["Broadcast[Held]"]:
        """Keep an object on all workers for the length of a block.

        Scattered data is lost if its worker dies. A plugin is kept by the scheduler,
        which also gives it to workers that restart or join later.
        """
        from distributed import WorkerPlugin

        class Holder(WorkerPlugin):
            def __init__(self, held: Held) -> None:
                self.held = held

        name = f"sknested-{uuid.uuid4().hex}"
        client.register_plugin(Holder(shared), name=name)
        try:
            yield cls(name, shared)
        finally:
            # A worker that died or restarted must not cost the user the results.
            with suppress(OSError, KeyError):
                client.unregister_worker_plugin(name)

    def get(self) -> Held:
        """Return the object. With one worker left, joblib runs tasks locally."""
        if self.local is not None:
            return self.local
        from distributed import get_worker

        return vars(get_worker().plugins[self.name])["held"]
