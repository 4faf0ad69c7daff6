"""Counts and rates of the patients on whom the models were developed."""

import numpy as np
import pandas as pd

from engine.cohort.rows import rows_in
from engine.cohort.splits import NEW, SPLITS
from engine.study.aggregates import aggregate
from engine.study.reader import Study

_COUNTS = ("Patients", "Predictions", "With the outcome")


def own_splits(study: Study, task: str) -> dict[str, np.ndarray]:
    """The rows of each split that has any. An external study has only its new patients."""
    found = {split.capitalize(): rows_in(study.rows(task), split) for split in ([NEW] if study.external else SPLITS)}
    return {name: rows for name, rows in found.items() if len(rows)}


def own_counts(study: Study, task: str) -> pd.DataFrame:
    splits = {name: study.rows(task).iloc[rows] for name, rows in own_splits(study, task).items()}
    lines = [
        (name, study.stays["subject_id"].iloc[rows["stay"]].nunique(), len(rows), int(rows["label"].sum()))
        for name, rows in splits.items()
    ]
    return pd.DataFrame(lines, columns=["Split", *_COUNTS]).astype(dict.fromkeys(_COUNTS, "Int64"))


split_counts = aggregate("splits", _COUNTS)(own_counts)


@aggregate("training-rates")
def training_rates(origin: Study, task: str) -> pd.DataFrame:
    """For each output, its `rate` among training patients, to a whole percent."""
    several = origin.task(task).task.has_subtypes
    labels = origin.subtype_labels(task) if several else origin.rows(task)[["label"]].to_numpy()
    return pd.DataFrame({"rate": (labels[rows_in(origin.rows(task), "train")] > 0).mean(axis=0).round(2)})
