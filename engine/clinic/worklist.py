"""Each patient's latest prediction, ranked.

Outcomes are left out on purpose. A patient's latest stay is by definition one that no readmission followed, so a
column of outcomes would make every model look wrong.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from engine.clinic.facts import standing
from engine.clinic.risks import MARKED, SEEN, marks
from engine.study.reader import Study, remembered
from engine.wording.plain import quantities

ABOVE, REVIEW = "Above threshold", "Review"
FLAGGED_SHARE = 0.2
MOST_ROWS = 500
"""How many patients the page lists, and Previous and Next step through."""


@dataclass(frozen=True)
class Filters:
    """The first four each let more patients in, and the rest narrow the list."""

    seen: bool = False
    closed: bool = False
    died: bool = False
    outside: bool = False
    search: str = ""
    actions: tuple[str, ...] = ()


def _reasons(study: Study, task: str, rows: np.ndarray) -> np.ndarray:
    if not study.explained(task):
        return np.full(len(rows), "")
    reasons = study.reasons(task)
    reasons = reasons[reasons["row"].isin(rows)].set_index("row")
    named = study.codes.iloc[reasons["code_id"]].set_axis(reasons.index).assign(value=reasons["value"])
    return (named["name"] + ": " + quantities(named)).str.removesuffix(": ").reindex(rows, fill_value="").to_numpy()


@remembered
def latest_predictions(study: Study, task: str) -> pd.DataFrame:
    """One row a patient, highest risk first. `change` is since the patient's previous prediction."""
    timeline, scores, every = study.timeline, study.scores(task), study.rows(task)
    owner = timeline.patient[every["stay"].to_numpy()]
    row = np.flatnonzero(np.diff(owner, append=-1))
    rows = every.iloc[row].reset_index(drop=True)
    stay = rows["stay"].to_numpy()
    last, noted = stay + timeline.remaining[stay], map(marks, *(rows[name].tolist() for name in MARKED))
    died, overtaken = timeline.died[last], last > stay
    states = {"Died": died, "Admitted since": overtaken, "In hospital": ~timeline.finished[stay]}
    table = study.stays.iloc[stay][["subject_id", "age", "sex"]].reset_index(drop=True)
    table = table.assign(
        prediction_time=rows["prediction_time"],
        risk=scores.risk[row],
        low=scores.low[row],
        high=scores.high[row],
        change=np.where(np.diff(owner, prepend=-1)[row] == 0, scores.risk[row] - scores.risk[row - 1], np.nan),
        reason=pd.Series(_reasons(study, task, row), dtype=str),
        status=np.select(list(states.values()), list(states), "Discharged"),
        cautions=pd.Series([", ".join(each) for each in noted], dtype=str),
        seen=rows["split"].isin(SEEN),
        closed=(rows["label"].notna() | overtaken) & ~died,
        died=died,
        outside=~rows["in_population"],
    )
    return table.sort_values("risk", ascending=False, kind="stable", ignore_index=True)


@remembered
def opening_filters(study: Study, task: str) -> Filters:
    """Living patients whom the model has not seen, and of those the ones still awaiting their outcome, if any are.

    Heart failure is coded at discharge, so it is hindsight to keep a patient who awaits an outcome off the list for
    being outside the population. They are shown, and marked.
    """
    table = latest_predictions(study, task)
    eligible = table[~table["seen"] & ~table["died"]]
    if not eligible["closed"].all():
        return Filters(outside=True)
    return Filters(closed=True, outside=bool(eligible["outside"].all()))


@remembered
def opening_threshold(study: Study, task: str) -> int:
    """In 100: the risk that flags about a fifth of the trained study's patients, test patients aside."""
    rows, risk = study.origin.rows(task), study.origin.scores(task).risk
    chosen = (rows["in_population"] & (rows["split"] != "test")).to_numpy()
    return int(np.clip(round(100 * np.quantile(risk[chosen], 1 - FLAGGED_SHARE)), 1, 99))


def worklist(study: Study, task: str, filters: Filters, threshold: float) -> pd.DataFrame:
    """The patients that pass, each with an `action`: `REVIEW` where the members fall on both sides of the threshold."""
    table = latest_predictions(study, task)
    barred = [group for group in ("seen", "closed", "died", "outside") if not getattr(filters, group)]
    table = table[~table[barred].any(axis=1)]
    if search := filters.search.strip():
        by_id, by_reason = (table[name].str.contains(search, False, regex=False) for name in ("subject_id", "reason"))
        table = table[by_id | by_reason]
    table = table.assign(action=np.select([table["low"] >= threshold, table["high"] >= threshold], [ABOVE, REVIEW], ""))
    return table[table["action"].isin(filters.actions)] if filters.actions else table


def exported(table: pd.DataFrame, study: Study, task: str) -> pd.DataFrame:
    """A `worklist` as a file that can be read on its own."""
    risks = table[["risk", "low", "high", "change"]].round(4)
    about = table[["action", "reason", "age", "sex", "status", "cautions"]]
    joined = pd.concat([table[["subject_id", "prediction_time"]], risks, about], axis=1)
    return joined.assign(task=task, study_warning=" ".join(standing(study)))


@remembered
def opening_order(study: Study, task: str) -> list[str]:
    """The patients to step through before the worklist has been opened. Never empty."""
    if study.task(task).task.outputs == "binary":
        ids = worklist(study, task, opening_filters(study, task), 1)["subject_id"]
    else:
        rows = study.rows(task)
        ids = study.stays["subject_id"].iloc[rows["stay"][~rows["split"].isin(SEEN)]]
    return list((ids if len(ids) else study.stays["subject_id"]).unique()[:MOST_ROWS])
