"""Which diagnoses are coded together: the global graph of Chet and DRR."""

import numpy as np
from scipy import sparse


def cooccurrence(stays: sparse.csr_array, threshold: float) -> sparse.csr_array:
    """[codes, codes] from [stays, codes]: of the codes seen beside code i, the share that are code j.

    Shares under `threshold` are dropped, and each row is then rescaled to sum to 1. The graph is not symmetric: a rare
    code points to a common one, and seldom the other way round.
    """
    coded = (stays > 0).astype(np.int64)
    pairs = (coded.T @ coded).tocoo()
    apart = pairs.row != pairs.col
    source, target, count = pairs.row[apart], pairs.col[apart], pairs.data[apart]
    kept = count / np.bincount(source, count)[source] >= threshold
    source, target, count = source[kept], target[kept], count[kept]
    share = count / np.bincount(source, count)[source]
    return sparse.csr_array((share.astype(np.float32), (source, target)), shape=pairs.shape)
