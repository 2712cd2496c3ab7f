"""The terms of documents, which do not depend on the fold that a document is in."""

import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import count

import numpy as np

from .base import CannotShare, estimator_errors

Analyzer = Callable[[str], Iterable[Hashable]]
# The memory that Python needs for an entry of a dict, with the headers of its objects.
_BYTES_PER_ENTRY = 200


class TermCounts:
    """The terms of each document that one analyzer has seen, with their counts.

    Terms are numbered in the order in which they were first seen.
    """

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = defaultdict(count().__next__)
        self._by_document: dict[str, tuple[bytes, bytes]] = {}
        self._sorted_terms: list = []
        self._ranks = np.empty(0, dtype=np.intc)
        self._document_bytes = 0

    @property
    def n_bytes(self) -> int:
        """An estimate of the memory that is held."""
        n_entries = len(self._numbers) + len(self._by_document)
        return self._document_bytes + _BYTES_PER_ENTRY * n_entries

    def add(self, documents: Iterable[str], analyze: Analyzer) -> None:
        """Count the terms of those documents that are new."""
        number_of = self._numbers.__getitem__
        for document in documents:
            if document not in self._by_document:
                with estimator_errors():
                    counts = Counter(iter(analyze(document)))
                terms = array("i", map(number_of, counts)).tobytes()
                self._by_document[document] = (
                    terms,
                    array("i", counts.values()).tobytes(),
                )
                self._document_bytes += 2 * len(terms) + sys.getsizeof(document)
        if len(self._numbers) > len(self._sorted_terms):
            with estimator_errors():
                self._sorted_terms = sorted(self._numbers)  # type: ignore[type-var]
            numbers = np.fromiter(map(number_of, self._sorted_terms), dtype=np.intc)
            self._ranks = np.empty_like(numbers)
            self._ranks[numbers] = np.arange(len(numbers))

    @property
    def sorted_terms(self) -> list:
        """All terms in alphabetical order."""
        return self._sorted_terms

    def rows(self, documents: Sequence[str]) -> tuple[np.ndarray, ...]:
        """Return the arrays of a CSR matrix whose columns are `sorted_terms`.

        Within a row, terms are in the order of their first occurrence.
        """
        if not documents:
            raise CannotShare("there are no documents")
        terms, counts = zip(*map(self._by_document.__getitem__, documents))
        ends = np.cumsum([0, *map(len, terms)]) // np.dtype(np.intc).itemsize
        if ends[-1] > np.iinfo(np.int32).max:
            raise CannotShare("the counts need 64-bit indices")
        numbers, values = (np.frombuffer(b"".join(b), np.intc) for b in (terms, counts))
        return values, self._ranks[numbers], ends.astype(np.int32)
