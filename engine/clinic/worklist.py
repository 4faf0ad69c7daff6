"""A list of patients as a reader has filtered and sorted it, and how it opens."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from engine.clinic.calendar import has_dates
from engine.clinic.facts import study_warnings
from engine.clinic.listed import census, latest_predictions
from engine.clinic.people import roster_of
from engine.clinic.present import EVERYONE, HOME, lists_of, suits
from engine.clinic.query import ABOVE, NO_WARD, REVIEW, Query, natural_order
from engine.clinic.risks import SEEN
from engine.cohort.rows import excluded
from engine.study.reader import Study, cached
from engine.wording import count, counted

FLAGGED_SHARE = 0.2


@dataclass(frozen=True)
class Worklist:
    query: Query
    table: pd.DataFrame
    """The patients that pass, in order, each with an `action`: `REVIEW` where the band holds the threshold."""
    left_out: dict[str, int]
    """How many patients each filter takes from those whom the filters before it left, if any."""

    @property
    def omissions(self) -> str:
        """A sentence on whom the filters leave out, or nothing."""
        counts = [f"{count(patients)} {words}" for words, patients in self.left_out.items()]
        return f"Left out: {'; '.join(counts)}." if counts else ""

    @property
    def contents(self) -> str:
        """A sentence that counts the patients by action, and then the `omissions`."""
        actions = self.table["action"].value_counts()
        parts = [
            f"{count(actions.get(ABOVE, 0))} above the threshold of {self.query.threshold}",
            f"{count(actions.get(REVIEW, 0))} to review",
        ]
        if unscored := self.table["risk"].isna().sum():
            parts.append(f"{count(unscored)} with no risk yet")
        return f"{counted(len(self.table), 'patient')}: {', '.join(parts)}. {self.omissions}".strip()


def worklist(study: Study, task: str, query: Query) -> Worklist:
    """Filter and sort a list. Nothing has happened yet to the patients of today's lists, so they have no hindsight."""
    everyone = query.where == EVERYONE
    table = latest_predictions(study, task, query.hindsight) if everyone else census(study, task, query.where)
    table = table.assign(action=np.select([table["low"] >= query.cut, table["high"] >= query.cut], [ABOVE, REVIEW], ""))
    passing, left_out = np.ones(len(table), bool), {}
    for words, hidden in query.hidden(table).items():
        if patients := int(hidden[passing].sum()):
            left_out[words] = patients
        passing &= ~hidden.to_numpy(bool)
    return Worklist(query, query.ordered(table[passing]), left_out)


def tasks_for(study: Study, where: str) -> list[str]:
    """Return the tasks that can give a risk to the patients of a list."""
    return [name for name, entry in study.tasks.items() if suits(entry.task, where)]


def wards_of(study: Study, task: str, where: str) -> list[str]:
    """Return the wards that a list can be narrowed to, which are none if the roster gives none."""
    wards = pd.Series([] if where == EVERYONE else census(study, task, where)["ward"].unique(), dtype=str)
    named = wards[wards != ""].sort_values(key=natural_order).tolist()
    return [*named, NO_WARD] if 0 < len(named) < len(wards) else named


@cached
def opening_list(study: Study, task: str | None = None) -> str:
    """Return the first of today's lists that has a risk to show, of this task if one is given."""
    lists = lists_of(study)
    for where in (name for name in lists if name != EVERYONE):
        tasks = [name for name in tasks_for(study, where) if task in (None, name)]
        if any(census(study, name, where)["risk"].notna().any() for name in tasks):
            return where
    return EVERYONE if EVERYONE in lists else lists[0]


def _opening_threshold(study: Study, task: str) -> int:
    """Return the risk that flags about a fifth of the study's predictions, test patients aside if there are others."""
    rows, risk = study.rows(task), study.scores(task).risk
    inside = rows["in_population"].to_numpy() & ~excluded(rows)
    if study.manifest.as_of:  # today's alone, or a long stay would count once for each morning
        inside = inside & (np.diff(study.timeline.patient[rows["stay"]], append=-1) != 0)
    risks = next(filter(len, [risk[inside & (rows["split"] != "test").to_numpy()], risk, np.array([FLAGGED_SHARE])]))
    return int(np.clip(round(100 * np.quantile(risks, 1 - FLAGGED_SHARE)), 1, 99))


@cached
def opening_query(study: Study, task: str, where: str = EVERYONE) -> Query:
    """Return the filters that a list starts with. Where a study has a present they pass every living patient. In a
    study of the past they pass the living whom the model has not seen, and of those the ones still awaiting their
    outcome, if any are.

    Heart failure is coded at discharge, so it is hindsight to keep a patient who awaits an outcome off the list for
    being outside the population. They are shown, and marked.
    """
    query = Query(where=where, threshold=_opening_threshold(study, task), seen=study.cross_validated)
    if lists_of(study) != [EVERYONE]:
        return replace(query, seen=True, closed=True, outside=True)
    table = latest_predictions(study, task, True)
    eligible = table[(~table["seen"] | query.seen) & ~table["died"]]
    if not eligible["closed"].all():
        return replace(query, outside=True)
    return replace(query, closed=True, outside=bool(eligible["outside"].all()))


def export_table(shown: Worklist, study: Study, task: str) -> pd.DataFrame:
    """Return a worklist as a table that can be read on its own, for a CSV file."""
    table, query = shown.table, shown.query
    who = table[["subject_id", *(name for name in roster_of(study) if table[name].ne("").any())]]
    if query.where != EVERYONE:
        who = who.assign(**{"days_home" if query.where == HOME else "day_of_stay": table["day"]})
    when = table["prediction_time"] if has_dates(study) else table["days_in"].round(3).rename("days_from_admission")
    risks = table[["risk", "low", "high"]].assign(change=table["risk"] - table["previous"]).round(4)
    details = table[["action", "reason", "age", "sex", "heart_failure", "status", "cautions"]]
    return pd.concat([who, when, risks, details], axis=1).assign(
        task=task,
        model=study.task(task).lead,
        study=study.name,
        group=f"{query.description}. {shown.omissions}".strip(),
        threshold=query.threshold / 100,
        study_warning=" ".join(study_warnings(study)),
    )


@cached
def opening_order(study: Study, task: str) -> pd.Index:
    """Return the patients of the worklist as it opens or, for a task that has none, the unseen ones. Never empty."""
    if study.task(task).task.binary:
        ids = worklist(study, task, opening_query(study, task, opening_list(study, task))).table["subject_id"]
    else:
        rows = study.rows(task)
        ids = study.stays["subject_id"].iloc[rows["stay"][~rows["split"].isin(SEEN)]]
    order: pd.Index = pd.Index((ids if len(ids) else study.stays["subject_id"]).unique())
    return order


def first_with_risk(study: Study, task: str, order: pd.Index) -> str:
    """Return the first of these patients who has a prediction of the task, or else any who has."""
    predicted = order[order.isin(study.stays["subject_id"].iloc[study.rows(task)["stay"]])]
    return str((predicted if len(predicted) else opening_order(study, task))[0])
