"""Write predictions to the file the user names."""

from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from engine.cohort.timeline import Timeline
from engine.errors import SettingsError
from engine.pipeline.risk_assessments import holds_own_assessments, write_risk_assessments
from engine.spreadsheet import spreadsheet_csv
from engine.study.files import write_bytes, write_table
from engine.study.reader import Study

COLUMNS = [
    *("subject_id", "hadm_id", "task", "model", "prediction_time", "hours_in_hospital", "days", "risk", "low", "high"),
    *("label", "code", "recurring", "calibrated", "in_population", "split", "warning", "retrospective", "study"),
    "scored_at",
]
"""Every column that predictions can have, in order."""
_FHIR = ".ndjson"
_MEDS = ["subject_id", "prediction_time", "boolean_value", "predicted_boolean_value", "predicted_boolean_probability"]


@dataclass(frozen=True)
class Destination:
    """The places that `predict` writes to, and the options for its file."""

    file: Path | None
    browse: Path | None
    """The folder that keeps the patients as a study, for the dashboard."""
    meds: bool
    overwrite: bool

    def check(self) -> None:
        if self.file:
            check_destination(self.file, self.overwrite, self.meds)

    def checked(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the predictions as the file will hold them, or refuse the file."""
        self.check()  # it may have been edited during the run
        return as_meds(table) if self.file and self.meds else table

    def write(self, table: pd.DataFrame, study: Study, zone: str | None) -> None:
        if self.file:
            write_predictions(self.checked(table), study, self.file, zone)


def as_in_source(ids: pd.Series) -> pd.Series:
    """Return ids as whole numbers where every id is one, so that a table joins with the source's own."""
    if ids.str.fullmatch(r"0|-?[1-9]\d{0,18}").all():
        numbers = pd.to_numeric(ids)
        return numbers if numbers.dtype == np.int64 else ids
    return ids


def with_source_keys(rows: pd.DataFrame, timeline: Timeline) -> pd.DataFrame:
    """Return a task's rows with the columns that name them outside a study: the ids, and the time. The dates of records
    that have none are stand-ins, so their `prediction_time` is empty and `hours_in_hospital` takes its place.
    A registry's patient has one prediction, which needs no time."""
    rows = rows.join(timeline.records.stays[["subject_id", "hadm_id"]].apply(as_in_source), on="stay")
    if timeline.records.provenance.dates != "absent":
        return rows
    if timeline.records.provenance.is_registry:
        return rows.assign(prediction_time=np.datetime64("NaT", "us"))
    hours = (rows["prediction_time"].to_numpy() - timeline.admitted[rows["stay"]]) / np.timedelta64(1, "h")
    return rows.assign(hours_in_hospital=hours, prediction_time=np.datetime64("NaT", "us"))


def check_destination(out: Path, overwrite: bool, meds: bool = False) -> None:
    """Refuse a file that predictions may not replace. They may replace earlier ones that nobody has added to."""
    if out.suffix.lower() not in (".csv", ".parquet", _FHIR) or out.is_dir():
        raise SettingsError(
            f"Predictions go to a .csv, .parquet or .ndjson file, and {out.name} is none. Change --out."
        )
    fhir = out.suffix.lower() == _FHIR
    if fhir and meds:
        raise SettingsError("An .ndjson file holds FHIR resources. Drop --meds, or give --out a .parquet file.")
    if overwrite or not out.exists() or not out.stat().st_size or (fhir and holds_own_assessments(out)):
        return
    names = [] if fhir else _columns_in(out)
    written = _MEDS if _MEDS[-1] in names else COLUMNS
    if written is COLUMNS and not {"subject_id", "task", "risk", "low", "high"} <= {*names}:
        raise SettingsError(f"{out} exists and holds something else. Change --out, or replace it with --overwrite.")
    # A column out of its place is the user's too, though it shares a name with one of ours.
    places = {name: written.index(name) if name in written else -1 for name in names}
    latest = accumulate(places.values(), max, initial=0)
    if added := [name for name, before in zip(names, latest, strict=False) if places[name] < before]:
        raise SettingsError(
            f"{out} has columns that were added or moved: {', '.join(added)}. Change --out, or replace it and lose "
            "them with --overwrite."
        )


def _columns_in(file: Path) -> list[str]:
    try:
        return list(pd.read_csv(file, nrows=0).columns if file.suffix.lower() == ".csv" else pq.read_schema(file).names)
    except ValueError:
        return []


def write_predictions(table: pd.DataFrame, study: Study, out: Path, zone: str | None = None) -> None:
    """Write the file that its suffix asks for. `zone` is that of the table's times."""
    if out.suffix.lower() == _FHIR:
        write_risk_assessments(table, study, out, zone)
    elif out.suffix.lower() == ".csv":
        write_bytes(out, spreadsheet_csv(table))
    else:
        write_table(out, table)


def as_meds(table: pd.DataFrame) -> pd.DataFrame:
    """Return one binary task and model, in the columns that meds-evaluation reads."""
    if len(table[["task", "model"]].drop_duplicates()) > 1 or "code" in table:
        raise SettingsError(
            "A MEDS predictions file holds one binary task and one model. Choose with --task and --model."
        )
    if "days" in table and table["days"].nunique() > 1:
        raise SettingsError("A MEDS predictions file has no place for several horizons. Drop --meds.")
    if table["subject_id"].dtype != "int64":
        raise SettingsError("MEDS needs patient ids that are whole numbers, and these are not. Drop --meds.")
    if table["prediction_time"].isna().any():
        raise SettingsError("MEDS needs each prediction's time, and these records have no dates. Drop --meds.")
    labelled = table.dropna(subset="label") if table["label"].notna().any() else table
    return labelled[["subject_id", "prediction_time"]].assign(
        boolean_value=labelled["label"].astype("boolean"),
        predicted_boolean_value=labelled["risk"] >= 0.5,
        predicted_boolean_probability=labelled["risk"].astype("float32"),
    )
