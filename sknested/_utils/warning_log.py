"""The warnings of one fit: each issued once, and kept for the report."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from .._exceptions import LeakageError, collect_leaks, warn, warn_of_leak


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

    def add_leaks(self, messages: Iterable[str]) -> None:
        """Issue the leak warnings that were not issued before."""
        for message in messages:
            if message not in self.messages:
                self.messages.append(message)
                warn_of_leak(message)

    @contextmanager
    def collecting_leaks(self) -> Iterator[None]:
        """Pass the leak warnings of a block through `add_leaks`."""
        with collect_leaks() as leaks:
            yield
        self.add_leaks(leaks)

    @contextmanager
    def collecting_warnings(self) -> Iterator[None]:
        """Pass all warnings of a block through `warn`."""
        with warnings.catch_warnings(record=True) as raised:
            warnings.simplefilter("always")
            yield
        for warning in raised:
            self.warn(str(warning.message), warning.category)
