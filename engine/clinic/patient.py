"""One patient's record, and what a prediction saw of it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from engine.errors import StudyError
from engine.graph.build import assemble
from engine.graph.edges import known_by, latest_known, read_edges
from engine.graph.phkg import Graph
from engine.inference.stored import snapshots_of, with_codes
from engine.schema import HOME_NAME, MEASURED, OUTSIDE_NAME, as_in_stay, counts_home_days, since_discharge
from engine.study.reader import Study, cached
from engine.terminology.measurements import is_specimen_note, readable_name

PATH_STEP = " › "
"""What parts the steps of a name that is a path from the general to the particular, as eICU's are."""


@cached
def patient_ids(study: Study) -> pd.Index:
    patients: pd.Index = pd.Index(study.stays["subject_id"].drop_duplicates())
    return patients


def stays_of(study: Study, subject_id: str) -> range:
    """Return a patient's rows in `study.stays`."""
    if subject_id not in patient_ids(study):
        raise StudyError(f"That patient is not in the study {study.name}. Choose one from the worklist.")
    patient = patient_ids(study).get_indexer(pd.Index([subject_id]))[0]
    return range(*np.searchsorted(study.timeline.patient, [patient, patient + 1]).tolist())


@dataclass(frozen=True)
class IdentifyingStay:
    """A stay by which a patient is known again in a later export, where their id alone may be somebody else's."""

    hadm_id: str
    admit_time: pd.Timestamp
    sex: str
    age: str

    @classmethod
    def at(cls, study: Study, stay: int) -> "IdentifyingStay":
        fields = study.stays.iloc[stay]
        return cls(fields["hadm_id"], fields["admit_time"], str(fields["sex"]), str(fields["age"]))

    def is_of(self, study: Study, subject_id: str) -> bool:
        """Return whether the patient who has this id in a study has this stay."""
        return subject_id in patient_ids(study) and any(
            self.at(study, stay) == self for stay in stays_of(study, subject_id)
        )


def rows_of(study: Study, task: str, stays: range) -> range:
    """Return the rows of a task that fall in these stays."""
    return range(*np.searchsorted(study.rows(task)["stay"], [stays.start, stays.stop]).tolist())


def for_display(table: pd.DataFrame) -> pd.DataFrame:
    """Tidy a table with a code's columns as reading now does, since an older study holds notes on specimens, such as
    held tubes, and names such as "Creatinine, Urine (urine)". SNOMED CT's tags, such as "(disorder)", go too."""
    codes = as_in_stay(table)
    codes["ending"] = np.select([since_discharge(table), codes["outside"]], [HOME_NAME, OUTSIDE_NAME], "")
    tests = codes.loc[codes["kind"].isin(MEASURED), ["system", "code", "unit", "name", "ending"]]
    names = {
        row: readable_name(name, bool(ending)) + ending
        for row, system, code, unit, name, ending in tests.itertuples(name=None)
        if not is_specimen_note(system, code, unit, name)
    }
    kept = table.drop(tests.index.difference(list(names)))
    untagged = kept["name"].str.replace(r" \((disorder|finding|situation|procedure)\)", "", regex=True)
    tidied = pd.Series(names, dtype=str).reindex(kept.index).fillna(untagged)
    return kept.assign(name=tidied.str.replace("|", PATH_STEP))


def events_of(study: Study, stays: range) -> pd.DataFrame:
    """Return the events of these stays, with their codes' columns and `key`. The models' copies are left out."""
    events = with_codes(study, study.records.events(stays.start, stays.stop))
    return for_display(events[~since_discharge(events)].reset_index(drop=True))


def reads_courses(study: Study, task: str) -> bool:
    """Return whether the models read each measurement's course, and not only its latest result."""
    return study.scope(task).courses


def seen_by(study: Study, task: str, row: int) -> pd.DataFrame:
    """Return the events of the stays that a prediction looks at. `known` marks those known in time, `read` those that
    the models take in, and `linked` those in their graph: the latest read of each code in each stay."""
    snapshots = snapshots_of(study, task, row)
    events = study.records.events(int(snapshots.stay[0]), int(snapshots.stay[-1]) + 1)
    scope = study.scope(task)
    table = with_codes(study, events)
    for mark, choose in ("read", known_by), ("linked", latest_known):
        table[mark] = table.index.isin(choose(events, snapshots.stay, snapshots.cut, scope)[0])
    table["known"] = table["known_time"] <= table["stay"].map(pd.Series(snapshots.cut, index=snapshots.stay))
    # What followed a discharge is there twice. A prediction at home reads the copies, and any other reads neither.
    at_home = (table["stay"] == snapshots.stay[-1]) & study.task(task).task.at_home
    later = (table["kind"] == "outside") & (table["known_time"] > study.timeline.discharged[table["stay"]])
    hidden = np.where(since_discharge(table), ~at_home | counts_home_days(table), at_home & later)
    return for_display(table[table["stay"].isin(snapshots.stay) & ~hidden]).reset_index(drop=True)


def graph_of(study: Study, stays: range) -> Graph:
    """Return the graph of these stays, each as it was known at its discharge."""
    timeline, stay = study.timeline, np.array(stays)
    edges = read_edges(study.records, stay, timeline.discharged[stay], study.scope(next(iter(study.tasks))))
    return assemble(timeline, study.codes, stay, edges, study.vocabulary, study.text)[0]
