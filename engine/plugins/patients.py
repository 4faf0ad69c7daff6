"""Simulated patients for `check_model`, and changed copies of their records. All go through the real reader."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd

from engine.cohort.rows import Cohort
from engine.cohort.splits import NEW
from engine.cohort.timeline import Timeline
from engine.config import load_settings
from engine.graph.build import Built, build
from engine.graph.phkg import Examples
from engine.pipeline.prepare import prepare, read_timeline
from engine.scratch import scratch
from engine.simulator import simulate
from engine.study.prepared import Prepared
from engine.training.splitting import cohort_of

TASKS: tuple[str, ...] = (
    "heart-failure",
    "readmission",
    "mortality",
    "next-heart-failure",
    "heart-failure-subtypes",
    "next-diagnoses",
)
TASKS += ("survival",)
_PATIENTS = 400
_MIRROR = 10**9
"""Renumbered ids are taken from this, which reverses their order as numbers and as text."""
_CHANGED = ["admissions", "patients", "diagnoses_icd", "procedures_icd", "prescriptions", "labevents"]

Change = Callable[[str, pd.DataFrame], pd.DataFrame]
Keyed = dict[str, tuple[Examples, np.ndarray]]
"""Each task's examples, with the stay id of each row."""


@dataclass(frozen=True)
class SimulatedPatients:
    prepared: Prepared
    whole: Keyed
    truncated: Keyed
    """One row of each patient, from records in which everything after that row's time is deleted."""
    alone: Keyed
    renumbered: Keyed
    other_test_patients: Prepared


def _keyed(timeline: Timeline, cohorts: list[Cohort], built: Built) -> Keyed:
    given = timeline.records.stays["hadm_id"].astype(int).to_numpy()
    ids = np.minimum(given, _MIRROR - given)
    return {cohort.task.name: (built.examples[cohort.task.name], ids[cohort.rows["stay"]]) for cohort in cohorts}


def _rewritten(source: Path, change: Change) -> Path:
    folder = Path(mkdtemp(dir=source.parent)) / "records"
    (folder / "hosp").mkdir(parents=True)
    for file in (source / "hosp").iterdir():
        name, table = file.name.split(".")[0], pd.read_csv(file, dtype=str)
        (change(name, table) if name in _CHANGED else table).to_csv(folder / "hosp" / f"{name}.csv", index=False)
    return folder


def _read(source: Path, trained: Prepared, change: Change) -> Keyed:
    folder, settings, built = _rewritten(source, change), trained.settings, trained.built
    timeline = read_timeline(folder, settings, folder.parent / "events.parquet")
    splits = np.full(len(timeline), NEW)
    cohorts = [cohort_of(timeline, cohort.task, splits, {}, cohort.outputs) for cohort in trained.cohorts]
    return _keyed(timeline, cohorts, build(timeline, cohorts, built.text, settings, built.vocabulary))


def _until(cut: pd.Series, discharged: pd.Series, name: str, table: pd.DataFrame) -> pd.DataFrame:
    until = table["subject_id"].map(cut).fillna("")
    if name == "admissions":
        over = table["dischtime"] <= until
        for ending in ("dischtime", "deathtime", "discharge_location", "hospital_expire_flag"):
            table[ending] = table[ending].where(over)
    if name == "patients":
        return table.assign(dod=None)
    column = {"admissions": "admittime", "prescriptions": "starttime", "labevents": "storetime"}.get(name)
    return table[(table[column] if column else table["hadm_id"].map(discharged)) <= until]


def _truncated(source: Path, trained: Prepared, before_discharge: bool) -> Keyed:
    """The examples of the tasks that are predicted at one moment of a stay, each patient's record cut at one such."""
    cohorts = [cohort for cohort in trained.cohorts if cohort.task.before_discharge == before_discharge]
    rows = cohorts[0].rows.join(trained.timeline.records.stays, on="stay").groupby("subject_id").sample(random_state=0)
    cut = rows["prediction_time"].astype(str).set_axis(pd.Index(rows["subject_id"]))
    discharged = pd.read_csv(source / "hosp" / "admissions.csv.gz", dtype=str).set_index("hadm_id")["dischtime"]
    keyed = _read(source, trained, partial(_until, cut, discharged))
    for cohort in cohorts:
        last_stays = rows.loc[rows["stay"].isin(cohort.rows["stay"]), "hadm_id"].astype(int)
        assert len(last_stays) and set(last_stays) <= set(keyed[cohort.task.name][1])
    return {cohort.task.name: keyed[cohort.task.name] for cohort in cohorts}


def _renumbered(name: str, table: pd.DataFrame) -> pd.DataFrame:
    ids = {column: _MIRROR - table[column].astype("Int64") for column in ("subject_id", "hadm_id") if column in table}
    return table.assign(**ids).sample(frac=1, random_state=0)


def _changed_for(subjects: pd.Series, name: str, table: pd.DataFrame) -> pd.DataFrame:
    theirs = table["subject_id"].isin(subjects)
    if name == "labevents":
        return table.assign(valuenum=table["valuenum"].mask(theirs, "1.5"))
    if name == "prescriptions":
        return table.assign(drug=table["drug"].mask(theirs, "Abacavir"))
    return table[~theirs] if name == "diagnoses_icd" else table


@cache
def patients(text_model: str) -> SimulatedPatients:
    """The patients, with every task in one graph, so that checking many models reads each copy once."""
    settings = load_settings(tasks=list(TASKS), population="all", text_model=text_model)
    with scratch() as folder:
        simulate(source := folder / "records", _PATIENTS, seed=1)
        trained = prepare(source, settings, folder / "events.parquet")
        subjects = trained.timeline.records.stays["subject_id"]
        other = _rewritten(source, partial(_changed_for, subjects[trained.splits == "test"]))
        return SimulatedPatients(
            prepared=trained,
            whole=_keyed(trained.timeline, trained.cohorts, trained.built),
            truncated=_truncated(source, trained, True) | _truncated(source, trained, False),
            alone=_read(source, trained, lambda _, table: table[table["subject_id"] == subjects.mode()[0]]),
            renumbered=_read(source, trained, _renumbered),
            other_test_patients=prepare(other, settings, other.parent / "events.parquet"),
        )
