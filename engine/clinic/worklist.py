"""Each patient's latest prediction, ranked.

Outcomes are left out on purpose. A patient's latest stay is by definition one that no readmission followed, so a
column of outcomes would make every model look wrong.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from engine.clinic.facts import standing
from engine.clinic.risks import SEEN, marks, noted
from engine.study.reader import Study, remembered
from engine.wording import moved
from engine.wording.plain import quantities

ABOVE, REVIEW = "Above threshold", "Review"
FLAGGED_SHARE = 0.2
GROUPS = {
    "closed": "Past predictions, whose outcome is settled",
    "died": "Patients who have died",
    "seen": "Patients the model was trained, tuned or calibrated on",
    "outside": "Stays not known to be in the model's population",
}
"""Each is a column of `latest_predictions` and a field of `Query`."""
_WORDS = ("subject_id", "reason", "cautions", "status")


@dataclass(frozen=True)
class Sort:
    column: str = "risk"
    descending: bool = True

    def after_click(self, column: str) -> "Sort":
        """Words start from A and numbers from the top. A second click turns the order round."""
        return Sort(column, not self.descending if column == self.column else column not in _WORDS)

    def of(self, table: pd.DataFrame) -> pd.DataFrame:
        """Ties keep their order, and empty cells come last."""
        key = table[self.column]
        if self.column == "action":
            key = key.map({ABOVE: 2, REVIEW: 1, "": 0})
        elif self.column == "subject_id":
            key = key.str.rjust(max(key.str.len(), default=0))  # 9 comes before 10
        elif self.column in _WORDS:
            key = key.str.lower().where(key != "")
        return table.loc[key.sort_values(ascending=not self.descending, kind="stable").index]


@dataclass(frozen=True)
class Query:
    """What to list. The first four each let more patients in."""

    seen: bool = False
    closed: bool = False
    died: bool = False
    outside: bool = False
    search: str = ""
    actions: tuple[str, ...] = ()
    threshold: int = 20
    """In 100."""
    sort: Sort = Sort()
    hindsight: bool = True
    """Without it, neither a row nor its place on the list depends on how things turned out."""

    @property
    def cut(self) -> float:
        """A risk that is shown as 30 counts from 30."""
        return (self.threshold - 0.5) / 100

    @property
    def groups(self) -> dict[str, str]:
        return {group: words for group, words in GROUPS.items() if self.hindsight or group != "died"}

    @property
    def left_out(self) -> str:
        barred = [words.lower() for group, words in self.groups.items() if not getattr(self, group)]
        return f"Left out: {'; '.join(barred)}." * bool(barred)

    @property
    def name(self) -> str:
        """The group, in a few words for a file's name."""
        search = f"matching {self.search.strip()[:30]}" * bool(self.search.strip())
        group = ["all patients" if self.seen else "unseen patients", "awaiting outcome" * (not self.closed), search]
        return " ".join(filter(None, [*group, " and ".join(self.actions).lower()]))

    @property
    def description(self) -> str:
        search = f"Id or reason holds “{self.search.strip()}”." * bool(self.search.strip())
        only = f"Only: {'; '.join(self.actions).lower()}." * bool(self.actions)
        return " ".join(filter(None, [search, only, self.left_out])) or "Everyone."


def _reasons(study: Study, task: str, rows: np.ndarray) -> np.ndarray:
    if not study.explained(task):
        return np.full(len(rows), "")
    reasons = study.reasons(task)
    reasons = reasons[reasons["row"].isin(rows)].set_index("row")
    result = ["stay", "code_id", "value"]
    bounds = study.records.scan([*result, "bound"], study.records.column("bound") != 0).to_table().to_pandas()
    bound = reasons.join(bounds.drop_duplicates(result).set_index(result), on=result)["bound"].fillna(0).astype(int)
    named = study.codes.iloc[reasons["code_id"]].set_axis(reasons.index).assign(value=reasons["value"], bound=bound)
    earlier = np.where(reasons["stay"] < study.rows(task)["stay"].to_numpy()[reasons.index], " (earlier stay)", "")
    written = (named["name"] + ": " + quantities(named)).str.removesuffix(": ") + pd.Series(earlier, named.index, str)
    return written.reindex(rows, fill_value="").to_numpy()


