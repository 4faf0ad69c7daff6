"""Which of a task's rows each member learns from, stops on, and never sees.

Training patients are divided into ten folds. Member m never sees fold m, stops early on the next (its `tuning` rows),
and learns from the other eight. Rows without a `fold` column have fixed splits, which are the same for every member.
All this lies within one fit: the test folds of `--folds` are in `designs.py`.
"""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from engine.cohort.rows import Cohort, auxiliary, learning_rows
from engine.cohort.splits import fixed_splits
from engine.config import Settings
from engine.limits import MIN_CALIBRATION_EVENTS

FOLDS = 10
_ROWS_A_STAY = 2


def with_folds(cohort: Cohort, patient_of_stay: np.ndarray, settings: Settings) -> Cohort:
    """Add the column `fold`, by patient and stratified by outcome, so that small folds still have both outcomes.
    The population's patients come first, so their folds are the same whoever else is learnt from."""
    if fixed_splits(settings):
        return cohort
    patient_of_row, learning = patient_of_stay[cohort.rows["stay"].to_numpy()], learning_rows(cohort.rows, "train")
    fold_of_patient, generator = np.full(patient_of_stay.max() + 1, -1), np.random.default_rng(settings.seed)
    for group in cohort.rows_in("train"), learning:
        rows = group[fold_of_patient[patient_of_row[group]] < 0]
        ids, patient = np.unique(patient_of_row[rows], return_inverse=True)
        with_event = np.bincount(patient, cohort.rows["label"].to_numpy()[rows], len(ids)) > 0
        fold_of_patient[ids] = np.argsort(np.lexsort((generator.random(len(ids)), with_event))) % FOLDS
    fold = np.full(len(cohort.rows), -1, np.int8)
    fold[learning] = fold_of_patient[patient_of_row[learning]]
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
    if len(chosen) <= _ROWS_A_STAY * len(stays) or (outcomes.max() > 1 and "days_at_home" not in rows):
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
        return learning_rows(rows, "train"), learning_rows(rows, "tuning")
    train = np.flatnonzero(rows["fold"].isin(np.flatnonzero(learnt_folds(member))))
    if not len(train):  # one or two patients, who are too few to calibrate on anyway
        return learning_rows(rows, "train"), train
    return train, left_out_rows(rows, member + 1)


def left_out_rows(rows: pd.DataFrame, member: int) -> np.ndarray:
    """Return the rows that a member never sees. The papers set none aside, so their tuning rows serve twice."""
    if cross_fitted(rows):
        return np.flatnonzero(rows["fold"] == member % FOLDS)
    return learning_rows(rows, "calibration" if (rows["split"] == "calibration").any() else "tuning")


def _has_enough_events(labels: np.ndarray) -> bool:
    return bool(min((labels > 0).sum(), (labels == 0).sum()) >= MIN_CALIBRATION_EVENTS)


def population_if_enough(rows: pd.DataFrame, chosen: np.ndarray) -> np.ndarray:
    """Return the chosen rows that are in the population. If their events are too few to calibrate or choose on, and
    the auxiliary rows make them enough, return all the chosen."""
    labels, inside = rows["label"].to_numpy(), chosen[~auxiliary(rows)[chosen]]
    widen = not len(inside) or (_has_enough_events(labels[chosen]) and not _has_enough_events(labels[inside]))
    return chosen if widen else inside


def calibration_rows(rows: pd.DataFrame, members: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the rows that fit the calibration and, if they are cross-fitted, the member that left each out."""
    left_out = np.unique(np.concatenate([left_out_rows(rows, member) for member in range(min(members, FOLDS))]))
    left_out = population_if_enough(rows, left_out[rows["label"].notna().to_numpy()[left_out]])  # less the censored
    return left_out, rows["fold"].to_numpy(int)[left_out] if cross_fitted(rows) else None
