"""The diagnoses that often come with a patient's own, for display."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from engine.cohort.outputs import diagnosis_keys
from engine.cohort.rows import training
from engine.evaluation.estimate import MIN_GROUP_PATIENTS
from engine.graph.cooccurrence import cooccurrence
from engine.study.aggregates import aggregate
from engine.study.reader import Study


def _shown_graph(study: Study) -> sparse.csr_array:
    """[codes, codes]: the training patients' graph, less the pairs that could point to a few of those patients."""
    learnt = np.unique(np.concatenate([rows["stay"][training(rows)] for rows in map(study.rows, study.tasks)]))
    coded = study.timeline.diagnoses[learnt] > 0
    graph = cooccurrence(coded, study.settings.drr.threshold)

    # Patients are counted, not stays: one patient who returns often is still one patient.
    patient, holders, patients = study.timeline.patient[learnt], coded.tocsc(), np.zeros(graph.nnz)
    for source in np.flatnonzero(np.diff(holders.indptr) >= MIN_GROUP_PATIENTS):
        edges = slice(*graph.indptr[source : source + 2])
        stays = holders.indices[slice(*holders.indptr[source : source + 2])]
        stay, edge = coded[stays][:, graph.indices[edges]].nonzero()
        distinct = np.unique(patient[stays[stay]].astype(np.int64) * graph.shape[1] + edge)
        patients[edges] = np.bincount(distinct % graph.shape[1], minlength=edges.stop - edges.start)
    graph.data[patients < MIN_GROUP_PATIENTS] = 0
    graph.eliminate_zeros()
    return graph


@aggregate("companions", per_task=False)
def companions(origin: Study, _: str) -> pd.DataFrame:
    """The shown graph's edges: `key`, `target_key`, `target_name` and `weight`, the heaviest first."""
    edges, keys = _shown_graph(origin).tocoo(), diagnosis_keys(origin.codes)
    table = pd.DataFrame(
        {
            "key": keys.iloc[edges.row].array,
            "target_key": keys.iloc[edges.col].array,
            "target_name": origin.codes["name"].iloc[edges.col].array,
            "weight": edges.data,
        }
    )
    return table.iloc[np.lexsort((edges.col, -edges.data))]


def often_with(study: Study, code_ids: Sequence[int], most: int) -> pd.DataFrame:
    """For each of some rows of `study.codes`, up to `most` diagnoses that training patients had in the same stay.

    The columns are `source` (the code id), `target_key` ("ICD9:4280"), `target_name` and `weight`, the edge's share in
    the co-occurrence graph. Each source's heaviest come first. Pairs seen in too few patients are left out.
    """
    own = diagnosis_keys(study.codes.iloc[list(dict.fromkeys(code_ids))])
    table = pd.DataFrame({"source": own.index, "key": own}).merge(companions(study), on="key").drop(columns="key")
    return table.groupby("source").head(most).reset_index(drop=True)
