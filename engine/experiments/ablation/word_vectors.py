"""Text vectors made from the descriptions' words alone, to compare with a language model's.

Both functions learn their words from the `known` descriptions, and give [descriptions, width] rows of unit length.
A description without a known word gets zeros.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

_WORD = r"\w+(?:\.\d+)?"
_MOST_WORDS = 2_000
_WIDTH = 100


def _counts(descriptions: pd.Series, known: np.ndarray, most: int | None) -> tuple[CountVectorizer, sparse.csr_matrix]:
    words = CountVectorizer(token_pattern=_WORD, binary=True, max_features=most, dtype=np.float32)
    return words.fit(descriptions[known]), words.transform(descriptions)


def one_hot(descriptions: pd.Series, known: np.ndarray) -> np.ndarray:
    """A column for each of the commonest words. A column for each concept would only repeat its learned identity."""
    return np.asarray(normalize(_counts(descriptions, known, _MOST_WORDS)[1]).toarray())


def word2vec(descriptions: pd.Series, known: np.ndarray, seed: int) -> np.ndarray:
    """The mean of skip-gram word vectors (Mikolov et al. 2013), trained on the descriptions themselves."""
    from gensim.models import Word2Vec

    words, counts = _counts(descriptions, known, None)
    sentences = list(map(words.build_analyzer(), descriptions[known]))
    # One worker, because several would finish in a different order each time.
    model = Word2Vec(sentences, vector_size=_WIDTH, sg=1, min_count=1, epochs=50, seed=seed, workers=1)
    return np.asarray(normalize(counts @ model.wv[words.get_feature_names_out()]))
