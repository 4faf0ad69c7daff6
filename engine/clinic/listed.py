"""The patients of each list, one row each and highest risk first, before any filter. Where the models learnt from every
adult, those known to be outside the population are `listed_last`.

Outcomes are left out on purpose. A patient's latest stay is by definition one that no readmission followed, so a
column of outcomes would make every model look wrong.
"""

import numpy as np
import pandas as pd

from engine.clinic.calendar import has_dates
from engine.clinic.contacts import contacts_since_discharge
from engine.clinic.home_reasons import home_reasons
from engine.clinic.patient import for_display
from engine.clinic.people import FURTHER, with_roster
from engine.clinic.present import HOME, current_stays, day_of_stay, days_between, suits
from engine.clinic.risks import OUTSIDE, SEEN, UNSETTLED, caution_marks, caution_table
from engine.cohort.timeline import DAY
from engine.schema import as_in_stay
from engine.study.reader import Study, cached
from engine.wording import moved
from engine.wording.plain import merged_brackets, quantities

NO_STORED_REASON = "Not stored: open Why"


def _reasons(study: Study, task: str, rows: np.ndarray) -> np.ndarray:
    """Return each row's main reason in words: `NO_STORED_REASON` if it was not explained, or empty if it has none."""
    reasons = study.reasons(task)
    reasons = reasons[reasons["row"].isin(rows)].set_index("row")
    named = as_in_stay(for_display(study.codes.iloc[reasons["code_id"]].set_axis(reasons.index)))
    explained = np.setdiff1d(study.explained_rows(task), reasons.index.difference(named.index))
    reasons = reasons.loc[named.index]
    result = ["stay", "code_id", "value"]
    bounds = study.records.scan([*result, "bound"], study.records.column("bound") != 0).to_table().to_pandas()
    bound = reasons.join(bounds.drop_duplicates(result).set_index(result), on=result)["bound"].fillna(0).astype(int)
    earlier = reasons["stay"] < study.rows(task)["stay"].to_numpy()[reasons.index]
    source = np.select([named["outside"], earlier], [" (between stays)", " (earlier stay)"], "")
    values = quantities(named.assign(value=reasons["value"], bound=bound))
    written = (named["name"] + ": " + values).str.removesuffix(": ") + pd.Series(source, named.index, str)
    written.update(home_reasons(study, task, reasons))
    written = written.map(merged_brackets).reindex(rows, fill_value="")
    return np.where(np.isin(rows, explained), written, NO_STORED_REASON)


def _risks(study: Study, task: str, row: np.ndarray, follows: np.ndarray, hindsight: bool) -> pd.DataFrame:
    """Return the risk columns of some rows. Where a row `follows` the one before it, `change` is from that one's
    `previous` risk, in 100. What yesterday's list showed comes first."""
    scores, cautions = study.scores(task), caution_table(study, task, hindsight).iloc[row]
    risk, previous = scores.risk[row], np.where(follows, scores.risk[row - 1], np.nan)
    if (yesterday := study.listed_yesterday) is not None:
        stays = study.stays[["subject_id", "hadm_id"]].iloc[study.rows(task)["stay"].to_numpy()[row]]
        shown = stays.merge(yesterday[yesterday["task"] == task], "left")["risk"].to_numpy()
        previous = np.where(np.isnan(shown), previous, shown)
    pairs = zip(previous.tolist(), risk, strict=True)
    marks = (caution_marks(*fields) for fields in cautions.itertuples(index=False))
    adult = study.timeline.adult[study.rows(task)["stay"].to_numpy()[row]]  # an unknown age moves nobody down
    columns = {
        "prediction_time": study.rows(task)["prediction_time"].to_numpy()[row],
        "risk": risk,
        "low": scores.low[row],
        "high": scores.high[row],
        "previous": previous,
        "change": [np.nan if np.isnan(before) else moved(before, after) for before, after in pairs],
        "reason": pd.Series(_reasons(study, task, row), dtype=str),
        "cautions": pd.Series(list(map("; ".join, marks)), dtype=str),
        "listed_last": (cautions["population"] == OUTSIDE).to_numpy() & adult & bool(study.origin.task(task).auxiliary),
    }
    return pd.DataFrame(columns)


