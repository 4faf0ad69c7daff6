"""Counts and rates of the patients on whom the models were developed."""

import numpy as np
import pandas as pd

from engine.cohort.hazards import row_weights, with_censored
from engine.cohort.rows import rows_in
from engine.cohort.splits import NEW, SPLITS
from engine.evaluation.masking import holds_few, is_small
from engine.evaluation.sample import Patients
from engine.limits import MIN_GROUP_PATIENTS
from engine.study.aggregates import aggregate
from engine.study.reader import Study

SPLIT_COUNTS = ["Patients", "Predictions", "With the outcome"]


def rows_by_split(study: Study, task: str) -> dict[str, np.ndarray]:
    """Return the rows of each split that has any, censored or not. An external study has only its new patients."""
    followed = with_censored(study.rows(task))
    splits = {split.capitalize(): rows_in(followed, split) for split in ([NEW] if study.external else SPLITS)}
    return {name: rows for name, rows in splits.items() if len(rows)}


def labels_and_patients(study: Study, task: str, rows: np.ndarray) -> tuple[np.ndarray, Patients]:
    """Return whether each of some rows has the outcome, or any of the task's codes, and its patient."""
    chosen = study.rows(task).iloc[rows]
    return chosen["label"].to_numpy() > 0, Patients(study.timeline.patient[chosen["stay"]], row_weights(chosen))


def has_few_events(study: Study, task: str, rows: np.ndarray) -> bool:
    """Return whether the count of some rows' events gives a small one away: its own, that of the rest, or that of
    the events since an earlier horizon."""
    labels, patients = labels_and_patients(study, task, rows)
    since = [labels & ~labels_and_patients(study, earlier, rows)[0] for earlier in study.up_to(task)[:-1]]
    return holds_few(patients, labels) or bool(is_small([patients.among(events) for events in since]).any())


def count_splits(study: Study, task: str, masked: bool = False) -> pd.DataFrame:
    """Return each split's counts. If `masked`, those that rest on only a few patients are empty."""
    lines = []
    for split, rows in rows_by_split(study, task).items():
        labels, patients = labels_and_patients(study, task, rows)
        counts: list[int | None] = [patients.count, len(rows), int(labels.sum())]
        if masked and has_few_events(study, task, rows):
            counts = [None] * 3 if holds_few(patients) else [*counts[:2], None]
        lines.append((split, *counts))
    return pd.DataFrame(lines, columns=["Split", *SPLIT_COUNTS]).astype(dict.fromkeys(SPLIT_COUNTS, "Int64"))


split_counts = aggregate("splits", lambda origin, task: count_splits(origin, task, masked=True))(count_splits)


def masked_shares(has: pd.DataFrame, patients: np.ndarray) -> pd.Series:
    """Return the share of some rows that have each `item`, from the `row` of each occurrence and the rows' patients.

    Where 1 to 10 patients have an item, or lack it, the share is that of 5 patients.
    """
    has, rows_of_patient = has.drop_duplicates(["item", "row"]), pd.Series(patients).value_counts()
    rows = has.groupby(["item", patients[has["row"]]]).size()
    always = rows == rows_of_patient[rows.index.get_level_values(1)].to_numpy()
    few_with = is_small(rows.groupby(level=0).size())
    few_without = is_small(len(rows_of_patient) - always.groupby(level=0).sum())
    few, shares = MIN_GROUP_PATIENTS // 2 / max(len(rows_of_patient), 1), rows.groupby(level=0).sum() / len(patients)
    return shares.mask(few_with, few).mask(few_without, 1 - few).mask(few_with & few_without, 0.5)


def output_labels(origin: Study, task: str, rows: np.ndarray) -> tuple[np.ndarray, Patients]:
    """Return some rows' labels [rows, subtypes or 1], and their patients."""
    labels, patients = labels_and_patients(origin, task, rows)
    return origin.subtype_labels(task)[rows] > 0 if origin.task(task).task.has_subtypes else labels[:, None], patients


def training_labels(origin: Study, task: str) -> tuple[np.ndarray, Patients]:
    return output_labels(origin, task, rows_in(origin.rows(task), "train"))


def _rates(labels: np.ndarray, patients: Patients) -> np.ndarray:
    return np.round([patients.mean(of_output) for of_output in labels.T], 2)


def masked_rates(labels: np.ndarray, patients: Patients) -> pd.DataFrame:
    shares = masked_shares(pd.DataFrame(np.argwhere(labels), columns=["row", "item"]), patients.index)
    few = [holds_few(patients, of_output) for of_output in labels.T]
    stand_ins = shares.reindex(range(labels.shape[1]), fill_value=0.0).round(2)
    return pd.DataFrame({"rate": np.where(few, stand_ins, _rates(labels, patients))})


@aggregate("training-rates", lambda origin, task: masked_rates(*training_labels(origin, task)))
def training_rates(origin: Study, task: str) -> pd.DataFrame:
    """Return each output's `rate` among training patients, to a whole percent."""
    return pd.DataFrame({"rate": _rates(*training_labels(origin, task))})
