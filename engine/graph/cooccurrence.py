"""Which diagnoses are coded together: the global graph of Chet and DRR."""

import numpy as np
from scipy import sparse


def pair_patients(stays: sparse.csr_array, patients: np.ndarray) -> sparse.csr_array:
    """Return [codes, codes], from [stays, codes]: no more than the number of patients who had both codes in one stay.

    Of a patient's stays with a code only the first is looked at, so one who returns often still counts once.
    """
    coded = (stays > 0).astype(np.int64)
    stay, code = coded.nonzero()
    first = np.unique(patients[stay].astype(np.int64) * coded.shape[1] + code, return_index=True)[1]
    counts = sparse.csr_array((np.ones(len(first), np.int64), (code[first], stay[first])), coded.T.shape) @ coded
    return counts.maximum(counts.T)


def cooccurrence(
    stays: sparse.csr_array, threshold: float, patients: np.ndarray, min_patients: int
) -> sparse.csr_array:
    """Return [codes, codes], from [stays, codes]: of the codes seen beside code i, the share that are code j.

    Shares under `threshold` and pairs of fewer than `min_patients` are dropped, and each row is then rescaled to sum
    to 1. The graph is not symmetric: a rare code points to a common one, and seldom the other way round.
    """
    coded = (stays > 0).astype(np.int64)
    pairs = (coded.T @ coded).tocoo()
    beside = pairs.sum(axis=1) - pairs.diagonal()
    pairs = pairs.multiply(pair_patients(coded, patients) >= min_patients).tocoo()
    kept = (pairs.row != pairs.col) & (pairs.data / np.maximum(beside, 1)[pairs.row] >= threshold) & (pairs.data > 0)
    source, target, count = pairs.row[kept], pairs.col[kept], pairs.data[kept]
    share = count / np.bincount(source, count)[source]
    return sparse.csr_array((share.astype(np.float32), (source, target)), shape=pairs.shape)
