"""Match another tool's scores to a study's test rows. They are kept only if every test row has exactly one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd
from scipy import sparse

from engine.cohort.outputs import diagnosis_keys
from engine.errors import DataError, SettingsError, StudyError
from engine.evaluation.ranking import RECALLS, ranking_rows
from engine.pipeline.prediction_files import with_source_keys
from engine.pipeline.row_export import coded_outcomes
from engine.scratch import scratch
from engine.sources import Conventions, DateOrder
from engine.sources.side_files import GivenScores, ScoreKind, read_scores
from engine.study.outside_scores import OutsideScores, ScoresHeading, file_of, rows_id, write_scores
from engine.study.reader import Study
from engine.study.workspace import workspace
from engine.wording import count, counted, listed

_LONGEST_NAME, _CELLS = 60, 4_000_000


@dataclass(frozen=True)
class AddedScores:
    """What `add_scores` stored, and the lines that it passed over."""

    task: str
    name: str
    kind: ScoreKind
    rows: int
    """The test rows, all of which have a score."""
    other_lines: int
    """Lines about the study's other rows, such as its training rows. They are not kept."""
    unknown_lines: int
    """Lines about no row of the study, or about a horizon that was not asked for."""
    horizons: tuple[int, ...] = ()
    """Those that got scores. With several, `rows` counts the first one's, and the lines are of them all."""


def _checked_name(name: str) -> str:
    name = " ".join(name.split())
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise SettingsError(f"--name should be up to {_LONGEST_NAME} printable characters, such as “Vendor score”.")
    return name


def _task_of(study: Study, task: str | None, given: GivenScores) -> str:
    named = given.lines["task"].dropna().unique() if "task" in given.lines else []
    choices = [task] if task else [name for name in study.tasks if name in named] or list(study.tasks)
    if len(choices) > 1:
        raise SettingsError(f"Say which task the scores are for, with --task: {', '.join(choices)}.")
    if len(named) and study.task(choices[0]).task.stem not in named:
        raise DataError(f"{given.file} has a column task, and no line of it says {choices[0]}. Check --task.")
    return choices[0]


def _by_horizon(study: Study, task: str, days: int | None, given: GivenScores) -> dict[str, GivenScores]:
    """Return the lines for each horizon that is meant, by its name, or else the task's."""
    horizons, definition = study.horizons(task), study.task(task).task
    days = days or (None if task == definition.stem else definition.days)
    if not horizons:
        if days not in (None, definition.days):
            raise SettingsError(f"{task} has no horizon of {counted(days or 0, 'day')}. Drop --days.")
        return {task: given}
    choices = f"{definition.stem} has the horizons {listed([str(horizon) for horizon in horizons])}"
    if "days" not in given.lines:
        if (days := days or (definition.days if len(horizons) == 1 else None)) not in horizons:
            raise SettingsError(f"{choices}. Say which the scores are for, with --days or a column days.")
        return {horizons[days]: given}
    lines = {name: given.lines[given.lines["days"] == at] for at, name in horizons.items() if days in (None, at)}
    if not any(map(len, lines.values())):
        raise DataError(f"{choices}, and no line of {given.file} has {days or 'one'} in its column days.")
    return {name: replace(given, lines=some) for name, some in lines.items() if len(some)}


def _matched(study: Study, task: str, given: GivenScores) -> pd.DataFrame:
    """Return the lines that are about a row, with its number as `study_row`. Every key that the file has must agree."""
    rows = with_source_keys(study.rows(task)[["stay", "prediction_time"]], study.timeline)
    rows = rows.assign(row=np.arange(len(rows), dtype=float), study_row=np.arange(len(rows)))
    time = "hours_in_hospital" if "hours_in_hospital" in rows else "prediction_time"
    keys = [key for key in ("row", "subject_id", "hadm_id", time) if key in given.lines]
    rows, lines = (
        table.astype({key: str for key in keys if key.endswith("_id")}).round({"hours_in_hospital": 4})
        for table in (rows, given.lines.dropna(subset=keys))
    )
    if "prediction_time" in keys:  # a spreadsheet drops seconds, and a vendor may give only the day
        times = lines["prediction_time"]
        unit = next(unit for unit in ("D", "min", "s", "us") if (times.dt.floor(unit) == times).all())
        rows["prediction_time"] = rows["prediction_time"].dt.floor(unit)
    tested = rows["study_row"].isin(study.tested_rows(task))
    alike = rows.duplicated(keys, keep=False)
    if vague := len(rows.loc[alike & tested, keys].merge(lines[keys].drop_duplicates())):
        finer = "a prediction_time with the time of day" if time == "prediction_time" else time
        raise DataError(
            f"{given.file} names its rows by {' and '.join(keys)}, which cannot tell {counted(vague, 'test row')} "
            f"from others of the same patient. Add the column row, or {finer}."
        )
    matched = lines.merge(rows[[*keys, "study_row"]].drop_duplicates(keys), on=keys)
    if "row" in keys and (strays := len(lines) - len(matched)):
        raise DataError(
            f"In {counted(strays, 'line')} of {given.file}, row is not one of {task}'s rows, or is another patient's. "
            "Check --task, and that the rows were written from this study."
        )
    return matched


