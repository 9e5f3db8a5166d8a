"""Extending a list of terms with similar words, using an encoder's embeddings."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from ..._utils.docs import documented
from ..._utils.params import check_number
from .._inputs import read_texts
from .._words.english import plural
from .._words.lexicon import Lexicon
from .models import DEFAULT_MODEL, MODEL_DOCS, copy_of_model, embedding_layers
from .tokens import token_rows, tokenizer_of, unknown_token

_MOST_TOKENS, _MOST_LETTERS = 16, 30  # of a word
_MOST_TO_LEARN_FROM = 30_000
_WORDS_AT_A_TIME = 2048


@documented(**MODEL_DOCS)
def similar_words(
    words: Any,
    *,
    texts: Any = None,
    n_words: int = 400,
    model_name_or_path: Any = DEFAULT_MODEL,
    language: str = "en",
) -> list[str]:
    """Extend a list of terms with the words that are most similar to them.

    Use it to find the terms that you did not think of, and pass the result to
    ``WordMask`` or ``WordSwap``. Read the list first, because it will also contain
    unrelated words. This function needs the ``text`` extra.

    Parameters
    ----------
    words : {"gender", "identity"}, list or dict
        The terms to start from, in any form that ``WordMask`` accepts. They should all
        be of one kind, such as religions.
    texts : list, series or array of str, default=None
        Texts whose words are candidates too, usually your training texts. Without them,
        the only candidates are the words that the encoder reads as one token.
    n_words : int, default=400
        The maximum number of words to add.
    {model_name_or_path}
    language : str, default="en"
        The code of the language, as in ``WordSwap``. In English, the result leaves out
        stop words. It also leaves out the plurals of listed words, because ``WordMask``
        and ``WordSwap`` find those by themselves.

    Returns
    -------
    list of str
        The terms as you gave them, followed by the added words in lower case, with the
        most similar first.

    Notes
    -----
    Each word is represented by the mean of the input embeddings of its tokens, scaled
    to length 1. A logistic regression with balanced class weights learns to tell the
    given terms from all other words. The other words are ranked by its score.
    """
    lexicon = Lexicon(words, language)
    rules = lexicon.language
    check_number("n_words", n_words, at_least=0, integer=True)
    texts = [] if texts is None else read_texts(texts, "texts")
    model = copy_of_model(model_name_or_path, None, "similar_words")
    vectors = WordVectors(model)

    terms = list(dict.fromkeys(term for each in lexicon.sets for term in each))
    # A cased model may know a term only with a capital.
    positive = vectors.of([*terms, *(rules.in_case_of("Aa", term) for term in terms)])
    if not len(positive := np.unique(positive[positive.any(axis=1)], axis=0)):
        raise ValueError(
            "The model reads every term in words as its unknown token. Choose a "
            "model_name_or_path that knows the language of the terms."
        )
    barred = {key[0] for key in lexicon.terms if len(key) == 1}
    barred |= ENGLISH_STOP_WORDS if rules.is_english else set()
    candidates = _vocabulary(model, lexicon)
    candidates |= {token[0] for text in texts for token in lexicon.split(text)[0]}
    others = sorted(
        w for w in candidates if _is_word(w) and rules.fold(w) not in barred
    )
    ranked = (rules.lower(word) for word in _ranked(others, positive, vectors))
    return terms + _first_distinct(ranked, n_words, rules.is_english)


class WordVectors:
    """The direction of each word in a model's input embeddings."""

    def __init__(self, model: Any) -> None:
        self.model = model
        *_, layer = embedding_layers(model).values()
        self.table = layer.weight.detach().numpy()
        self.markers = token_rows(model, [""], _MOST_TOKENS, 1).data

    def of(self, words: list[str]) -> np.ndarray:
        """Vectors of length 1, and zeros for words that the model cannot read."""
        # After a space, since some tokenizers read a text's first word differently.
        spaced = [f" {word}" for word in words]
        rows = token_rows(self.model, spaced, _MOST_TOKENS, _WORDS_AT_A_TIME)
        is_own = np.isin(rows.data, self.markers, invert=True).astype(np.float32)
        counts = sparse.csr_matrix(
            (is_own, rows.data - 1, rows.indptr), shape=(len(words), len(self.table))
        )
        vectors = normalize(counts @ self.table)
        if unknown := unknown_token(self.model):
            vectors[(rows == unknown).nonzero()[0]] = 0
        return vectors


def _is_word(token: str) -> bool:
    return 1 < len(token) <= _MOST_LETTERS and token[0].isalpha()


def _vocabulary(model: Any, lexicon: Lexicon) -> set[str]:
    """The tokens that stand alone, and are not the later part of a word."""
    tokenizer = tokenizer_of(model)
    tokens = tokenizer.get_vocab()
    # Some vocabularies mark the start of a word; others mark the later parts with ##.
    if starts := [token for token in tokens if token.startswith(("Ġ", "▁"))]:
        tokens = [tokenizer.decode([tokens[token]]).strip() for token in starts]
    return {token for token in tokens if len(lexicon.split(token)[0]) == 1}


def _ranked(words: list[str], positive: np.ndarray, vectors: WordVectors) -> list[str]:
    """The words that the model can read, the most like ``positive`` first."""
    if not words:
        return []
    negative = vectors.of(words[:: -(-len(words) // _MOST_TO_LEARN_FROM)])
    labels = np.repeat([1, 0], [len(positive), len(negative)])
    ranker = LogisticRegression(class_weight="balanced", max_iter=1000)
    ranker.fit(np.vstack([positive, negative]), labels)
    scores = np.empty(len(words))
    for block in gen_batches(len(words), _WORDS_AT_A_TIME):
        rows = vectors.of(words[block])
        scores[block] = np.where(rows.any(axis=1), rows @ ranker.coef_[0], -np.inf)
    return [words[i] for i in np.argsort(-scores, kind="stable") if scores[i] > -np.inf]


def _first_distinct(ranked: Iterable[str], n_words: int, is_english: bool) -> list[str]:
    """The first ``n_words``; in English a word takes the place of its plural."""
    places: dict[str, int] = {}
    plurals = set()
    for place, word in enumerate(ranked):
        if len(places) == n_words:
            break
        if word not in places and word not in plurals:
            plurals.add(many := plural(word) if is_english else None)
            places[word] = places.pop(many or "", place)
    return sorted(places, key=places.__getitem__)
