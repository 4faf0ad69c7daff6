"""A network's embeddings of held-out predictions, flattened by scikit-learn's t-SNE."""

import numpy as np

from engine.study.reader import Study, cached

FEWEST_ROWS = 20


def _tsne(vectors: np.ndarray) -> np.ndarray | None:
    from sklearn.manifold import TSNE  # it is slow to import, and only one page needs it

    if not np.ptp(vectors, axis=0).any():
        return None
    perplexity = min(30, (len(vectors) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, metric="cosine", init="random", max_iter=500, random_state=0)
    return np.asarray(tsne.fit_transform(vectors))


@cached
def embedding_maps(study: Study, task: str) -> dict[str, np.ndarray | None]:
    """The sampled rows' places [rows, 2] under the `untrained` and `trained` network. None if they are all alike."""
    embeddings = study.embeddings(task)
    stages = {"untrained": embeddings["untrained"], "trained": embeddings["trained"][embeddings["sample"]]}
    return {stage: _tsne(vectors.astype(np.float32)) for stage, vectors in stages.items()}
