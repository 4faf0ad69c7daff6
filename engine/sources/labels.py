"""Label files in the MEDS form, which give a custom task its prediction times and outcomes."""

from pathlib import Path, PurePosixPath

import pandas as pd
import pyarrow as pa

from engine.errors import DataError
from engine.hashing import sha256
from engine.schema import TIME
from engine.sources.database import Conventions, open_database
from engine.sources.files import DataFile, data_files
from engine.sources.table import Table

_LABELS = pa.schema([("subject_id", pa.string()), ("prediction_time", TIME), ("label", pa.float32())])


def shards(path: Path, what: str = "label file") -> list[DataFile]:
    """A file that is named outright is read as text, whatever its suffix."""
    files = data_files(path) if path.exists() else []
    if not files and not path.is_file():
        raise DataError(f"There is no {what} at {path}. Give a .parquet, .csv or .xlsx file, or a folder of them.")
    return files or [DataFile(PurePosixPath(path.name), path)]


def label_fingerprint(path: Path) -> list[str]:
    try:
        return [sha256(file) for file in dict.fromkeys(shard.path for shard in shards(path))]
    except OSError as error:
        raise DataError(f"{error.filename} cannot be read ({error.strerror}). Check its permissions.") from None


def read_labels(path: Path, conventions: Conventions | None = None) -> pd.DataFrame:
    """The rows of a label file or folder of shards, by patient and time. `label` is 0, 1, or NaN where not given."""
    files = shards(path)
    with open_database(None, conventions) as database:
        table = Table(database, "labels", files, "subject_id")
        table.check()
        table.require("prediction_time")
        table.load(
            "given",
            f"""{table.id("subject_id")} AS subject_id, {table.time("prediction_time")} AS prediction_time,
                {table.flag("boolean_value")}::FLOAT AS label,
                coalesce({", ".join(table.raw(f"{kind}_value") for kind in ("integer", "float", "categorical"))})
                    IS NOT NULL AS other_value""",
        )
        database.run("DELETE FROM given WHERE subject_id IS NULL AND prediction_time IS NULL AND label IS NULL")
        if incomplete := database.count("given WHERE subject_id IS NULL OR prediction_time IS NULL"):
            raise DataError(
                f"{table.file} lacks a subject_id or a prediction_time in {incomplete:,} of its rows. "
                "Fill them in or remove those rows."
            )
        if database.count("given WHERE other_value AND label IS NULL"):
            raise DataError(f"{table.file} has labels that are not yes or no. Give them in a boolean_value column.")
        if not database.count("given"):
            raise DataError(f"{table.file} has no rows. Give one row for each prediction.")
        labels = database.connection.sql("SELECT * EXCLUDE (other_value) FROM given ORDER BY ALL").to_arrow_table()
    frame: pd.DataFrame = labels.cast(_LABELS).to_pandas()
    return frame
