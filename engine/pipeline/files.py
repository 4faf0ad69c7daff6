"""Write predictions to the file the user names."""

from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from engine.errors import SettingsError
from engine.spreadsheet import spreadsheet_csv
from engine.study.files import write_bytes, write_table


def check_destination(out: Path, overwrite: bool) -> None:
    """Refuse before the work is done, not after. Earlier predictions may be replaced; no other file is."""
    if out.suffix.lower() not in (".csv", ".parquet") or out.is_dir():
        raise SettingsError(f"Predictions go to a .csv or .parquet file, and {out.name} is neither. Change --out.")
    if out.exists() and out.stat().st_size and not overwrite and not _holds_predictions(out):
        raise SettingsError(f"{out} exists and holds something else. Change --out, or replace it with --overwrite.")


def _holds_predictions(file: Path) -> bool:
    try:
        names = pd.read_csv(file, nrows=0).columns if file.suffix.lower() == ".csv" else pq.read_schema(file).names
    except ValueError:
        return False
    return ({"risk", "low", "high"} <= set(names) and "subject_id" in names) or "predicted_boolean_probability" in names


def write_predictions(table: pd.DataFrame, out: Path) -> None:
    if out.suffix.lower() == ".csv":
        write_bytes(out, spreadsheet_csv(table))
    else:
        write_table(out, table)


def as_meds(table: pd.DataFrame) -> pd.DataFrame:
    """One binary task and model, in the columns that meds-evaluation reads."""
    if len(table[["task", "model"]].drop_duplicates()) > 1 or "code" in table:
        raise SettingsError(
            "A MEDS predictions file holds one binary task and one model. Choose with --task and --model."
        )
    if table["subject_id"].dtype != "int64":
        raise SettingsError("MEDS needs patient ids that are whole numbers, and these are not. Drop --meds.")
    labelled = table.dropna(subset="label") if table["label"].notna().any() else table
    return labelled[["subject_id", "prediction_time"]].assign(
        boolean_value=labelled["label"].astype("boolean"),
        predicted_boolean_value=labelled["risk"] >= 0.5,
        predicted_boolean_probability=labelled["risk"].astype("float32"),
    )
