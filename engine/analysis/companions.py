"""The diagnoses that often come with a patient's own, for display."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from engine.cohort.outputs import diagnosis_keys
from engine.cohort.rows import training
from engine.evaluation.estimate import MIN_GROUP_PATIENTS
from engine.graph.cooccurrence import cooccurrence
from engine.study.aggregates import aggregate
from engine.study.reader import Study


@aggregate("companions", per_task=False)
def companions(origin: Study, _: str) -> pd.DataFrame:
    """Return the training patients' co-occurrence graph, without the pairs of only a few of them: `key`, `target_key`,
    `target_name` and `weight`, the heaviest first."""
    stays = np.unique(np.concatenate([rows["stay"][training(rows)] for rows in map(origin.rows, origin.tasks)]))
    coded, patients = origin.timeline.diagnoses[stays], origin.timeline.patient[stays]
    edges = cooccurrence(coded, origin.settings.drr.threshold, patients, MIN_GROUP_PATIENTS).tocoo()
    keys = diagnosis_keys(origin.codes)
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
    """Return, for some rows of `study.codes`, up to `most` diagnoses that training patients had in the same stay.

    The columns are `source` (the code id), `target_key` ("ICD9:4280"), `target_name` and `weight`, the edge's share in
    the co-occurrence graph. Each source's heaviest come first. Pairs seen in too few patients are left out.
    """
    keys = diagnosis_keys(study.codes.iloc[list(dict.fromkeys(code_ids))])
    table = pd.DataFrame({"source": keys.index, "key": keys}).merge(companions(study), on="key").drop(columns="key")
    return table.groupby("source").head(most).reset_index(drop=True)
