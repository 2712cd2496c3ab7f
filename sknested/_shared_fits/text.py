"""Text vectorizers: one count per training set serves every filter and weighting.

Each document is split into terms once for all folds. The vocabulary and the weights
come from the training documents alone.
"""

import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import count

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.feature_extraction.text import (
    CountVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)

from .._utils.estimators import shallow_copy_with
from .._utils.fixes.estimators import clone_configured
from .._utils.fixes.models import check_vectorizer, store_tfidf
from .._utils.typing import MatrixLike
from .base import (
    CandidateGroup,
    CannotShare,
    FittedCandidate,
    SharedFit,
    estimator_errors,
)

_FILTERS = ("max_df", "min_df", "max_features")
_WEIGHTING = ("norm", "use_idf", "smooth_idf", "sublinear_tf")
# A user's function has to give the same terms twice for this many documents.
_N_REPEATED = 10
# The memory that Python needs for an entry of a dict, with the headers of its objects.
_BYTES_PER_ENTRY = 200

Analyzer = Callable[[str], Iterable[Hashable]]


class VectorizerCounts(SharedFit):
    """Serves ``CountVectorizer`` and ``TfidfVectorizer``."""

    parameters = (*_FILTERS, "binary", *_WEIGHTING)
    fit_params = ()
    min_candidates = 1

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate]:
        first = group.estimators[0]
        if not group.data.transforms:
            raise CannotShare("the vectorizer is the last step")
        if first.input != "content" or first.vocabulary is not None:
            raise CannotShare("it reads files, or its vocabulary is fixed")
        if type(first) is TfidfVectorizer and first.dtype not in (
            np.float64,
            np.float32,
        ):
            raise CannotShare("dtype is neither float64 nor float32")
        return _vectorize(group)


def _vectorize(group: CandidateGroup) -> Iterator[FittedCandidate]:
    """Yield a fitted vectorizer with its outputs for each distinct result."""
    # A user's function may be an object that changes when it is called.
    template = clone_configured(group.estimators[0])
    counts = _FoldCounts(group, template)
    alike: dict[Hashable, list[int]] = {}
    kept_terms: dict[Hashable, np.ndarray] = {}
    key: Hashable
    for idx, estimator in enumerate(group.estimators):
        with group.may_decline():
            kept = counts.select(estimator)
            weighting = [getattr(estimator, n, None) for n in ("binary", *_WEIGHTING)]
            # Only a scorer that gets the model could tell equal results apart.
            key = idx if group.data.scorer_gets_model else (kept.tobytes(), *weighting)
            alike.setdefault(key, []).append(idx)
            kept_terms[key] = kept
    for key, indices in alike.items():
        settings = vars(group.estimators[indices[0]])
        own = {n: settings[n] for n in VectorizerCounts.parameters if n in settings}
        columns = np.flatnonzero(kept_terms[key])
        model = shallow_copy_with(
            template, vocabulary_=counts.vocabulary(columns), **own
        )
        outputs = [matrix[:, columns] for matrix in counts.matrices]
        if model.binary:
            for matrix in outputs:
                matrix.data.fill(1)
        if type(model) is TfidfVectorizer:
            tfidf = TfidfTransformer(**{name: own[name] for name in _WEIGHTING})
            with estimator_errors():
                tfidf.fit(outputs[0])
                outputs = [tfidf.transform(matrix, copy=False) for matrix in outputs]
            store_tfidf(model, tfidf)
        yield FittedCandidate(indices, model, outputs[0], outputs[1:])


