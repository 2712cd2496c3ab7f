"""The warnings of one fit: each issued once, and kept for the report."""

import warnings
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager

from .._exceptions import Caught, LeakageError, catching, warn, warn_of_leak


class WarningLog:
    """Issues the warnings of sknested itself. `messages` lists those issued so far.

    `leaks` lists those that say that the outer score is not valid.
    """

    def __init__(self, on_leak: str = "raise") -> None:
        self.on_leak = on_leak
        self.messages: list[str] = []
        self.leaks: list[str] = []

    def leak(self, message: str) -> None:
        """Raise, warn or stay silent on a leak that invalidates the outer score."""
        if self.on_leak == "raise":
            raise LeakageError(message)
        if self.on_leak == "warn" and message not in self.leaks:
            self.leaks.append(message)
            self.add_leaks([message])

    def warn(self, message: str, category: type[Warning] = UserWarning) -> None:
        """Issue a warning, unless it was issued before."""
        if message not in self.messages:
            self.messages.append(message)
            warn(message, category)

    def add_leaks(
        self, messages: Iterable[str], invalidating: Container[str] = ()
    ) -> None:
        """Warn once of each leak, and list in `leaks` those that are `invalidating`."""
        for message in messages:
            if message in invalidating and message not in self.leaks:
                self.leaks.append(message)
            if message not in self.messages:
                self.messages.append(message)
                warn_of_leak(message, invalidates=message in invalidating)

    def add_caught_leaks(self, caught: Caught) -> None:
        """Pass the leaks of a block or a task through `add_leaks`."""
        self.add_leaks(caught.leaks, [m for m in caught.leaks if caught.leaks[m]])

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Pass the warnings of a block through this log, when the block ends."""
        caught, n_before = Caught(), len(self.messages)
        with catching(caught):
            # What the report says must not depend on the user's filters.
            warnings.simplefilter("always", UserWarning)
            yield
        # What the block gave to this log was caught too, so nobody has seen it yet.
        unseen = {text for text, *_ in caught.counts} | set(caught.leaks)
        self.messages[n_before:] = [
            message for message in self.messages[n_before:] if message not in unseen
        ]
        self.add_caught_leaks(caught)
        for text, category, *_ in caught.counts:
            self.warn(text, category)
