"""The diagnoses that often come with a patient's own, for display."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from engine.cohort.outputs import diagnosis_keys
from engine.evaluation.estimate import MIN_GROUP_PATIENTS
from engine.graph.cooccurrence import cooccurrence
from engine.study.reader import Study, remembered


@remembered
def _shown_graph(study: Study) -> sparse.csr_array:
    """[codes, codes]: the training patients' graph, less the pairs that could point to a few of those patients."""
    rows = pd.concat([study.rows(task)[["stay", "split"]] for task in study.tasks])
    training = np.unique(rows.loc[rows["split"] == "train", "stay"])
    coded = study.timeline.diagnoses[training] > 0
    graph = cooccurrence(coded, study.settings.drr.threshold)

    # Patients are counted, not stays: one patient who returns often is still one patient.
    patient, holders, patients = study.timeline.patient[training], coded.tocsc(), np.zeros(graph.nnz)
    for source in np.flatnonzero(np.diff(holders.indptr) >= MIN_GROUP_PATIENTS):
        edges = slice(*graph.indptr[source : source + 2])
        stays = holders.indices[slice(*holders.indptr[source : source + 2])]
        stay, edge = coded[stays][:, graph.indices[edges]].nonzero()
        distinct = np.unique(patient[stays[stay]].astype(np.int64) * graph.shape[1] + edge)
        patients[edges] = np.bincount(distinct % graph.shape[1], minlength=edges.stop - edges.start)
    graph.data[patients < MIN_GROUP_PATIENTS] = 0
    graph.eliminate_zeros()
    return graph


def often_with(study: Study, code_ids: Sequence[int], most: int) -> pd.DataFrame:
    """For each of some rows of `study.codes`, up to `most` diagnoses that training patients had in the same stay.

    The columns are `source` (the code id), `target_key` ("ICD9:4280"), `target_name` and `weight`, the edge's share in
    the co-occurrence graph. Each source's heaviest come first. Pairs seen in too few patients are left out.
    """
    trained = study.origin.codes
    keys = diagnosis_keys(trained)
    own = diagnosis_keys(study.codes.iloc[list(dict.fromkeys(code_ids))])
    matched = pd.merge(
        pd.DataFrame({"source": own.index, "key": own})[own != ""],
        pd.DataFrame({"trained": keys.index, "key": keys}),
    )
    edges = _shown_graph(study.origin)[matched["trained"].to_numpy()].tocoo()
    table = pd.DataFrame(
        {
            "source": matched["source"].to_numpy()[edges.row],
            "target_key": keys.iloc[edges.col].array,
            "target_name": trained["name"].iloc[edges.col].array,
            "weight": edges.data,
        }
    )
    heaviest_first = table.iloc[np.lexsort((edges.col, -edges.data, edges.row))]
    return heaviest_first.groupby("source").head(most).reset_index(drop=True)
