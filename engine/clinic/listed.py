"""The patients of each list, one row each, before any filter.

Outcomes are left out on purpose. A patient's latest stay is by definition one that no readmission followed, so a
column of outcomes would make every model look wrong.
"""

import numpy as np
import pandas as pd

from engine.clinic.people import with_roster
from engine.clinic.present import EVERYONE, HOME, current_stays, day_of_stay, days_between, suits
from engine.clinic.risks import SEEN, marks, noted
from engine.study.reader import Study, cached
from engine.wording import moved
from engine.wording.plain import quantities

NO_STORED_REASON = "Not stored: open Why"


def _reasons(study: Study, task: str, rows: np.ndarray) -> np.ndarray:
    """Each row's main reason in words: `NO_STORED_REASON` if it was not explained, and empty if nothing raises it."""
    reasons = study.reasons(task)
    reasons = reasons[reasons["row"].isin(rows)].set_index("row")
    result = ["stay", "code_id", "value"]
    bounds = study.records.scan([*result, "bound"], study.records.column("bound") != 0).to_table().to_pandas()
    bound = reasons.join(bounds.drop_duplicates(result).set_index(result), on=result)["bound"].fillna(0).astype(int)
    named = study.codes.iloc[reasons["code_id"]].set_axis(reasons.index).assign(value=reasons["value"], bound=bound)
    earlier = np.where(reasons["stay"] < study.rows(task)["stay"].to_numpy()[reasons.index], " (earlier stay)", "")
    written = (named["name"] + ": " + quantities(named)).str.removesuffix(": ") + pd.Series(earlier, named.index, str)
    return np.where(np.isin(rows, study.explained_rows(task)), written.reindex(rows, fill_value=""), NO_STORED_REASON)


def _risks(study: Study, task: str, row: np.ndarray, follows: np.ndarray, hindsight: bool) -> pd.DataFrame:
    """`change` is in 100, since the `previous` risk, where a row `follows` the one before it."""
    scores, notes = study.scores(task), noted(study, task, hindsight).iloc[row]
    risk, previous = scores.risk[row], np.where(follows, scores.risk[row - 1], np.nan)
    columns = {
        "prediction_time": study.rows(task)["prediction_time"].to_numpy()[row],
        "risk": risk,
        "low": scores.low[row],
        "high": scores.high[row],
        "previous": previous,
        "change": [np.nan if np.isnan(a) else moved(a, b) for a, b in zip(previous.tolist(), risk, strict=True)],
        "reason": pd.Series(_reasons(study, task, row), dtype=str),
        "cautions": pd.Series(["; ".join(marks(*each)) for each in notes.itertuples(index=False)], dtype=str),
    }
    return pd.DataFrame(columns)


def _people(study: Study, stay: np.ndarray, time: np.ndarray) -> pd.DataFrame:
    """With whether `heart_failure` was known by each `time`. Only those who are in a bed now are given one."""
    timeline = study.timeline
    table = with_roster(study, study.stays[["subject_id", "age", "sex"]].iloc[stay].reset_index(drop=True))
    known = timeline.known_at(timeline.heart_failure_lists, stay, time)
    return table.assign(bed=table["bed"].mask(timeline.finished[stay], ""), heart_failure=known)


def _ranked(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values("risk", ascending=False, kind="stable", ignore_index=True)


@cached
def latest_predictions(study: Study, task: str, hindsight: bool = True) -> pd.DataFrame:
    """Each patient who has a prediction, at their latest."""
    timeline, every = study.timeline, study.rows(task)
    owner = timeline.patient[every["stay"].to_numpy()]
    row = np.flatnonzero(np.diff(owner, append=-1))
    rows = every.iloc[row].reset_index(drop=True)
    stay, time = rows["stay"].to_numpy(), rows["prediction_time"].to_numpy()
    died, overtaken = study.stays["patient_death"].notna().to_numpy()[stay], timeline.remaining[stay] > 0
    if hindsight:
        states = {
            "Died": died,
            "Admitted since": timeline.returns[stay],
            "Handed over": overtaken,
            "In hospital": ~timeline.finished[stay],
        }
    else:
        states = {"In hospital": (timeline.ended[stay] > time) | study.task(task).task.within_stay}
    settled = rows["label"].notna().to_numpy() | overtaken
    risks = _risks(study, task, row, np.diff(owner, prepend=-1)[row] == 0, hindsight)
    table = _people(study, stay, np.maximum(time, timeline.discharged[stay]) if hindsight else time).join(risks)
    table = table.assign(
        ward="",  # the roster's are today's, and so would tell of a later stay
        bed="",
        status=np.select(list(states.values()), list(states), "Discharged"),
        seen=rows["split"].isin(SEEN),
        closed=settled & ~died if hindsight else settled | died,
        died=died & hindsight,
        outside=noted(study, task, hindsight)["population"].to_numpy()[row] != "",
    )
    return _ranked(table)


@cached
def census(study: Study, task: str, where: str) -> pd.DataFrame:
    """Everyone who is there now, with a risk if this stay has one, and the `day` of the stay or the days at home.
    The `previous` risk is yesterday's."""
    timeline, about, rows = study.timeline, study.task(task).task, study.rows(task)
    stay, now = current_stays(timeline, about, where), timeline.follow_up_end
    whole, time = timeline.last_part[rows["stay"].to_numpy()], rows["prediction_time"].to_numpy("datetime64[us]")
    row = np.flatnonzero((np.diff(whole, append=-1) != 0) & np.isin(whole, stay) & suits(about, where))
    follows = (np.diff(whole, prepend=-1)[row] == 0) & (days_between(time[row - 1], time[row]) == 1)
    risks = _risks(study, task, row, follows, True).set_axis(whole[row]).reindex(stay).reset_index(drop=True)
    table = _people(study, stay, np.full(len(stay), now)).join(risks.fillna({"reason": "", "cautions": ""}))
    day = days_between(timeline.ended[stay], now) if where == HOME else day_of_stay(timeline, stay, now)
    return _ranked(table.assign(day=day, status=where))


def listed(study: Study, task: str, where: str, hindsight: bool) -> pd.DataFrame:
    """Highest risk first. Nothing has happened yet to the patients of today's lists, so they have no hindsight."""
    return latest_predictions(study, task, hindsight) if where == EVERYONE else census(study, task, where)