@remembered
def latest_predictions(study: Study, task: str, hindsight: bool = True) -> pd.DataFrame:
    """One row a patient, highest risk first. `change` is in 100, since the patient's `previous` risk."""
    timeline, scores, every = study.timeline, study.scores(task), study.rows(task)
    owner = timeline.patient[every["stay"].to_numpy()]
    row = np.flatnonzero(np.diff(owner, append=-1))
    rows, notes = (each.iloc[row].reset_index(drop=True) for each in (every, noted(study, task, hindsight)))
    stay, time = rows["stay"].to_numpy(), rows["prediction_time"].to_numpy()
    table = study.stays.iloc[stay].reset_index(drop=True)
    died, overtaken = table["patient_death"].notna().to_numpy(), timeline.remaining[stay] > 0
    if hindsight:
        returned = np.cumsum(~study.stays["continues"].to_numpy(bool))
        again = returned[stay + timeline.remaining[stay]] > returned[stay]
        states = {
            "Died": died,
            "Admitted since": again,
            "Handed over": overtaken,
            "In hospital": ~timeline.finished[stay],
        }
    else:
        states = {"In hospital": (timeline.ended[stay] > time) | study.task(task).task.within_stay}
    previous = np.where(np.diff(owner, prepend=-1)[row] == 0, scores.risk[row - 1], np.nan)
    settled = rows["label"].notna().to_numpy() | overtaken
    table = table[["subject_id", "age", "sex"]].assign(
        prediction_time=time,
        risk=scores.risk[row],
        low=scores.low[row],
        high=scores.high[row],
        previous=previous,
        change=[
            np.nan if np.isnan(a) else moved(a, b)
            for a, b in zip(previous.tolist(), scores.risk[row].tolist(), strict=True)
        ],
        reason=pd.Series(_reasons(study, task, row), dtype=str),
        status=np.select(list(states.values()), list(states), "Discharged"),
        cautions=pd.Series(["; ".join(marks(*each)) for each in notes.itertuples(index=False)], dtype=str),
        seen=rows["split"].isin(SEEN),
        closed=settled & ~died if hindsight else settled | died,
        died=died & hindsight,
        outside=notes["population"] != "",
    )
    return table.sort_values("risk", ascending=False, kind="stable", ignore_index=True)


def _opening_threshold(study: Study, task: str) -> int:
    """The risk that flags about a fifth of the study's predictions, test patients aside if there are others."""
    rows, risk = study.rows(task), study.scores(task).risk
    inside = rows["in_population"].to_numpy()
    chosen = next(filter(len, [risk[inside & (rows["split"] != "test").to_numpy()], risk, np.array([FLAGGED_SHARE])]))
    return int(np.clip(round(100 * np.quantile(chosen, 1 - FLAGGED_SHARE)), 1, 99))


@remembered
def opening_query(study: Study, task: str) -> Query:
    """Living patients whom the model has not seen, and of those the ones still awaiting their outcome, if any are.

    Heart failure is coded at discharge, so it is hindsight to keep a patient who awaits an outcome off the list for
    being outside the population. They are shown, and marked.
    """
    table, query = latest_predictions(study, task, True), Query(threshold=_opening_threshold(study, task))
    eligible = table[~table["seen"] & ~table["died"]]
    if not eligible["closed"].all():
        return replace(query, outside=True)
    return replace(query, closed=True, outside=bool(eligible["outside"].all()))


def worklist(study: Study, task: str, query: Query) -> pd.DataFrame:
    """The patients that pass, in order, each with an `action`: `REVIEW` where the band holds the threshold."""
    table = latest_predictions(study, task, query.hindsight)
    table = table[~table[[group for group in GROUPS if not getattr(query, group)]].any(axis=1)]
    if search := query.search.strip():
        by_id, by_reason = (table[name].str.contains(search, False, regex=False) for name in ("subject_id", "reason"))
        table = table[by_id | by_reason]
    table = table.assign(action=np.select([table["low"] >= query.cut, table["high"] >= query.cut], [ABOVE, REVIEW], ""))
    return query.sort.of(table[table["action"].isin(query.actions)] if query.actions else table)


def exported(table: pd.DataFrame, study: Study, task: str, query: Query) -> pd.DataFrame:
    """A `worklist` as a file that can be read on its own."""
    risks = table[["risk", "low", "high"]].assign(change=table["risk"] - table["previous"]).round(4)
    about = table[["action", "reason", "age", "sex", "status", "cautions"]]
    return pd.concat([table[["subject_id", "prediction_time"]], risks, about], axis=1).assign(
        task=task,
        model=study.task(task).lead,
        study=study.name,
        group=query.description,
        threshold=query.threshold / 100,
        study_warning=" ".join(standing(study)),
    )


@remembered
def opening_order(study: Study, task: str) -> pd.Index:
    """The patients of the worklist as it opens, or for a task that has none, the unseen ones. Never empty."""
    if study.task(task).task.binary:
        ids = worklist(study, task, opening_query(study, task))["subject_id"]
    else:
        rows = study.rows(task)
        ids = study.stays["subject_id"].iloc[rows["stay"][~rows["split"].isin(SEEN)]]
    order: pd.Index = pd.Index((ids if len(ids) else study.stays["subject_id"]).unique())
    return order
