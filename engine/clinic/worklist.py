"""A list of patients as a reader has filtered and sorted it, and how it opens."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from engine.clinic.facts import study_warnings
from engine.clinic.listed import census, latest_predictions, listed
from engine.clinic.people import roster_of
from engine.clinic.present import EVERYONE, HOME, lists_of, suits
from engine.clinic.query import ABOVE, NO_WARD, REVIEW, Query, natural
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
    """How many each filter takes from those whom the filters before it left."""

    @property
    def omissions(self) -> str:
        counts = [f"{count(patients)} {words}" for words, patients in self.left_out.items()]
        return f"Left out: {'; '.join(counts)}." * bool(counts)

    @property
    def contents(self) -> str:
        actions, unscored = self.table["action"].value_counts(), self.table["risk"].isna().sum()
        parts = [
            f"{count(actions.get(ABOVE, 0))} above the threshold of {self.query.threshold}",
            f"{count(actions.get(REVIEW, 0))} to review",
        ]
        parts += [f"{count(unscored)} with no risk yet"] * bool(unscored)
        return f"{counted(len(self.table), 'patient')}: {', '.join(parts)}. {self.omissions}".strip()


def worklist(study: Study, task: str, query: Query) -> Worklist:
    table = listed(study, task, query.where, query.hindsight)
    table = table.assign(action=np.select([table["low"] >= query.cut, table["high"] >= query.cut], [ABOVE, REVIEW], ""))
    passing, left_out = np.ones(len(table), bool), {}
    for words, barred in query.barred(table).items():
        left_out[words] = int(barred[passing].sum())
        passing &= ~barred.to_numpy(bool)
    return Worklist(query, query.sort.of(table[passing]), left_out)


def tasks_for(study: Study, where: str) -> list[str]:
    return [name for name, entry in study.tasks.items() if suits(entry.task, where)]


def wards_of(study: Study, task: str, where: str) -> list[str]:
    """Those that the list can be narrowed to. None if the roster gives none."""
    wards = pd.Series([] if where == EVERYONE else census(study, task, where)["ward"].unique(), dtype=str)
    named = wards[wards != ""].sort_values(key=natural).tolist()
    return named and named + [NO_WARD] * (len(named) < len(wards))


@cached
def opening_list(study: Study, task: str | None = None) -> str:
    """The first of today's lists that has a risk to show, of this task if one is given."""
    lists = lists_of(study)
    for where in (each for each in lists if each != EVERYONE):
        tasks = [name for name in tasks_for(study, where) if task in (None, name)]
        if any(census(study, name, where)["risk"].notna().any() for name in tasks):
            return where
    return EVERYONE if EVERYONE in lists else lists[0]


def _opening_threshold(study: Study, task: str) -> int:
    """The risk that flags about a fifth of the study's predictions, test patients aside if there are others."""
    rows, risk = study.rows(task), study.scores(task).risk
    inside = rows["in_population"].to_numpy() & ~excluded(rows)
    if study.manifest.as_of:  # today's alone, or a long stay would count once for each morning
        inside = inside & (np.diff(study.timeline.patient[rows["stay"]], append=-1) != 0)
    chosen = next(filter(len, [risk[inside & (rows["split"] != "test").to_numpy()], risk, np.array([FLAGGED_SHARE])]))
    return int(np.clip(round(100 * np.quantile(chosen, 1 - FLAGGED_SHARE)), 1, 99))


@cached
def opening_query(study: Study, task: str, where: str = EVERYONE) -> Query:
    """Where a study has a present, every living patient. In a study of the past, the living whom the model has not
    seen, and of those the ones still awaiting their outcome, if any are.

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


def exported(found: Worklist, study: Study, task: str) -> pd.DataFrame:
    """A `worklist` as a file that can be read on its own."""
    table, query = found.table, found.query
    who = table[["subject_id", *(name for name in roster_of(study) if table[name].ne("").any())]]
    if query.where != EVERYONE:
        who = who.assign(**{"days_home" if query.where == HOME else "day_of_stay": table["day"]})
    risks = table[["risk", "low", "high"]].assign(change=table["risk"] - table["previous"]).round(4)
    about = table[["action", "reason", "age", "sex", "heart_failure", "status", "cautions"]]
    return pd.concat([who, table["prediction_time"], risks, about], axis=1).assign(
        task=task,
        model=study.task(task).lead,
        study=study.name,
        group=f"{query.description} {found.omissions}".strip(),
        threshold=query.threshold / 100,
        study_warning=" ".join(study_warnings(study)),
    )


@cached
def opening_order(study: Study, task: str) -> pd.Index:
    """The patients of the worklist as it opens, or for a task that has none, the unseen ones. Never empty."""
    if study.task(task).task.binary:
        ids = worklist(study, task, opening_query(study, task, opening_list(study, task))).table["subject_id"]
    else:
        rows = study.rows(task)
        ids = study.stays["subject_id"].iloc[rows["stay"][~rows["split"].isin(SEEN)]]
    order: pd.Index = pd.Index((ids if len(ids) else study.stays["subject_id"]).unique())
    return order


def first_with_risk(study: Study, task: str, order: pd.Index) -> str:
    """The first of these patients who has a prediction of the task, or else any who has."""
    predicted = study.stays["subject_id"].iloc[study.rows(task)["stay"]]
    having = order[order.isin(predicted)]
    return str((having if len(having) else opening_order(study, task))[0])
