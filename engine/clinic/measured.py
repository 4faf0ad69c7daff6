"""One row's drivers. A study stores them for every row but a stay's earlier mornings."""

import numpy as np
import pandas as pd

from engine.cohort.rows import explained_rows
from engine.study.reader import Study, cached


@cached
def _stored(study: Study, task: str) -> np.ndarray:
    rows = study.rows(task)
    return np.isin(np.arange(len(rows)), explained_rows(study.task(task).task, rows))


@cached
def _rerun(study: Study, task: str, row: int) -> pd.DataFrame:
    from engine.inference.whatif import measure_drivers

    return measure_drivers(study, task, row)


def measured_drivers(study: Study, task: str, row: int) -> pd.DataFrame:
    """As `Study.drivers` describes them. An earlier morning's need the models, and so take a moment."""
    return study.drivers(task, row) if _stored(study, task)[row] else _rerun(study, task, row)
