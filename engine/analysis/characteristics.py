"""What Table 1 says of each stay: who the patient was, their conditions, their latest results and their drugs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from engine.analysis.groupings import GROUPINGS, POOLED
from engine.cohort.timeline import DAY
from engine.config.definitions import Codes
from engine.evaluation.groups import UNKNOWN
from engine.graph.edges import Scope, latest_known
from engine.limits import MIN_GROUP_PATIENTS
from engine.schema import MEASURED, NO_FLAG, as_in_stay, since_discharge
from engine.study.reader import Study
from engine.terminology.drugs import HEART_FAILURE_CLASSES, drug_classes
from engine.terminology.measurements import identify

PATIENTS, STAY, CONDITIONS, RESULTS, TREATMENT = "The patient", "The stay", "Conditions", "Latest results", "Treatment"
TOPICS = [PATIENTS, STAY, CONDITIONS, RESULTS, TREATMENT]
_CONDITIONS = {
    "Hypertension": ("401 402 403 404 405", "I10 I11 I12 I13 I15"),
    "Coronary artery disease": ("410 411 412 413 414", "I20 I21 I22 I23 I24 I25"),
    "Atrial fibrillation or flutter": ("4273", "I48"),
    "Cerebrovascular disease": ("43", "G45 I6"),
    "Diabetes": ("249 250", "E08 E09 E10 E11 E12 E13 E14"),
    "Chronic kidney disease": ("403 404 585", "I12 I13 N18"),
    "COPD": ("4912 492 496", "J43 J44"),
    "Cancer": ("14 15 16 17 18 19 20", "C"),
    "Dementia": ("290 2941 2942 3310", "F00 F01 F02 F03 G30"),
}
"""The starts of each one's ICD-9 and ICD-10 codes."""
_MEASUREMENTS = [
    *("ejection-fraction", "nyha-class", "bmi", "systolic-pressure", "heart-rate", "respiratory-rate"),
    *("oxygen-saturation", "temperature", "coma-score", "nt-probnp", "bnp", "creatinine", "egfr", "urea-nitrogen"),
    *("sodium", "potassium", "hemoglobin", "white-cells", "lactate"),
]
_MOST_COLUMNS = 80
_STAYS_AT_ONCE = 20_000
_FOR_EVER, _A_YEAR = np.timedelta64(10**6, "D"), np.timedelta64(365, "D")


@dataclass(frozen=True)
class Characteristic:
    topic: str
    name: str
    values: pd.Series
    """For each stay: a number, a yes or no, or a category. NaN is missing."""


def _describes_all(study: Study) -> bool:
    """Whether the records are a table of chosen columns, as a registry or a list of admissions is."""
    kinds = study.codes["kind"]
    return study.is_registry or not ((kinds == "outside").any() or (kinds != "context").sum() > _MOST_COLUMNS)


def _of_the_stays(study: Study, task: str, stays: np.ndarray) -> Iterator[Characteristic]:
    table, patients = study.stays.iloc[stays].reset_index(drop=True), study.timeline.patient[stays]
    yield Characteristic(PATIENTS, "Age, years", table["age"])
    for grouping in "Sex", "Race", "Insurance":
        groups = GROUPINGS[grouping](study, stays)
        values = pd.Categorical.from_codes(np.argmax(list(groups.values()), axis=0), pd.Index(list(groups)))
        named = [name for name in groups if name != UNKNOWN]
        yield Characteristic(PATIENTS, grouping, pd.Series(values.set_categories(named)))
    if study.is_registry:
        return
    planned = table["unplanned"].map({True: "Unplanned", False: "Planned"})
    yield Characteristic(STAY, "Admission", planned.astype(pd.CategoricalDtype(["Unplanned", "Planned"])))
    if not study.task(task).task.before_discharge:
        days = (table["discharge_time"] - table["admit_time"]).mask(table["discharge_missing"]).to_numpy() / DAY
        yield Characteristic(STAY, "Length of stay, days", pd.Series(days.round(1)))
    if (earlier := stays - np.searchsorted(study.timeline.patient, patients)).any():
        yield Characteristic(STAY, "Earlier stays", pd.Series(earlier))


def _conditions(study: Study, stays: np.ndarray) -> Iterator[Characteristic]:
    timeline = study.timeline
    if _describes_all(study):
        by_name = study.codes[(study.codes["kind"] == "diagnosis") & (study.codes["name"] != NO_FLAG)].groupby("name")
        known = {str(name): timeline.diagnoses[:, ids].sum(axis=1) > 0 for name, ids in by_name.groups.items()}
    else:
        known = {"Heart failure": timeline.heart_failure_by_end}
        for name, (icd9, icd10) in _CONDITIONS.items():
            known[name] = timeline.known_by_end(Codes(icd9=tuple(icd9.split()), icd10=tuple(icd10.split())))
    yield from (Characteristic(CONDITIONS, name, pd.Series(marked[stays])) for name, marked in known.items())