def _normalised_codes(codes: pd.Series | pd.Index) -> pd.Index:
    return pd.Index(pd.Series(codes, dtype=str).str.upper().str.replace(".", "", regex=False))


def _cells(study: Study, task: str, lines: pd.DataFrame, file: str) -> pd.DataFrame:
    """Return one line for each `place` among the tested rows, `output` and `repeat`, with its `score`."""
    entry, output = study.task(task), np.zeros(len(lines), int)
    if not entry.task.binary:
        if "code" not in lines:
            raise DataError(f"{task} predicts many codes, so {file} needs a column code, and a line for each code.")
        known = _normalised_codes(diagnosis_keys(study.codes) if entry.task.ranked else pd.Index(entry.outputs))
        numbers = pd.Series(np.arange(len(known)), known)[~known.duplicated()]
        output = numbers.reindex(_normalised_codes(lines["code"].fillna("?"))).fillna(-1).to_numpy(int)
        if unknown := int((output < 0).sum()):
            raise DataError(
                f"{file} has a code that {task} does not have in {counted(unknown, 'line')}. Write codes as "
                "labels.parquet of `heartgraph rows` does."
            )
    repeat = lines["repeat"].to_numpy() - 1 if "repeat" in lines else np.zeros(len(lines))
    if not np.isin(repeat, range(study.repeats)).all():
        raise DataError(f"The study has {counted(study.repeats, 'repeat')}, numbered from 1, and {file} has others.")
    place = np.searchsorted(study.tested_rows(task), lines["study_row"])
    cells = pd.DataFrame({"place": place, "output": output, "repeat": repeat.astype(int), "score": lines["score"]})
    cells = cells.drop_duplicates()
    if clashes := cells.loc[cells.duplicated(["place", "output", "repeat"]), "place"].nunique():
        hint = ", or add the column repeat" if study.repeats > 1 and "repeat" not in lines else ""
        raise DataError(
            f"{file} gives different scores for the same row, in {counted(clashes, 'test row')}. Keep one model's, "
            f"and one line a row{hint}."
        )
    return cells


def _require_fair(cells: pd.DataFrame, shape: tuple[int, int, int], given: GivenScores) -> None:
    """Refuse scores that cannot be compared fairly. `shape` is the tested rows, outputs and repeats that need one."""
    scores, (rows, outputs, repeats) = cells["score"], shape
    scored_outputs = cells.groupby(["place", "repeat"]).size()
    if missing := rows - int(((scored_outputs >= outputs).groupby("place").sum() == repeats).sum()):
        what = (" for every code" if outputs > 1 else "") + (" in every repeat" if repeats > 1 else "")
        raise DataError(
            f"{given.file} has no score{what} for {count(missing)} of the {count(rows)} test rows, and models are "
            "compared on the same rows. `heartgraph rows` lists them: check the ids and times, and score them all."
        )
    if not np.isfinite(scores).all():
        raise DataError(f"{given.file} has infinite scores. Give finite numbers.")
    if scores.nunique() < 2:
        raise DataError(f"{given.file} gives every test row the same score, which ranks nothing. Check --column.")
    if given.kind == "risk" and not scores.between(0, 1).all():
        raise DataError(
            f"{given.file} has risks outside 0 to 1. Divide percentages by 100, or give --kind points for numbers "
            "that only rank."
        )


