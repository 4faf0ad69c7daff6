"""Patient splits and samples, by a seeded hash of the id, so that a patient's split depends on nobody else."""

import hashlib
from dataclasses import replace

import numpy as np
import pandas as pd

from engine.cohort.rows import Cohort, rows_in, usable, with_steps
from engine.cohort.timeline import Timeline
from engine.config import Settings
from engine.config.tasks import Paper
from engine.errors import DataError

SPLITS = ("train", "tuning", "calibration", "test")
NEW = "new"
"""The split of patients who were scored after the study was trained, or whom its split file left out."""

_PROSPECTIVE = (85, 0, 0, 15)
_SEQGNN_PAPER = (8000, 154, 0, 2000)
_DRR_PAPER = {"MIMIC-III": (6000, 493, 0, 1000), "MIMIC-IV": (8000, 1000, 0, 1000)}
_DRR_SAMPLE = 10_000
_RECALIBRATION_SEED, _SAMPLING_SEED = -1, -2
"""No study has these seeds, so every split divides the same sample."""


def patient_draws(subjects: pd.Series, seed: int) -> np.ndarray:
    """Return one number in [0, 1) for each stay, the same for all of a patient's."""
    patient, ids = pd.factorize(subjects)
    digests = b"".join(hashlib.sha256(f"{seed}:{subject}".encode()).digest()[:4] for subject in ids.tolist())
    draws: np.ndarray = np.frombuffer(digests, ">u4")[patient] / 2**32
    return draws


def recalibrating(subjects: pd.Series) -> np.ndarray:
    """Mark the stays of the two patients in three on whom calibration is fitted again."""
    return patient_draws(subjects, _RECALIBRATION_SEED) < 2 / 3


def fixed_splits(settings: Settings) -> bool:
    """Say whether a paper or the source decides who trains and who tunes. Otherwise members are cross-fitted."""
    return settings.protocol == "paper" or settings.source_splits


def assign_splits(stays: pd.DataFrame, settings: Settings, source: str, paper: Paper | None) -> np.ndarray:
    """Return each stay's split. The papers have no calibration patients, so there the tuning patients serve twice."""
    draws = patient_draws(stays["subject_id"], settings.splitting_seed)
    if settings.source_splits:
        given = stays["source_split"]
        if given.isna().any():
            raise DataError(
                f"The source gives no split for {given.isna().sum():,} stays. Complete it, or drop --source-splits."
            )
        train = np.where(draws < 10 / 75, "calibration", "train")
        return np.select([given == "held_out", given == "tuning"], ["test", "tuning"], train)
    sizes = _PROSPECTIVE
    if paper:
        sizes = _DRR_PAPER.get(source, _DRR_PAPER["MIMIC-IV"]) if paper.name == "drr" else _SEQGNN_PAPER
    return np.array(SPLITS)[np.searchsorted(np.cumsum(sizes) / sum(sizes), draws, side="right")]


def sampled(cohort: Cohort, timeline: Timeline) -> Cohort:
    """Return the cohort with only a random sample of its patients in the population, such as the DRR paper's 10,000. A
    larger sample holds every smaller one."""
    paper, size = cohort.task.paper, timeline.sample
    if size is None:
        size = _DRR_SAMPLE if paper and paper.name == "drr" and not cohort.task.from_file else 0
    subjects, eligible = timeline.records.stays["subject_id"].iloc[cohort.rows["stay"]], usable(cohort.rows)
    if not 0 < size < subjects[eligible].nunique():
        return cohort
    ids = subjects[eligible].drop_duplicates()
    drawn = subjects.isin(ids.iloc[np.argsort(patient_draws(ids, _SAMPLING_SEED), kind="stable")[:size]]).to_numpy()
    rows = cohort.rows.assign(in_population=cohort.rows["in_population"] & drawn)
    cohort = replace(with_steps(cohort, timeline, {f"In a random sample of {size:,} patients": drawn}), rows=rows)
    if not cohort.task.ranked:
        return cohort
    learnt = np.flatnonzero(cohort.labels[rows_in(rows, "train")].sum(axis=0))
    return replace(cohort, outputs=[cohort.outputs[output] for output in learnt], labels=cohort.labels[:, learnt])
