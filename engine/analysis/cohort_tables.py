"""Who is in the records and in each task's cohort. A count that may not be shown is left empty."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from engine.analysis.development import SPLIT_COUNTS, count_splits, labels_and_patients, split_counts
from engine.analysis.groupings import BY_CODE, GROUPINGS, Groups, subtype_name, subtypes_coded
from engine.analysis.publication import masked_groups
from engine.analysis.stored_tables import stored
from engine.analysis.view import View
from engine.cohort.outputs import SUBTYPES
from engine.cohort.rows import FlowStep, usable
from engine.evaluation.groups import correlation_matrix, outcome_rates
from engine.evaluation.masking import holds_few, is_small
from engine.evaluation.sample import Patients
from engine.schema import KINDS, since_discharge
from engine.study.reader import Study

ALL_SPLITS = "All splits"


def _steps_to_show(counts: np.ndarray) -> list[int]:
    """The steps that are not a few rows or patients from nothing, from the last step, or from the one shown before."""
    shown: list[int] = []
    for step, left in enumerate(counts):
        if not is_small([left, left - counts[-1], *(left - counts[shown[-1:]])]).any():
            shown.append(step)
    return shown


def cohort_flow(steps: Sequence[FlowStep], masked: bool) -> pd.DataFrame:
    """What remains after each step, and the rows and events that it removed. A masked step's go to the next."""
    counts = [(step.rows, step.patients, step.events_removed) for step in steps]
    flow = pd.DataFrame(counts, columns=["Rows", "Patients", "Events"], dtype="Int64")
    flow["Events"] = flow["Events"].cumsum()
    if masked:
        flow = flow.iloc[_steps_to_show(flow[["Rows", "Patients"]].to_numpy(int))]
    rows, events = -flow["Rows"].diff(), flow["Events"].diff().fillna(flow["Events"].head(1))
    if masked:
        events = events.mask(is_small(events.astype(float)) | is_small((rows - events).astype(float)))
    flow = flow.drop(columns="Events").assign(**{"Rows removed": rows, "Events removed": events})
    return pd.DataFrame({"Step": [step.rule for step in steps]}).join(flow)


def _masked_splits(counts: pd.DataFrame) -> pd.DataFrame:
    """Splits add up to the cohort, so a small one pools them all, and a small count of outcomes hides its column."""
    if len(counts) > 1 and (counts["Patients"].isna().any() or is_small(counts["Patients"].astype(float)).any()):
        counts = pd.DataFrame([{"Split": ALL_SPLITS, **counts[SPLIT_COUNTS].sum(skipna=False)}])
    patients, rows, events = (counts[column].astype("Int64").astype(float) for column in SPLIT_COUNTS)
    if is_small(patients).any():
        counts = counts.assign(**dict.fromkeys(SPLIT_COUNTS, np.nan))
    elif events.isna().any() or is_small([events, rows - events]).any():
        counts = counts.assign(**{"With the outcome": np.nan})
    return counts.astype(dict.fromkeys(SPLIT_COUNTS, "Int64"))


def counts_by_split(study: Study, task: str) -> pd.DataFrame:
    """`SPLIT_COUNTS` and the outcome's `Rate` in each of the trained study's splits, then among any new patients."""
    tables = [split_counts(study, task), *([count_splits(study, task)] if study.external else [])]
    counts = pd.concat(map(_masked_splits, tables) if study.masked else tables, ignore_index=True)
    return counts.assign(Rate=(counts["With the outcome"] / counts["Predictions"]).astype(float))


def cohort_by_code(study: Study, task: str) -> tuple[np.ndarray, Patients, Groups]:
    """The labels and patients of the whole cohort's rows, and which of them have each heart-failure code."""
    rows = np.flatnonzero(usable(study.rows(task)))
    groups = GROUPINGS[BY_CODE](study, study.rows(task)["stay"].to_numpy()[rows])
    return *labels_and_patients(study, task, rows), groups


@stored()
def code_outcome_estimates(study: Study, view: View) -> pd.DataFrame:
    return outcome_rates(*cohort_by_code(study, view.task))


