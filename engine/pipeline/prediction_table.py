"""Predictions as the table that `predict` gives."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from engine.cohort.active_predictions import active_predictions
from engine.cohort.rows import Cohort
from engine.inference.scoring import Assessment
from engine.pipeline.prediction_files import COLUMNS, with_source_keys
from engine.pipeline.results import ScoredCohorts
from engine.study.reader import Rankings, Study


def _risks(cohort: Cohort, scored: Assessment) -> Iterator[pd.DataFrame]:
    if isinstance(scored.predictions, Rankings):
        ranked = scored.predictions.ranked
        codes, calibrated = np.array(cohort.outputs)[ranked["output"]], scored.calibrators[0].method != "none"
        yield ranked.drop(columns="output").assign(code=codes, calibrated=calibrated)
        return
    for output, code in enumerate(cohort.outputs):
        scores = scored.scores(output)
        table = pd.DataFrame({"risk": scores.risk, "low": scores.low, "high": scores.high})
        table = table.assign(
            row=table.index, happened=cohort.labels[:, [output]].toarray(), calibrated=scores.calibrated
        )
        yield table if cohort.task.binary else table.assign(code=code)


def prediction_table(results: ScoredCohorts, study: Study) -> pd.DataFrame:
    """Return a row for each stay, task and model and, where a task has several outputs, for each `code`."""
    prepared, tables = results.prepared, []
    for cohort in prepared.cohorts:
        task, rows = cohort.task.name, with_source_keys(prepared.rows(cohort), prepared.timeline)
        if prepared.as_of:
            active = active_predictions(prepared.timeline, cohort.task)[rows["stay"]]
            rows = rows[active].drop_duplicates("stay", keep="last")
        for model in cohort.task.models:
            for risks in _risks(cohort, results.scored[task, model]):
                table = risks.join(rows, on="row", how="inner").assign(task=task, model=model)
                tables.append(table.assign(label=table["happened"].astype("Int8").where(table["label"].notna())))
    table = pd.concat(tables, ignore_index=True).assign(
        retrospective=study.retrospective, study=study.models_id, scored_at=pd.Timestamp.now("UTC").floor("s")
    )
    return table.filter(COLUMNS)