class _FoldCounts:
    """Counts of the training set's terms, in the training and the evaluation sets.

    The columns of `matrices` are in alphabetical order.
    """

    def __init__(self, group: CandidateGroup, vectorizer: CountVectorizer) -> None:
        all_terms, (train, *evaluate) = _count_terms(group, vectorizer)
        values, ranks, ends = train
        first_seen = np.full(len(all_terms), len(ranks))
        np.minimum.at(first_seen, ranks, np.arange(len(ranks)))
        known = np.flatnonzero(first_seen < len(ranks))
        if not len(known):
            raise CannotShare("the vocabulary is empty")
        self.terms = [all_terms[rank] for rank in known.tolist()]
        self.first_seen = first_seen[known]
        wants_arrays = get_config().get("sparse_interface") == "sparray"
        csr_type = sparse.csr_array if wants_arrays else sparse.csr_matrix

        def matrix(*arrays: np.ndarray, n_columns: int) -> sparse.csr_matrix:
            shape = len(arrays[2]) - 1, n_columns
            with estimator_errors():
                counts = csr_type(arrays, shape, dtype=vectorizer.dtype, copy=True)
            counts.sort_indices()
            return counts

        # scikit-learn leaves each training row in the order in which the training set
        # first has its terms, and that order decides how later sums are rounded.
        by_appearance = np.argsort(self.first_seen).astype(np.int32)
        appearance = np.empty(len(all_terms), dtype=np.int32)
        appearance[known[by_appearance]] = np.arange(len(known))
        ordered = matrix(values, appearance[ranks], ends, n_columns=len(known))
        arrays = ordered.data, by_appearance[ordered.indices], ordered.indptr
        self.matrices = [
            csr_type(arrays, ordered.shape),
            *(matrix(*part, n_columns=len(all_terms))[:, known] for part in evaluate),
        ]
        self.document_counts = np.bincount(arrays[1], minlength=len(known))

    def select(self, vectorizer: CountVectorizer) -> np.ndarray:
        """Return a mask of the terms that a vectorizer's filters keep."""
        train, limit = self.matrices[0], vectorizer.max_features
        fewest, most = (
            bound * (1 if isinstance(bound, int | np.integer) else train.shape[0])
            for bound in (vectorizer.min_df, vectorizer.max_df)
        )
        kept = (fewest <= self.document_counts) & (self.document_counts <= most)
        if not kept.any():
            raise CannotShare("min_df and max_df leave no terms")
        if limit is not None and kept.sum() > limit:
            if vectorizer.binary:
                train = train.copy()
                train.data.fill(1)
            totals = np.asarray(train.sum(axis=0)).ravel()
            # The same unstable sort breaks ties as scikit-learn does.
            dropped = np.argsort(-totals[kept])[limit:]
            kept[np.flatnonzero(kept)[dropped]] = False
        return kept

    def vocabulary(self, columns: np.ndarray) -> dict[str, int]:
        """Return ``vocabulary_`` for the terms in some columns."""
        order = np.argsort(self.first_seen[columns])
        terms = map(self.terms.__getitem__, columns[order].tolist())
        return dict(zip(terms, order.tolist()))


class _TermCounts:
    """The terms of each document that one analyzer has seen, with their counts.

    Terms are numbered in the order in which they were first seen. `sorted_terms`
    has them all in alphabetical order.
    """

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = defaultdict(count().__next__)
        self._by_document: dict[str, tuple[bytes, bytes]] = {}
        self.sorted_terms: list = []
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
        if len(self._numbers) > len(self.sorted_terms):
            with estimator_errors():
                self.sorted_terms = sorted(self._numbers)  # type: ignore[type-var]
            numbers = np.fromiter(map(number_of, self.sorted_terms), dtype=np.intc)
            self._ranks = np.empty_like(numbers)
            self._ranks[numbers] = np.arange(len(numbers))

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


def _count_terms(
    group: CandidateGroup, vectorizer: CountVectorizer
) -> tuple[list[str], list[tuple[np.ndarray, ...]]]:
    """Return the sorted terms, and `_TermCounts.rows` of each set, training first."""
    sets = [_documents(X) for X in (group.data.X, *group.data.evaluate)]
    with estimator_errors():
        analyze = vectorizer.build_analyzer()
    try:
        check_vectorizer(vectorizer)
    except (ValueError, UserWarning) as error:
        raise CannotShare("the vectorizer refuses its settings") from error
    settings = [
        (name, tuple(value) if isinstance(value, list) else value)
        for name, value in group.estimators[0].get_params(deep=False).items()
        if name not in (*VectorizerCounts.parameters, "dtype")
    ]
    key = _TermCounts, *settings
    try:
        # Taken out, the counts cannot be changed by another thread.
        counts = group.cache_across_folds.pop(key, None)
    except TypeError as error:
        raise CannotShare("a setting is not hashable") from error
    if counts is None:
        if any(callable(value) for _, value in settings):
            _require_repeatable(analyze, sets[0][:_N_REPEATED])
        counts = _TermCounts()
    counts.add((document for part in sets for document in part), analyze)
    result = counts.sorted_terms, [counts.rows(part) for part in sets]
    cached = list(group.cache_across_folds.values())
    n_bytes = sum(c.n_bytes for c in [counts, *cached] if isinstance(c, _TermCounts))
    if n_bytes <= get_config()["working_memory"] * 2**20 / 2:
        group.cache_across_folds[key] = counts
    else:
        group.reasons.append("the terms of all folds would not fit in working_memory")
    return result


def _documents(X: MatrixLike) -> list[str]:
    with estimator_errors():
        documents = list(X)  # type: ignore[call-overload]
    if isinstance(X, str) or not all(isinstance(d, str | bytes) for d in documents):
        raise CannotShare("the documents are not all strings")
    return documents


def _require_repeatable(analyze: Analyzer, documents: Sequence[str]) -> None:
    with estimator_errors():
        first, second = ([list(analyze(d)) for d in documents] for _ in range(2))
    if first != second:
        raise CannotShare("the analyzer gives different terms for the same document")
