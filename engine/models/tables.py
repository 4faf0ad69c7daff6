"""Everything SeqGNN sees of a prediction, as one row of a table."""

import numpy as np
from scipy import sparse

from engine.graph.phkg import Concepts, Examples


def _by_token(concepts: Concepts, values: np.ndarray, levels: slice) -> sparse.csr_array:
    """[concepts, tokens]: each concept's value under its tokens of these levels. The unknown token gets nothing."""
    tokens = concepts.tokens[:, levels]
    concept, level = np.nonzero(tokens * (values != 0)[:, None])
    at = (concept, tokens[concept, level])
    return sparse.csr_array((values[concept], at), shape=(len(concepts), concepts.token_count), dtype=np.float32)


def earlier_stays(examples: Examples, decay: float = 1.0) -> sparse.csr_array:
    """[rows, snapshots]: a row's previous stay counts 1, the one before that `decay`, and so on."""
    row, step = np.nonzero(examples.sequences[:, 1:] >= 0)
    weight = decay ** (examples.lengths[row] - 2 - step)
    at = (row, examples.sequences[row, step])
    return sparse.csr_array((weight, at), shape=(len(examples), len(examples.graph)), dtype=np.float32)


def table(examples: Examples, exact_values: bool) -> sparse.csr_array:
    """This stay's concepts, groups, families and values; those of earlier stays, fading with age; and timing.

    Trees are given exact results, and linear models the standardised ones.
    """
    examples = examples.compact()
    graph, concepts = examples.graph, examples.graph.concepts
    links, ones = graph.matrix(), np.ones(len(concepts), np.float32)
    held = links @ _by_token(concepts, ones, slice(3))
    if exact_values:
        results = sparse.csr_array((np.nan_to_num(graph.value), links.indices, links.indptr), shape=links.shape)
        values = results @ _by_token(concepts, ones, slice(1, 2))
    else:
        values = links @ _by_token(concepts, np.nan_to_num(concepts.value), slice(1, 2))
        held.data = np.log2(1 + held.data)
    current, history = examples.current, earlier_stays(examples, decay=0.5)
    timing = np.column_stack([examples.lengths > 1, np.log(examples.lengths), np.log1p(graph.gap_days[current]) / 4])
    blocks = [held[current], values[current], history @ held / 2, earlier_stays(examples, 0.0) @ values / 2]
    return sparse.hstack([*blocks, sparse.csr_array(timing)], format="csr", dtype=np.float32)
