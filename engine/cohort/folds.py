"""Which of a task's rows each member learns from, stops on, and never sees.

Training patients are divided into ten folds. Member m never sees fold m, stops early on the next (its `tuning` rows),
and learns from the other eight. Rows without a `fold` column have fixed splits, which are the same for every member.
All this lies within one fit: the test folds of `--folds` are in `designs.py`.
"""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from engine.cohort.rows import Cohort, rows_in
from engine.cohort.splits import fixed_splits
from engine.config import Settings

FOLDS = 10
_ROWS_A_STAY = 2


def with_folds(cohort: Cohort, patient_of_stay: np.ndarray, settings: Settings) -> Cohort:
    """Add the column `fold`, by patient and stratified by outcome, so that small folds still have both outcomes."""
    if fixed_splits(settings):
        return cohort
    rows = cohort.rows_in("train")
    ids, patient = np.unique(patient_of_stay[cohort.rows["stay"].to_numpy()[rows]], return_inverse=True)
    with_event = np.bincount(patient, cohort.rows["label"].to_numpy()[rows], len(ids)) > 0
    order = np.lexsort((np.random.default_rng(settings.seed).random(len(ids)), with_event))
    fold = np.full(len(cohort.rows), -1, np.int8)
    fold[rows] = (np.argsort(order) % FOLDS)[patient]
    return replace(cohort, rows=cohort.rows.assign(fold=fold))


def cross_fitted(rows: pd.DataFrame) -> bool:
    return "fold" in rows


def learnt_folds(member: int) -> np.ndarray:
    """Mark the folds that a member learns from."""
    return (np.arange(FOLDS) - member) % FOLDS > 1


def _subsampled(rows: pd.DataFrame, chosen: np.ndarray, member: int) -> np.ndarray:
    """Return a member's share of the chosen rows, about two a stay, since a stay's mornings are much alike.

    Every row has the same chance. Two from each stay would favour short stays, whose length is not known in time."""
    stay, stays = pd.factorize(rows["stay"].to_numpy()[chosen])
    outcomes = pd.Series(rows["label"].to_numpy()[chosen]).groupby(stay).nunique()
    if len(chosen) <= _ROWS_A_STAY * len(stays) or outcomes.max() > 1:
        return chosen
    stride = math.ceil(len(chosen) / (_ROWS_A_STAY * len(stays)))
    position = np.arange(len(chosen)) + np.random.default_rng(0).integers(stride, size=len(stays))[stay]
    kept: np.ndarray = chosen[position % stride == member % stride]
    return kept


def member_rows(rows: pd.DataFrame, member: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that a member learns from, and those that it stops on."""
    train, tuning = (_subsampled(rows, chosen, member) for chosen in _fold_rows(rows, member))
    return train, tuning


def _fold_rows(rows: pd.DataFrame, member: int) -> tuple[np.ndarray, np.ndarray]:
    if not cross_fitted(rows):
        return rows_in(rows, "train"), rows_in(rows, "tuning")
    train = np.flatnonzero(rows["fold"].isin(np.flatnonzero(learnt_folds(member))))
    if not len(train):  # one or two patients, who are too few to calibrate on anyway
        return rows_in(rows, "train"), train
    return train, left_out_rows(rows, member + 1)


def left_out_rows(rows: pd.DataFrame, member: int) -> np.ndarray:
    """Return the rows that calibrate a member. The papers set none aside, so their tuning rows serve twice."""
    if cross_fitted(rows):
        return np.flatnonzero(rows["fold"] == member % FOLDS)
    return rows_in(rows, "calibration" if (rows["split"] == "calibration").any() else "tuning")


def calibration_rows(rows: pd.DataFrame, members: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the rows that some member left out and, if they are cross-fitted, that member for each."""
    left_out = np.unique(np.concatenate([left_out_rows(rows, member) for member in range(min(members, FOLDS))]))
    return left_out, rows["fold"].to_numpy(int)[left_out] if cross_fitted(rows) else None
