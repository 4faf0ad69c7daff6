"""A file that says which patients train and which test."""

from pathlib import Path

import pandas as pd

from engine.errors import DataError
from engine.sources.database import open_database
from engine.sources.labels import shards
from engine.sources.table import Table

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["test", "testing", "held_out", "held-out", "held out"], "test"),
}


def read_split(path: Path) -> pd.Series:
    """Each `subject_id`'s split, which is "train" or "test"."""
    if not path.exists():
        raise DataError(
            f"There is no split file at {path}. Give --split random, time:DATE, site:NAME, or a file of subject_id "
            "and split."
        )
    with open_database() as database:
        table = Table(database, "split", shards(path, "split file"), "subject_id")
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
        if len(odd := given.loc[given["split"].isna(), "word"]):
            raise DataError(
                f"{table.locate('split', odd.iloc[0])} is neither train nor test. Give every patient one of the two: "
                "tuning and calibration patients are drawn from those who train."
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
