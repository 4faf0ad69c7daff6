"""A list of patients as a reader has filtered and sorted it, and how it opens."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from engine.analysis.reference_risks import share_caught
from engine.clinic.calendar import has_dates
from engine.clinic.contacts import SEEN_WITHIN
from engine.clinic.facts import study_warnings
from engine.clinic.listed import census, latest_predictions
from engine.clinic.people import FURTHER, further_columns, roster_of
from engine.clinic.present import EVERYONE, HOME, is_superseded, lists_of, suits
from engine.clinic.query import ABOVE, NO_WARD, NOT_GIVEN, REVIEW, Query, Sort, natural_order, values_of
from engine.clinic.risks import SEEN
from engine.cohort.active_predictions import active_predictions
from engine.cohort.rows import excluded
from engine.spreadsheet import digits_as_text
from engine.study.reader import Study, cached
from engine.wording import count, counted, per_100, whole

FLAGGED_SHARE = 0.2
MOST_VALUES = 500


@dataclass(frozen=True)
class Worklist:
    query: Query
    table: pd.DataFrame
    """The patients that pass, in order, each with an `action`: `REVIEW` where the band holds the threshold."""
    left_out: dict[str, int]
    """How many patients each filter takes from those whom the filters before it left, if any."""
    ranked: pd.Series
    """The risks that the top N are taken from, in order: those of the query's `group`, or of its population."""
    is_of_population: bool
    """Whether `ranked` leaves out patients who are listed last."""

    @property
    def top_risks(self) -> pd.Series:
        return self.ranked.head(self.query.top or 0)

    @property
    def omissions(self) -> str:
        """A sentence on whom the filters leave out, or nothing."""
        counts = [f"{count(patients)} {words}" for words, patients in self.left_out.items()]
        return f"Left out: {'; '.join(counts)}." if counts else ""

    @property
    def contents(self) -> str:
        """A sentence that counts the patients by action, and then the `omissions`."""
        actions = self.table["action"].value_counts()
        flagged = count(actions.get(self.query.flag, 0))
        if self.query.top:
            reach = f", which starts at {per_100(self.top_risks.min())} in 100" if len(self.ranked) else ""
            parts = [f"{flagged} in the top {self.query.top}{reach}"]
        else:
            parts = [f"{flagged} above the threshold of {self.query.threshold}"]
            parts.append(f"{count(actions.get(REVIEW, 0))} to review")
        if unscored := self.table["risk"].isna().sum():
            parts.append(f"{count(unscored)} with no risk")
        if self.query.sort == Sort() and 0 < (last := self.table["listed_last"].sum()) < len(self.table):
            parts.append(f"{count(last)} outside the population and listed last")
        return f"{counted(len(self.table), 'patient')}: {', '.join(parts)}. {self.omissions}".strip()


def _unfiltered(study: Study, task: str, where: str, hindsight: bool) -> pd.DataFrame:
    """Return all of a list. Nothing has happened yet to the patients of today's lists, so they have no hindsight."""
    return latest_predictions(study, task, hindsight) if where == EVERYONE else census(study, task, where)


def _filtered(table: pd.DataFrame, query: Query) -> tuple[pd.DataFrame, dict[str, int]]:
    """Return the rows that pass, and `Worklist.left_out`."""
    passing, left_out = np.ones(len(table), bool), {}
    for words, hidden in query.hidden(table).items():
        if patients := int(hidden[passing].sum()):
            left_out[words] = patients
        passing &= ~hidden.to_numpy(bool)
    return table[passing], left_out


def worklist(study: Study, task: str, query: Query) -> Worklist:
    """Mark, filter and sort a list. The top N are exactly N patients, however close the next, and come from the
    population for as long as it lasts."""
    table = _unfiltered(study, task, query.where, query.hindsight)
    group = _filtered(table, query.group)[0].dropna(subset="risk")
    first = group[~group["listed_last"]]
    ranked = (first if query.top and query.top < len(first) else group)["risk"]
    if query.top:
        action = np.where(table.index.isin(ranked.index[: query.top]), query.flag, "")
    else:
        action = np.select([table["low"] >= query.cut, table["high"] >= query.cut], [ABOVE, REVIEW], "")
    passing, left_out = _filtered(table.assign(action=action), query)
    return Worklist(query, query.ordered(passing), left_out, ranked, len(ranked) < len(group))