def _people(study: Study, stay: np.ndarray, time: np.ndarray) -> pd.DataFrame:
    """Return the patients of some stays, with whether by each `time` they had known `heart_failure`, and whether the
    stay was still `uncoded`. Only those who are in a bed now are given one."""
    timeline = study.timeline
    table = with_roster(study, study.stays[["subject_id", "age", "sex"]].iloc[stay].reset_index(drop=True))
    coded = timeline.has_diagnoses[stay] & (timeline.discharged[stay] <= time)
    return table.assign(
        bed=table["bed"].mask(timeline.finished[stay], ""),
        heart_failure=timeline.known_at(timeline.heart_failure_lists, stay, time),
        uncoded=~coded & timeline.has_diagnoses.any(),
    )


def _ranked(table: pd.DataFrame) -> pd.DataFrame:
    table = table.assign(listed_last=table["listed_last"].eq(True))  # it is empty for a patient without a risk
    return table.sort_values(["listed_last", "risk"], ascending=[True, False], kind="stable", ignore_index=True)


@cached
def latest_predictions(study: Study, task: str, hindsight: bool = True) -> pd.DataFrame:
    """Return each patient who has a prediction, at their latest, which is `days_in` after its stay's admission."""
    timeline, dated, stay_of_row = study.timeline, has_dates(study), study.rows(task)["stay"].to_numpy()
    row = np.flatnonzero(np.diff(timeline.patient[stay_of_row], append=-1))
    rows = study.rows(task).iloc[row].reset_index(drop=True)
    stay, time = rows["stay"].to_numpy(), rows["prediction_time"].to_numpy()
    died = study.timeline.dead[stay]
    overtaken = (timeline.remaining[stay] > 0) & dated  # without dates, no stay is known to follow another
    if hindsight:
        states = {
            "Died": died,
            "Admitted since": timeline.returns[stay] & dated,
            "Handed over": overtaken,
            "In hospital": ~timeline.finished[stay],
        }
    else:
        states = {"In hospital": (timeline.ended[stay] > time) | study.task(task).task.within_stay}
    unclear = timeline.finished[stay] & (timeline.unclear_from[stay] <= timeline.discharged[stay])
    settled = rows["label"].notna().to_numpy() | overtaken | unclear  # an unclear outcome is not one still to come
    follows = np.diff(timeline.patient[stay_of_row] if dated else stay_of_row, prepend=-1)[row] == 0
    population = caution_table(study, task, hindsight)["population"].to_numpy()[row]
    people = _people(study, stay, np.maximum(time, timeline.discharged[stay]) if hindsight else time)
    if not hindsight:  # they are today's, and may tell how things turned out
        people = people.loc[:, ~people.columns.str.startswith(FURTHER)]
    table = people.join(_risks(study, task, row, follows, hindsight)).assign(
        ward="",  # the roster's are today's, and so would tell of a later stay
        bed="",
        days_in=(time - timeline.admitted[stay]) / DAY,
        status=np.select(list(states.values()), list(states), "Alive" if study.is_registry else "Discharged"),
        seen=rows["split"].isin(SEEN),
        closed=settled & ~died if hindsight else settled | died,
        died=died & hindsight,
        outside=population != "",
        unsettled=population == UNSETTLED,
    )
    return _ranked(table)


@cached
def census(study: Study, task: str, where: str) -> pd.DataFrame:
    """Return everyone on one of today's lists, with a risk if this stay has one, and the `day` of the stay or the days
    at home. The `previous` risk is yesterday's. At home, it has `contacts_since_discharge` too, and where a
    patient is who is `away` from home now."""
    timeline, definition, rows = study.timeline, study.task(task).task, study.rows(task)
    stay, now = current_stays(timeline, definition, where), timeline.follow_up_end
    last_part, time = timeline.last_part[rows["stay"].to_numpy()], rows["prediction_time"].to_numpy("datetime64[us]")
    away = timeline.whereabouts(stay, now.repeat(len(stay))) if where == HOME else np.full(len(stay), "")
    scored = stay[away == ""] if definition.at_home else stay
    row = np.flatnonzero((np.diff(last_part, append=-1) != 0) & np.isin(last_part, scored) & suits(definition, where))
    follows = (np.diff(last_part, prepend=-1)[row] == 0) & (days_between(time[row - 1], time[row]) == 1)
    risks = _risks(study, task, row, follows, True).set_axis(last_part[row]).reindex(stay).reset_index(drop=True)
    table = _people(study, stay, np.full(len(stay), now)).join(risks.fillna({"reason": "", "cautions": ""}))
    if where == HOME:
        table = table.join(contacts_since_discharge(study, stay))
        table = table.assign(day=days_between(timeline.ended[stay], now), away=pd.array(away, str))
    else:
        table = table.assign(day=day_of_stay(timeline, stay, now))
    return _ranked(table.assign(status=where))
