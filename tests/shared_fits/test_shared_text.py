"""Vectorizers count once, and their outputs have the bits of their own."""

import random
from collections import Counter

import numpy as np
import pytest
from helpers import counting, own_score, quiet, without_side_fits
from hypothesis import given
from hypothesis import strategies as st
from model_helpers import compare, small_search
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import Pipeline

from sknested._shared_fits import text
from sknested._shared_fits.base import CandidateGroup, FoldData

WORDS = ["the", "and", "Café", "cafe", "a", *(f"w{number}" for number in range(60))]
ANALYZERS = [
    {},
    {"ngram_range": (1, 2), "lowercase": False},
    {"stop_words": "english", "strip_accents": "ascii"},
    {"stop_words": ["w1"], "dtype": np.float32},
    {"analyzer": "char_wb", "ngram_range": (2, 3)},
    {"analyzer": str.split},
]
FILTERS = {
    "min_df": [1, 2, 0.1, 30],
    "max_df": [1.0, 0.3, 5],
    "max_features": [None, 1, 17, 40, 10**4],
    "binary": [False, True],
}
WEIGHTING = {
    "norm": ["l1", "l2", None],
    "use_idf": [True, False],
    "sublinear_tf": [True, False],
}


def documents(n=48, seed=0):
    rng = np.random.default_rng(seed)
    frequencies = 1 / np.arange(2, len(WORDS) + 2)
    lengths, p = rng.integers(15, size=n), frequencies / frequencies.sum()
    return [" ".join(rng.choice(WORDS, size, p=p)) for size in lengths], np.arange(
        n
    ) % 2


def model_with(vectorizer):
    return Pipeline([("words", vectorizer), ("model", MultinomialNB())])


def assert_same_matrix(ours, theirs):
    assert (type(ours), ours.shape) == (type(theirs), theirs.shape)
    for name in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(
            getattr(ours, name), getattr(theirs, name), strict=True
        )


@pytest.mark.parametrize("kind", [CountVectorizer, TfidfVectorizer])
@given(seed=st.integers(0, 10**6))
def test_outputs_and_models_are_those_of_plain_fits(kind, seed):
    rng, (texts, _) = random.Random(seed), documents(seed=seed)
    options = FILTERS | (WEIGHTING if kind is TfidfVectorizer else {})
    base = kind(**rng.choice(ANALYZERS))
    vectorizers = [base] + [
        clone(base).set_params(
            **{n: rng.choice(values) for n, values in options.items()}
        )
        for _ in range(3)
    ]
    config = {"sparse_interface": rng.choice(["sparray", "spmatrix"])}
    cache = {}
    # The second training set finds its documents cached, and numbered differently.
    for train, test in [(texts[:30], texts[30:]), (texts[:10:-1], texts[:10])]:
        data = FoldData(train, None, {}, [test], transforms=True)
        group = CandidateGroup(vectorizers, data, cache_across_folds=cache)
        with config_context(**config if config.keys() <= get_config().keys() else {}):
            served = {
                idx: fitted
                for fitted in text.VectorizerCounts().run(group)
                for idx in fitted.candidates
            }
            for idx, plain in enumerate(map(clone, vectorizers)):
                if idx not in served:
                    with pytest.raises(ValueError, match="min_df"):
                        plain.fit(train)
                    continue
                assert_same_matrix(served[idx].output, plain.fit_transform(train))
                assert_same_matrix(served[idx].evaluate[0], plain.transform(test))
                model = served[idx].model
                assert_same_matrix(model.transform(test), plain.transform(test))
                assert [*model.vocabulary_.items()] == [*plain.vocabulary_.items()]
                assert vars(model).keys() == vars(plain).keys()


def test_each_document_is_split_once_for_all_folds():
    calls = Counter()

    def split(document):
        calls[document] += 1
        return document.split()

    texts, y = documents()
    texts = [f"{document} number{idx}" for idx, document in enumerate(texts)]
    model = model_with(TfidfVectorizer(analyzer=split))
    with without_side_fits():
        small_search(model, {"model__alpha": [0.1, 1]}, len(y)).fit(texts, y)
    # The winner reads each document again, and ten are checked for repeatability.
    assert sum(calls.values()) == 2 * len(texts) + 2 * 10


def test_filters_that_keep_the_same_terms_share_the_later_steps():
    grid = {"words__max_features": [5, 1000, 2000, None]}
    with counting(MultinomialNB) as fits:
        assert compare(model_with(TfidfVectorizer()), grid, *documents()) == ""
    assert fits[MultinomialNB] == (4 * 4 + 1) + (4 * 2 + 1)


def test_callable_scorer_sees_each_candidates_own_vectorizer():
    def scorer(model, X, y):
        words = model["words"]
        return own_score(model, X, y) + words.max_features + words.idf_.sum()

    grid = {"words__max_features": [5, 1000, 2000]}
    assert (
        compare(model_with(TfidfVectorizer()), grid, *documents(), scoring=scorer) == ""
    )


def test_several_outputs():
    texts, y = documents()
    model = Pipeline([("words", TfidfVectorizer()), ("model", Ridge())])
    y = np.column_stack([y, np.arange(len(y))])
    assert compare(model, {"words__min_df": [1, 2]}, np.array(texts), y) == ""


@pytest.mark.parametrize(
    "settings, reason",
    [
        ({"vocabulary": ["w1", "w2"]}, "vocabulary is fixed"),
        ({"dtype": np.int64}, "dtype"),
        ({"ngram_range": (2, 1)}, None),
        ({"token_pattern": "absent"}, None),
        ({"input": "filename"}, None),
    ],
)
def test_settings_that_are_left_to_the_vectorizer(settings, reason):
    model = model_with(TfidfVectorizer(**settings))
    reasons = compare(model, {"words__min_df": [1, 2]}, *documents())
    assert reasons is None if reason is None else reason in reasons


def test_missing_document_fails_as_in_plain_fits():
    texts, y = documents()
    grid = {"words__min_df": [1, 2]}
    assert compare(model_with(CountVectorizer()), grid, [np.nan, *texts[1:]], y) is None


def test_random_analyzer_is_called_for_each_fit():
    rng = random.Random(0)

    def drop_words(document):
        return [word for word in document.split() if rng.random() < 0.7]

    model = model_with(CountVectorizer(analyzer=drop_words))
    with quiet():
        search = small_search(model, {"model__alpha": [1]}, 48).fit(*documents())
    assert "different terms" in " ".join(search.report()._record.not_shared)


def test_terms_are_not_kept_beyond_working_memory():
    with config_context(working_memory=0.01):
        reasons = compare(
            model_with(CountVectorizer()), {"words__min_df": [1, 2]}, *documents()
        )
    assert "working_memory" in reasons