def _described_codes(study: Study) -> pd.DataFrame:
    """The `topic` and `line` that each described `code_id` counts towards, in the table's order. `level` is a
    category's value."""
    codes = as_in_stay(study.codes)[~since_discharge(study.codes)].reset_index(names="code_id")
    tests = codes[codes["kind"].isin(MEASURED)]
    categories = codes[codes["system"] == "category"]
    named = categories["name"].str.extract("(?P<line>.*?): (?P<level>.*)")
    parts = [categories.assign(topic=PATIENTS, line=named["line"], level=named["level"])]
    if _describes_all(study):
        treatments = codes[codes["kind"].isin(["medication", "procedure"])]
        parts.append(treatments.assign(topic=TREATMENT, line=treatments["name"]))
    else:
        measures = map(identify, *(tests[column].tolist() for column in ("system", "code", "unit", "name")))
        places = pd.Index(_MEASUREMENTS).get_indexer(pd.Index([known and known.measurement.code for known in measures]))
        tests = tests.assign(place=places)[places >= 0].sort_values("place", kind="stable")
        drugs = codes[(codes["kind"] == "medication") & ~codes["outside"]]
        classes = list(map(drug_classes, drugs["code"].where(drugs["system"] == "drug", drugs["name"])))
        for line, wanted in HEART_FAILURE_CLASSES.items():
            in_class = np.array([not set(wanted).isdisjoint(held) for held in classes], bool)
            parts.append(drugs[in_class].assign(topic=TREATMENT, line=line))
    parts.append(tests.assign(topic=RESULTS, line=(tests["name"] + ", " + tests["unit"]).str.removesuffix(", ")))
    return pd.concat(parts)[["code_id", "outside", "topic", "line", "level"]]


def _latest(study: Study, stays: np.ndarray, cuts: np.ndarray, described: pd.DataFrame) -> pd.DataFrame:
    """The `code_id` and `value` of each described code's latest event that was known at a `row`'s cut."""
    records, wanted = study.records, study.codes.index.isin(described["code_id"])
    lasts = np.where(study.codes["kind"] == "outside", _A_YEAR, _FOR_EVER)
    scope, parts = Scope(np.column_stack([wanted, wanted]), wanted, True, lasts), list[pd.DataFrame]()
    for start in range(0, len(stays), _STAYS_AT_ONCE):
        block, stay = slice(start, start + _STAYS_AT_ONCE), records.column("stay")
        within = (stay >= int(stays[block][0])) & (stay <= int(stays[block][-1]))
        columns = ["stay", "code_id", "known_time", "taken_time", "abnormal", "value"]
        events = records.scan(columns, within & records.column("code_id").isin(np.flatnonzero(wanted))).to_table()
        event, row = latest_known(events, stays[block], cuts[block], scope)
        parts.append(events.select(["code_id", "value"]).take(event).to_pandas().assign(row=start + row))
    return pd.concat(parts)


def _of_the_events(study: Study, stays: np.ndarray, cuts: np.ndarray) -> Iterator[Characteristic]:
    described, rows = _described_codes(study), pd.RangeIndex(len(stays))
    events = described.merge(_latest(study, stays, cuts, described), on="code_id")
    events["patient"] = study.timeline.patient[stays[events["row"]]]
    for (topic, name), line in events.groupby(["topic", "line"], sort=False):
        if line["level"].notna().any():  # its values are free text, and a rare one could name a person
            is_common = line.groupby("level")["patient"].transform("nunique") >= MIN_GROUP_PATIENTS
            levels = line.assign(level=line["level"].where(is_common, POOLED)).groupby("row")["level"].first()
            values = levels.astype(pd.CategoricalDtype(sorted(levels.unique(), key=lambda x: (x == POOLED, x))))
        elif topic == RESULTS:
            values = line.sort_values("outside", kind="stable").groupby("row")["value"].first()
        else:
            values = pd.Series(rows.isin(line["row"]))
        yield Characteristic(str(topic), str(name), values.reindex(rows))


def characteristics_of(study: Study, task: str, rows: pd.DataFrame) -> list[Characteristic]:
    """Describe some rows of a task, one a stay. Whatever fewer than 11 of their patients have is left out."""
    stays = rows["stay"].to_numpy()
    cuts = np.minimum(rows["prediction_time"].to_numpy("datetime64[us]"), study.timeline.discharged[stays])
    patients, kept = study.timeline.patient[stays], dict[str, Characteristic]()
    for line in *_of_the_stays(study, task, stays), *_conditions(study, stays), *_of_the_events(study, stays, cuts):
        held = line.values if line.values.dtype == bool else line.values.notna()
        if len(np.unique(patients[held])) >= MIN_GROUP_PATIENTS:
            name = f"{line.name} ({line.topic.lower()})" if line.name in kept else line.name
            kept[name] = replace(line, name=name)
    return sorted(kept.values(), key=lambda line: TOPICS.index(line.topic))
