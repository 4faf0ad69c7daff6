"""A file of scores from another tool: what each line is about, and its number."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd

from engine.errors import DataError
from engine.sources.database import Conventions, open_database
from engine.sources.labels import shards
from engine.sources.table import Table
from engine.sources.text_files import column_name

Kind = Literal["risk", "points"]
"""Probabilities, or any other numbers that rise with the risk."""

_KEYS = {
    "row": ("row", "row_id"),
    "subject_id": ("subject_id", "patient_id"),
    "hadm_id": ("hadm_id", "stay_id", "visit_id"),
    "prediction_time": ("prediction_time",),
    "task": ("task",),
    "code": ("code",),
    "repeat": ("repeat",),
}
_RISKS = ("risk", "probability", "prob", "y_prob", "predicted_boolean_probability")
_POINTS = ("score", "points", "logit")
_NO_SCORES = ("label", "y_true", "boolean_value", "split", "part", "fold", "index_level_0")


@dataclass(frozen=True)
class GivenScores:
    file: str
    lines: pd.DataFrame
    """`score`, and whichever of `_KEYS` the file has. `row` and `repeat` are numbers, and ids are text."""
    kind: Kind


def _score_column(table: Table, chosen: str | None, keys: list[str]) -> str:
    if chosen:
        table.require(column_name(chosen))
        return column_name(chosen)
    others = [name for name in table.ignored if name not in (*keys, *_NO_SCORES)]
    found = [name for name in others if name in _RISKS] or [name for name in others if name in _POINTS] or others
    if len(found) != 1:
        choices = f" It could be {' or '.join(table.headers[name] for name in found)}." * bool(found)
        raise DataError(f"{table.file} has no one column of scores.{choices} Call it risk or score, or give --column.")
    return found[0]


def read_scores(path: Path, column: str | None, kind: Kind | None, conventions: Conventions) -> GivenScores:
    """Only the column's name, or `kind`, makes numbers risks. Points that lie between 0 and 1 are still points."""
    with open_database(None, conventions) as database:
        table = Table(database, "scores", shards(path, "file of scores"), None)
        table.check()
        keys = {key: found for key, names in _KEYS.items() if table.has(found := table.either(*names))}
        if not keys.keys() & {"row", "subject_id", "hadm_id"}:
            raise DataError(
                f"{table.file} does not say whose scores it holds. Give it the column row, as `heartgraph rows` "
                "writes it, or subject_id with hadm_id or prediction_time."
            )
        score = _score_column(table, column, list(keys.values()))
        if "row" in keys:
            keys.pop("prediction_time", None)  # it adds nothing, and a spreadsheet may have respelt it
        readers = {"row": table.number, "repeat": table.number, "prediction_time": table.time}
        columns = [f'{readers.get(key, table.id)(name)} AS "{key}"' for key, name in keys.items() if key != "code"]
        columns += [f"tidy({table.raw('code')}) AS code"] * ("code" in keys)
        (number,) = table.recoded([(score, lambda text: rf"regexp_replace({text}, '[\s\pZ]*%\s*$', '')")])
        columns += [f"{table.number(number)} / if(contains({table.raw(score)}, '%'), 100, 1) AS score"]
        table.load("given", ", ".join(columns))
        lines = database.connection.sql("FROM given").to_arrow_table().to_pandas().dropna(subset="score")
    return GivenScores(table.file, lines, kind or ("risk" if score in _RISKS else "points"))