def outcomes_by_code(study: Study, task: str) -> pd.DataFrame:
    """The cohort's `outcome_rates` by heart-failure code."""
    return masked_groups(study, code_outcome_estimates(study, View(task)), "group", *cohort_by_code(study, task))


def code_correlations(study: Study, task: str, codes: Sequence[str]) -> pd.DataFrame:
    """Phi between the outcome and each of some heart-failure codes, and among those."""
    labels, patients, groups = cohort_by_code(study, task)
    facts = {"Outcome": labels, **{code.split()[0]: groups[code] for code in codes}}
    matrix = correlation_matrix(patients, facts)
    if not study.masked:
        return matrix
    # Phi and the margins would give the overlap.
    return matrix.mask(np.array([[holds_few(patients, a, b) for a in facts.values()] for b in facts.values()]))


def _stays_with_code(study: Study, chosen: np.ndarray) -> np.ndarray:
    """Count [sets, codes] for `chosen` [sets, stays]. Events are sorted by stay and code, so repeats are neighbours."""
    codes = len(study.codes)
    counts, last = np.zeros((len(chosen), codes), np.int64), -1
    for batch in filter(len, study.records.scan(["stay", "code_id"]).to_batches()):
        stay, code = batch["stay"].to_numpy(), batch["code_id"].to_numpy()
        pair = stay.astype(np.int64) * codes + code
        first, last = np.diff(pair, prepend=last) != 0, pair[-1]
        counts += [np.bincount(code[first & stays[stay]], minlength=codes) for stays in chosen]
    return counts


def data_set_statistics(study: Study) -> pd.DataFrame:
    """A line for each `Statistic`, with a column for all stays and one for the stays with heart failure."""
    registry, timeline = study.is_registry, study.timeline
    unit, deaths, died = (
        ("patient", "Deaths", timeline.dead) if registry else ("stay", "Deaths in hospital", timeline.died)
    )
    sets = {
        f"All {unit}s": np.ones(len(timeline), bool),
        f"{unit.capitalize()}s with heart failure": timeline.heart_failure,
    }
    left_out = ("context", "outside") if registry else ("context",)
    names = {kind: kind.replace("outside", "between-stay") for kind in KINDS if kind not in left_out}
    kinds = {
        name: (study.codes["kind"] == kind).to_numpy() & ~since_discharge(study.codes) for kind, name in names.items()
    }
    patients, columns = timeline.patient, {}
    for (name, stays), coded in zip(sets.items(), _stays_with_code(study, np.array(list(sets.values()))), strict=True):
        people = len(np.unique(patients[stays]))
        statistics = {
            "Patients": people,
            f"{unit.capitalize()}s": stays.sum(),
            deaths: np.nan if study.masked and holds_few(patients, died, stays) else died[stays].sum(),
            **{f"Distinct {kind} codes": np.count_nonzero(coded[codes]) for kind, codes in kinds.items()},
            **{
                f"Mean {kind} codes a {unit}": coded[codes].sum() / (stays.sum() or np.nan)
                for kind, codes in kinds.items()
            },
        }
        small = holds_few(patients, stays) or is_small(len(np.unique(patients)) - people)
        columns[name] = pd.Series(np.nan if study.masked and small else statistics, list(statistics), dtype=float)
    return pd.DataFrame(columns).rename_axis("Statistic").reset_index()


def heart_failure_code_counts(study: Study) -> pd.DataFrame:
    """The `Stays` and `Patients` of each `Code`."""
    lines = []
    for code, stays in zip(SUBTYPES, subtypes_coded(study).T, strict=True):
        patients = len(np.unique(study.timeline.patient[stays]))
        small = holds_few(study.timeline.patient, stays) if study.masked else is_small(patients)
        lines.append((subtype_name(code), None, None) if small else (subtype_name(code), stays.sum(), patients))
    return pd.DataFrame(lines, columns=["Code", "Stays", "Patients"]).astype({"Stays": "Int64", "Patients": "Int64"})
