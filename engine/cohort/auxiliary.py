"""The adults outside a task's population whom its models also learn from. Nobody is judged on their rows.

No model is told which rows these are: a first stay with the condition joins the population only by its discharge codes.
"""

from dataclasses import dataclass, replace

import numpy as np

from engine.cohort.folds import calibration_rows
from engine.cohort.rows import Cohort, auxiliary, excluded
from engine.cohort.splits import NEW, patient_draws
from engine.cohort.timeline import Timeline

MOST_PER_POPULATION_ROW = 4
ALWAYS_KEPT_ROWS = 5_000
"""So many rows take little time to learn from, however small the population."""
_SAMPLING_SEED = -3


@dataclass(frozen=True)
class AuxiliaryUse:
    """What a task's models took from outside its population."""

    rows: int | None
    patients: int | None
    """Both are None in shared models. Some of these patients joined the population at a later stay."""
    sampled: bool
    calibrated: bool
    """Whether these rows also fitted the calibration, since the population had too few events."""


def with_auxiliary(cohort: Cohort, timeline: Timeline, every_patient_trains: bool) -> Cohort:
    """Add the column `auxiliary`, if the task's population leaves out adults who could train.

    Where they far outnumber it, whole patients are drawn by a hash of the id. To favour those who later join the
    population would favour survival and readmission. With `every_patient_trains`, as under cross-validation, the draw
    ignores the split, so that every fit has the same one.
    """
    rows, population = cohort.rows, cohort.task.population
    if population is None:
        return cohort
    stay, in_population = rows["stay"].to_numpy(), rows["in_population"].to_numpy(bool)
    developing = ~rows["split"].isin(["test", NEW]).to_numpy() & ~excluded(rows)
    counted = rows["label"].notna().to_numpy() & (developing | every_patient_trains)
    # The population's patients whom --sample left out have no `in_population` either, and stay out.
    outside = (timeline.adult & ~timeline.known_by_end(population.codes))[stay] & ~in_population
    others = np.flatnonzero(counted & outside)
    if not len(others):
        return cohort
    most = max(ALWAYS_KEPT_ROWS, MOST_PER_POPULATION_ROW * int((counted & in_population).sum()))
    if sampled := len(others) > most:
        draws = patient_draws(timeline.records.stays["subject_id"].iloc[stay[others]], _SAMPLING_SEED)
        others = others[draws < np.partition(draws, most)[most]]
    chosen = np.isin(np.arange(len(rows)), others) & developing
    return replace(cohort, rows=rows.assign(auxiliary=chosen), auxiliary_sampled=sampled)


def without_auxiliary(cohort: Cohort) -> Cohort:
    """Return the cohort as `learn_from = "population"` has it. Its patients keep their folds."""
    rows = cohort.rows.assign(auxiliary=False)
    if "fold" in rows:
        rows["fold"] = rows["fold"].mask(auxiliary(cohort.rows), -1)
    return replace(cohort, rows=rows)


def auxiliary_use(cohort: Cohort, timeline: Timeline, members: int) -> AuxiliaryUse | None:
    """Return what ensembles of so many members take from outside the population, or None if nothing."""
    chosen = auxiliary(cohort.rows)
    if not chosen.any():
        return None
    patients = len(np.unique(timeline.patient[cohort.rows["stay"][chosen]]))
    calibrated = bool(chosen[calibration_rows(cohort.rows, members)[0]].any())
    return AuxiliaryUse(int(chosen.sum()), patients, cohort.auxiliary_sampled, calibrated)
