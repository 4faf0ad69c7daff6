"""The graph as PyG `HeteroData`."""

from typing import Any

import numpy as np

from engine.graph.phkg import Graph
from engine.schema import KINDS


def hetero_data(graph: Graph) -> Any:
    """Return a graph of `visit` nodes, a node type for each kind of concept, and the edges (kind, "in", "visit").

    There are no edges back from visits: two layers over those would carry the future, and other patients, into
    every visit.
    """
    import torch
    from torch_geometric.data import HeteroData

    data, concepts = HeteroData(), graph.concepts
    data["visit"].x = torch.tensor(np.log1p(graph.gap_days))[:, None]
    data["visit"].visit = torch.tensor(graph.stay)
    target = np.repeat(np.arange(len(graph)), np.diff(graph.indptr))
    for relation, kind in enumerate(KINDS):
        nodes = np.flatnonzero(concepts.relation == relation)
        edges = np.flatnonzero(concepts.relation[graph.concept] == relation)
        data[kind].x = torch.tensor(concepts.text[nodes])
        data[kind].tokens = torch.tensor(concepts.tokens[nodes])
        data[kind].value = torch.tensor(concepts.value[nodes])
        data[kind].description = concepts.table["description"].iloc[nodes].tolist()
        links = data[kind, "in", "visit"]
        links.edge_index = torch.tensor(np.stack([np.searchsorted(nodes, graph.concept[edges]), target[edges]]))
        links.value = torch.tensor(graph.value[edges])
    return data