def _recalls(study: Study, task: str, cells: pd.DataFrame) -> np.ndarray:
    """Return [tested rows, recalls]. A code that a row does not list is never recalled."""
    rows, recalls = study.tested_rows(task), []
    later, now = coded_outcomes(study, task, rows)[1], study.timeline.diagnoses[study.rows(task)["stay"].iloc[rows]]
    true_counts = later.sum(axis=1)
    new_counts = true_counts - (later.multiply(now) > 0).sum(axis=1)
    ranks = sparse.csr_array((cells["score"].rank(method="dense"), (cells["place"], cells["output"])), later.shape)
    for block in np.array_split(np.arange(len(rows)), min(len(rows), 1 + len(rows) * later.shape[1] // _CELLS)):
        listed = ranks[block].toarray()
        truth = later[block].toarray() & (listed > 0)
        recalls.append(
            ranking_rows(listed, truth, now[block].toarray(), true_counts[block], new_counts[block])[list(RECALLS)]
        )
    return np.concatenate(recalls)


def _values(study: Study, task: str, cells: pd.DataFrame, given: GivenScores) -> np.ndarray:
    entry, repeats = study.task(task), study.repeats if "repeat" in given.lines else 1
    shape = len(study.tested_rows(task)), 1 if entry.task.ranked else len(entry.outputs), repeats
    _require_fair(cells, shape, given)
    if entry.task.ranked:
        return np.stack([_recalls(study, task, repeat) for _, repeat in cells.groupby("repeat")], axis=2)
    values = np.empty(shape)
    values[cells["place"], cells["output"], cells["repeat"]] = cells["score"]
    return values


def _read_given(
    scores: Path | pd.DataFrame, column: str | None, kind: Any, order: Any, zone: str | None
) -> GivenScores:
    if kind not in (None, *get_args(ScoreKind)) or order not in (None, *get_args(DateOrder)):
        raise SettingsError("--kind should be risk or points, and --date-order dmy or mdy.")
    if isinstance(scores, Path):
        return read_scores(scores, column, kind, Conventions(order, zone))
    with scratch() as folder:
        scores.reset_index(drop=not any(scores.index.names)).to_parquet(folder / "scores.parquet", index=False)
        return replace(read_scores(folder / "scores.parquet", column, kind, Conventions(order, zone)), file="The table")


def add_scores(
    study: Study,
    scores: Path | pd.DataFrame,
    name: str,
    task: str | None,
    column: str | None,
    kind: str | None,
    date_order: str | None,
    overwrite: bool,
    days: int | None = None,
) -> AddedScores:
    name = _checked_name(name)
    study.rows(task or next(iter(study.tasks)))  # refuses an unknown task, and models without patients
    given = _read_given(scores, column, kind, date_order, study.manifest.provenance.time_zone)
    task = _task_of(study, task, given)
    stem = study.task(task).task.stem
    if "task" in given.lines:
        given = replace(given, lines=given.lines[given.lines["task"] == stem])
    checked, matched_lines, tested_lines = {}, 0, 0
    for scored, part in _by_horizon(study, task, days, given).items():
        if not len(tested := study.tested_rows(scored)):
            raise StudyError(f"{study.name} has no test rows with an outcome for {scored}, so nothing can be compared.")
        matched = _matched(study, scored, part)
        lines = matched[matched["study_row"].isin(tested)]
        heading = ScoresHeading(task=scored, name=name, kind=given.kind, rows=rows_id(study, scored))
        checked[scored] = OutsideScores(heading, _values(study, scored, _cells(study, scored, lines, given.file), part))
        matched_lines, tested_lines = matched_lines + len(matched), tested_lines + len(lines)
    with workspace(study.folder):
        if any(file_of(study, scored, name).exists() for scored in checked) and not overwrite:
            raise StudyError(f"{stem} already has scores called {name}. Choose another --name, or add --overwrite.")
        for outside in checked.values():
            write_scores(study, outside)
    counts = len(study.tested_rows(next(iter(checked)))), matched_lines - tested_lines, len(given.lines) - matched_lines
    horizons = tuple(at for at, scored in study.horizons(task).items() if scored in checked)
    return AddedScores(stem, name, given.kind, *counts, horizons)


def remove_scores(study: Study, name: str, task: str | None) -> list[str]:
    """Remove outside scores, and return the tasks that had them."""
    name = _checked_name(name)
    with workspace(study.folder):
        tasks = [other for other, entry in study.manifest.tasks.items() if task in (None, other, entry.task.stem)]
        having = [scored for scored in tasks if file_of(study, scored, name).exists()]
        for scored in having:
            file_of(study, scored, name).unlink()
    if not having:
        raise StudyError(f"{study.name} has no outside scores called {name}{f' for {task}' if task else ''}.")
    return having