def top_yield(shown: Worklist, study: Study, task: str) -> str:
    """Say what share of the events a list's top N would catch, going by the same share of the test predictions."""
    flagged, patients, population = len(shown.top_risks), len(shown.ranked), study.task(task).task.population
    if flagged == patients:
        return f"The top {shown.query.top} hold everyone here who has a risk."
    share, caught = per_100(flagged / patients), share_caught(study, task, flagged / patients)
    where = "in the population" if shown.is_of_population else "here"
    size = f"The top {flagged:,} are {share}% of the {patients:,} patients {where} who have a risk."
    if caught.value is None or caught.low is None or caught.high is None:
        return f"{size} {caught.reason}"
    whom = f"test patients with {population.condition}" if population else "test patients"
    return (
        f"{size} Among {whom}, the riskiest {share}% of predictions caught {whole(caught.value)}% of the events "
        f"(95% interval {whole(caught.low)} to {whole(caught.high)})."
    )


def tasks_for(study: Study, where: str) -> list[str]:
    """Return the tasks that can give a risk to the patients of a list."""
    suited = (name for name, entry in study.tasks.items() if suits(entry.task, where))
    return [name for name in suited if not is_superseded(study, name, where)]


def wards_of(study: Study, task: str, where: str) -> list[str]:
    """Return the wards that a list can be narrowed to, which are none if the roster gives none."""
    wards = pd.Series([] if where == EVERYONE else census(study, task, where)["ward"].unique(), dtype=str)
    named = wards[wards != ""].sort_values(key=natural_order).tolist()
    return [*named, NO_WARD] if 0 < len(named) < len(wards) else named


@cached
def further_values(study: Study, task: str, where: str, hindsight: bool) -> dict[str, list[str]]:
    """Return the values that a list can be narrowed to, for each further column of the roster. One with too many to
    choose among offers none, and is left to the search."""
    offered = {}
    for header, cells in further_columns(_unfiltered(study, task, where, hindsight)).items():
        values = values_of(cells).drop_duplicates()
        values = values.sort_values(key=natural_order) if len(values) <= MOST_VALUES else values[:0]
        offered[header] = sorted(values, key=NOT_GIVEN.__eq__)
    return offered


@cached
def opening_list(study: Study, task: str | None = None) -> str:
    """Return the first of today's lists that has a risk to show, of this task if one is given."""
    lists = lists_of(study)
    for where in (name for name in lists if name != EVERYONE):
        tasks = [name for name in ([task] if task else tasks_for(study, where)) if suits(study.task(name).task, where)]
        if any(census(study, name, where)["risk"].notna().any() for name in tasks):
            return where
    return EVERYONE if EVERYONE in lists else lists[0]


def _opening_threshold(study: Study, task: str) -> int:
    """Return the risk that flags about a fifth of the study's predictions, test patients aside if there are others."""
    rows, risk = study.rows(task), study.scores(task).risk
    inside = rows["in_population"].to_numpy() & ~excluded(rows)
    if study.manifest.as_of:  # today's alone, or a long stay would count once for each morning
        inside = inside & (np.diff(study.timeline.patient[rows["stay"]], append=-1) != 0)
        inside &= active_predictions(study.timeline, study.task(task).task)[rows["stay"]]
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
    who = table[["subject_id", *(name for name in roster_of(study) if name in table and table[name].ne("").any())]]
    who = who.assign(**{FURTHER + header: digits_as_text(cells) for header, cells in further_columns(who).items()})
    if query.where == HOME:
        since = table[["discharged", "destination", "last_contact", "contact_kind", "away"]]
        overdue = table["not_seen_within"].astype("Int64")
        who = who.assign(days_home=table["day"]).join(since)
        who = who.assign(**{f"not_seen_within_{days}_days": overdue >= days for days in SEEN_WITHIN})
    elif query.where != EVERYONE:
        who = who.assign(day_of_stay=table["day"])
    start = "baseline" if study.is_registry else "admission"
    when = table["prediction_time"] if has_dates(study) else table["days_in"].round(3).rename(f"days_from_{start}")
    risks = table[["risk", "low", "high"]].assign(change=table["risk"] - table["previous"]).round(4)
    details = table[["action", "reason", "age", "sex", "heart_failure", "status", "cautions"]]
    exported = pd.concat([who, when, risks, details], axis=1).assign(
        task=task,
        model=study.task(task).lead,
        study=study.name,
        group=f"{query.description}. {shown.omissions}".strip(),
        threshold=round(float(shown.top_risks.min()), 4) if query.top else query.threshold / 100,
        study_warning=" ".join(study_warnings(study)),
    )
    return exported.rename(columns={FURTHER + name: name for name in further_columns(who) if name not in exported})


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
