"""The small tables that a user gives beside the records: labels, a patient split, and another tool's scores."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

import pandas as pd
import pyarrow as pa

from engine.errors import DataError
from engine.hashing import sha256
from engine.schema import TIME
from engine.sources.data_files import DataFile, data_files, unreadable
from engine.sources.database import Conventions, open_database
from engine.sources.table import RawTable
from engine.sources.text_files import column_name

_LABELS = pa.schema([("subject_id", pa.string()), ("prediction_time", TIME), ("label", pa.float32())])


def _shards(path: Path, what: str = "label file") -> list[DataFile]:
    """List the files at a path. A file that is named outright is read as text, whatever its suffix."""
    files = data_files(path) if path.exists() else []
    if not files and not path.is_file():
        raise DataError(f"There is no {what} at {path}. Give a .parquet, .csv or .xlsx file, or a folder of them.")
    return files or [DataFile(PurePosixPath(path.name), path)]


def label_fingerprint(path: Path) -> list[str]:
    try:
        return [sha256(file) for file in dict.fromkeys(shard.path for shard in _shards(path))]
    except OSError as error:
        raise DataError(unreadable(error.filename, error)) from None


def read_labels(path: Path, conventions: Conventions | None = None) -> pd.DataFrame:
    """Return the rows of a MEDS label file or folder, by patient and time. `label` is 0, 1, or NaN if not given."""
    with open_database(None, conventions) as database:
        table = RawTable(database, "labels", _shards(path), "subject_id")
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


_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["test", "testing", "held_out", "held-out", "held out"], "test"),
}


def read_split(path: Path) -> pd.Series:
    """Return each `subject_id`'s split, which is "train" or "test"."""
    if not path.exists():
        raise DataError(
            f"There is no split file at {path}. Give --split random, time:DATE, site:NAME, or a file of subject_id "
            "and split."
        )
    with open_database() as database:
        table = RawTable(database, "split", _shards(path, "split file"), "subject_id")
        table.check()
        table.require("split")
        table.load("given", f"{table.id('subject_id')} AS subject_id, {table.text('split')} AS word")
        given = database.connection.sql("SELECT DISTINCT * FROM given ORDER BY ALL").df().astype("str")
        given = given.dropna(how="all")
        if incomplete := given.isna().any(axis=1).sum():
            raise DataError(
                f"{table.file} lacks a subject_id or a split in {incomplete:,} of its rows. Fill in or remove them."
            )
        given["split"] = given["word"].str.strip().str.lower().map(_SPLITS)
        if len(unread := given.loc[given["split"].isna(), "word"]):
            raise DataError(
                f"{table.locate('split', unread.iloc[0])} is neither train nor test. Give every patient one of the "
                "two: tuning and calibration patients are drawn from those who train."
            )
    given = given.drop_duplicates(["subject_id", "split"])
    if clashes := given["subject_id"].duplicated().sum():
        raise DataError(
            f"{table.file} has patients in both train and test ({clashes:,} of them). Keep each patient on one side."
        )
    if absent := [split for split in ("train", "test") if not (given["split"] == split).any()]:
        raise DataError(f"{table.file} has no {absent[0]} patient. Give a row for each patient, with train or test.")
    splits: pd.Series = given.set_index("subject_id")["split"]
    return splits


ScoreKind = Literal["risk", "points"]
"""Probabilities, or any other numbers that rise with the risk."""

_SCORE_KEYS = {
    "row": ("row", "row_id"),
    "subject_id": ("subject_id", "patient_id"),
    "hadm_id": ("hadm_id", "stay_id", "visit_id"),
    "prediction_time": ("prediction_time",),
    "hours_in_hospital": ("hours_in_hospital",),
    "task": ("task",),
    "code": ("code",),
    "repeat": ("repeat",),
    "days": ("days",),
}
_RISKS = ("risk", "probability", "prob", "y_prob", "predicted_boolean_probability")
_POINTS = ("score", "points", "logit")
_NO_SCORES = ("label", "y_true", "boolean_value", "split", "part", "fold", "index_level_0")


@dataclass(frozen=True)
class GivenScores:
    file: str
    lines: pd.DataFrame
    """`score`, and whichever of `_SCORE_KEYS` the file has. `row` and `repeat` are numbers, and ids are text."""
    kind: ScoreKind


def _score_column(table: RawTable, chosen: str | None, keys: list[str]) -> str:
    if chosen:
        table.require(column_name(chosen))
        return column_name(chosen)
    others = [name for name in table.ignored if name not in (*keys, *_NO_SCORES)]
    candidates = [name for name in others if name in _RISKS] or [name for name in others if name in _POINTS] or others
    if len(candidates) != 1:
        choices = f" It could be {' or '.join(table.headers[name] for name in candidates)}." if candidates else ""
        raise DataError(f"{table.file} has no one column of scores.{choices} Call it risk or score, or give --column.")
    return candidates[0]


def read_scores(path: Path, column: str | None, kind: ScoreKind | None, conventions: Conventions) -> GivenScores:
    """Return a file's scores, each with what it is about. Only the column's name, or `kind`, makes them risks: points
    that lie between 0 and 1 are still points."""
    with open_database(None, conventions) as database:
        table = RawTable(database, "scores", _shards(path, "file of scores"), None)
        table.check()
        keys = {key: header for key, names in _SCORE_KEYS.items() if table.has(header := table.either(*names))}
        if not keys.keys() & {"row", "subject_id", "hadm_id"}:
            raise DataError(
                f"{table.file} does not say whose scores it holds. Give it the column row, as `heartgraph rows` "
                "writes it, or subject_id with hadm_id or prediction_time."
            )
        score = _score_column(table, column, list(keys.values()))
        if "row" in keys:
            keys.pop("prediction_time", None)  # it adds nothing, and a spreadsheet may have respelt it
        readers = dict.fromkeys(["row", "repeat", "days", "hours_in_hospital"], table.number)
        readers |= {"prediction_time": table.time}
        columns = [f'{readers.get(key, table.id)(name)} AS "{key}"' for key, name in keys.items() if key != "code"]
        if "code" in keys:
            columns.append(f"tidy({table.raw('code')}) AS code")
        (number,) = table.recoded([(score, lambda text: rf"regexp_replace({text}, '[\s\pZ]*%\s*$', '')")])
        columns += [f"{table.number(number)} / if(contains({table.raw(score)}, '%'), 100, 1) AS score"]
        table.load("given", ", ".join(columns))
        lines = database.connection.sql("FROM given").to_arrow_table().to_pandas().dropna(subset="score")
    return GivenScores(table.file, lines, kind or ("risk" if score in _RISKS else "points"))
