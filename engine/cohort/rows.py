"""A task's rows: one for each prediction, with its time, its label, and the count at every cohort step."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from engine.cohort.hazards import CENSORED
from engine.cohort.outcomes import obstacle, outcomes_of, row_outcomes, stay_outputs
from engine.cohort.outputs import SUBTYPES, diagnosis_keys
from engine.cohort.prediction_times import days_at_home, prediction_times
from engine.cohort.timeline import FOREVER, Timeline
from engine.config.tasks import Task
from engine.errors import DataError
from engine.limits import MIN_GROUP_PATIENTS
from engine.schema import ADULT
from engine.wording import counted, listed

_FIXES = {
    "heart failure on": "Try --population all",
    "first stay with": "Check the population's codes",
    "Followed up": "Check --data-end",
}


@dataclass(frozen=True)
class FlowStep:
    """What remains of a cohort after one rule."""

    rule: str
    rows: int
    patients: int
    events_removed: int | None
    """How many of the rows that this rule removed had the outcome. Studies of formats 1 and 2 did not count them."""


@dataclass(frozen=True)
class Cohort:
    task: Task
    rows: pd.DataFrame
    """Every prediction that can be made, by stay and time: `stay`, `prediction_time`, `label`, `in_population`,
    `prior_heart_failure` (known by the end of the stay) and `split`. The label is NaN if unknown; with several outputs
    it says whether any is positive. Models learn from, and are judged on, the labelled rows in the population, less
    any that a split by time, site or file marks as `excluded`. They also learn from any marked `auxiliary`.

    With horizons, rows also have `days_observed` and `event`, and whoever was followed at all has a label: whether the
    outcome was seen. `horizons.by_horizon` gives the labels that can be judged."""
    outputs: list[str]
    labels: sparse.csr_array
    """[rows, outputs]."""
    coded_later: sparse.csr_array
    """[rows, codes]: for a ranked task, the diagnoses that the labels came from, even those that are no output."""
    flow: list[FlowStep]
    obstacle: str | None = None
    """Why the records give this task no label at all, and what would."""
    cut: np.datetime64 = FOREVER
    """Under a split by time, its date: training uses only what was known before it."""
    auxiliary_sampled: bool = False
    """Whether the `auxiliary` rows are only a sample of the adults outside the population."""

    def rows_in(self, split: str) -> np.ndarray:
        return rows_in(self.rows, split)

    def take(self, rows: np.ndarray) -> Self:
        matrices = {name: getattr(self, name)[rows] for name in ("labels", "coded_later")}
        return replace(self, rows=self.rows.iloc[rows].reset_index(drop=True), **matrices)

    def require_training_rows(self) -> None:
        if self.obstacle:
            raise DataError(f"The task {self.task.name} cannot be learnt. {self.obstacle}, or choose another --task.")
        if emptied := next((step for step in self.flow if not step.rows), None):
            fix = next((fix for words, fix in _FIXES.items() if words in emptied.rule), "Check the records")
            raise DataError(
                f"The cohort for {self.task.name} is empty: no row passes the step “{emptied.rule}”. "
                f"{fix}, or choose another --task. `heartgraph inspect` shows every step."
            )
        if not len(self.rows_in("train")) or not self.outputs:
            raise DataError(f"No training patient has an outcome for {self.task.name}. More patients are needed.")
        train = self.rows.iloc[self.rows_in("train")]
        if short := [days for days in self.task.horizons if not _reached(train, train["stay"].to_numpy(), days, 1)]:
            raise DataError(
                f"No training patient of {self.task.name} is followed up for {counted(short[0], 'day')}. "
                "Define a task with fewer days."
            )


def _reached(rows: pd.DataFrame, patients: np.ndarray, horizon: int, fewest: int) -> bool:
    """Return whether the `fewest` patients were followed up to a horizon, or else nobody was censored before it."""
    beyond = (rows["days_observed"] >= horizon).to_numpy()
    return len(np.unique(patients[beyond])) >= fewest or bool((rows["event"][~beyond] != CENSORED).all())


def _within_follow_up(task: Task, rows: pd.DataFrame, patients: np.ndarray) -> Task:
    """Return the task without the longer horizons that too few were followed up to, and with a caveat on them."""
    kept = task.horizons[:1] + tuple(h for h in task.horizons[1:] if _reached(rows, patients, h, MIN_GROUP_PATIENTS))
    if kept == task.horizons:
        return task
    dropped = listed([f"{days:,}" for days in task.horizons[len(kept) :]])
    caveat = f"There is no risk at {dropped} days, since under {MIN_GROUP_PATIENTS} patients are followed up so long."
    return task.model_copy(update={"horizons": kept, "caveats": (*task.caveats, caveat)}).at_horizon(kept[-1])


def usable(rows: pd.DataFrame) -> np.ndarray:
    """Mark the rows that can train or test: labelled, in the population, and not excluded."""
    return (rows["in_population"] & rows["label"].notna() & ~excluded(rows)).to_numpy(bool)


def excluded(rows: pd.DataFrame) -> np.ndarray:
    """Mark the rows that are scored, but that the split keeps from both training and testing."""
    return rows["excluded"].to_numpy(bool) if "excluded" in rows else np.zeros(len(rows), bool)


def auxiliary(rows: pd.DataFrame) -> np.ndarray:
    """Mark the labelled rows outside the population that models also learn from: see `auxiliary.py`."""
    return rows["auxiliary"].to_numpy(bool) if "auxiliary" in rows else np.zeros(len(rows), bool)


def training(rows: pd.DataFrame) -> np.ndarray:
    """Mark the rows whose records anything may be learnt from, even without a label."""
    return np.asarray((rows["split"] == "train") & ~excluded(rows), bool)


def rows_in(rows: pd.DataFrame, split: str) -> np.ndarray:
    """Return the positions of a split's usable rows."""
    return np.flatnonzero(usable(rows) & (rows["split"] == split))


def learning_rows(rows: pd.DataFrame, split: str) -> np.ndarray:
    """Return the positions of a split's usable and auxiliary rows."""
    return np.flatnonzero((usable(rows) | auxiliary(rows)) & (rows["split"] == split))


def history_mask(timeline: Timeline, task: Task) -> np.ndarray:
    """Mark the stays that later predictions may look back on. Without dates, none is known to be the earlier."""
    if timeline.records.provenance.dates == "absent":
        return np.zeros(len(timeline), bool)
    if task.follows_seqgnn_paper:
        return np.asarray(timeline.heart_failure & timeline.fully_treated)
    return np.ones(len(timeline), bool)


def not_yet_coded(timeline: Timeline, rows: pd.DataFrame) -> np.ndarray:
    """Mark the rows that come after their stay's discharge and yet lack its diagnoses, in records that have some."""
    stay = rows["stay"].to_numpy()
    due = rows["prediction_time"].to_numpy("datetime64[us]") >= timeline.discharged[stay]
    return np.asarray(due & ~timeline.has_diagnoses[stay] & timeline.has_diagnoses.any())


def record_warnings(timeline: Timeline, rows: pd.DataFrame) -> list[np.ndarray]:
    """Return, for each thing that the records can leave unknown, every row's warning or an empty string."""
    stays, latest = timeline.records.stays.iloc[rows["stay"]], timeline.remaining[rows["stay"]] == 0
    return [
        np.where(not_yet_coded(timeline, rows), "not yet coded", ""),
        np.where(latest, stays["unclear"].fillna(""), ""),
        np.where(stays["adult"].isna(), "age unknown", ""),
    ]


def membership_settled(timeline: Timeline, task: Task, rows: pd.DataFrame) -> np.ndarray:
    """Mark the rows whose `in_population` was known at their time. The rest hang on their stay's discharge codes."""
    stay = rows["stay"].to_numpy()
    if task.population is None:
        return np.full(len(rows), task.paper is None)
    times = rows["prediction_time"].to_numpy("datetime64[us]")
    known = timeline.known_at(task.population.codes, stay, times)
    return np.asarray((times >= timeline.discharged[stay]) | known | ~timeline.adult[stay])


def _population(timeline: Timeline, task: Task) -> dict[str, np.ndarray]:
    if task.paper is None:
        rules = {f"Aged {ADULT} or over": timeline.adult}
        if task.population:
            known = timeline.known_by_end(task.population.codes)
            rules[f"From the first stay with {task.population.condition} on"] = known
        return rules
    if task.paper.name == "drr":
        return {"The stay before the patient's last": timeline.remaining == 1}
    rules = {
        "Coded with heart failure": timeline.heart_failure,
        "Has a drug, an abnormal lab and a procedure": timeline.fully_treated,
    }
    if task.paper.needs == "later-stay":
        rules["Has a later stay"] = timeline.returns
    elif task.paper.needs == "two-stays":
        rules["Patient has two or more stays"] = np.bincount(timeline.patient)[timeline.patient] > 1
    return rules


def flow_of(patient: np.ndarray, positive: np.ndarray, rules: dict[str, np.ndarray]) -> list[FlowStep]:
    """Apply the rules in turn to rows with these patients and outcomes, and count what each leaves."""
    passed = np.logical_and.accumulate(list(rules.values()))
    removed = -np.diff((passed & positive).sum(axis=1), prepend=positive.sum())
    return [
        FlowStep(rule, int(kept.sum()), len(np.unique(patient[kept])), int(events))
        for rule, kept, events in zip(rules, passed, removed, strict=True)
    ]


def with_steps(cohort: Cohort, timeline: Timeline, rules: dict[str, np.ndarray]) -> Cohort:
    """Return the cohort with further steps in its flow. Each rule marks the rows that pass it."""
    kept, rows = usable(cohort.rows), cohort.rows
    patient, positive = timeline.patient[rows["stay"]], (rows["label"] == 1).to_numpy()
    steps = flow_of(patient[kept], positive[kept], {rule: passed[kept] for rule, passed in rules.items()})
    return replace(cohort, flow=[*cohort.flow, *steps])


def _rows(timeline: Timeline, splits: np.ndarray, stay: np.ndarray, **columns: np.ndarray) -> pd.DataFrame:
    known = {"prior_heart_failure": timeline.heart_failure_by_end[stay], "split": splits[stay]}
    return pd.DataFrame({"stay": stay.astype(np.int32), **columns, **known})


def _no_codes(timeline: Timeline, rows: pd.DataFrame) -> sparse.csr_array:
    return sparse.csr_array((len(rows), len(timeline.records.codes)), dtype=np.float32)


def _of_patients(rules: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Reword a flow's rules for a registry, without those about its stand-in stays, which everybody passes."""
    reworded = {}
    for rule, passed in rules.items():
        if not (passed.all() and rule.startswith(("Discharged", "Not handed over", "Followed up", "Deaths are"))):
            reworded[re.sub("^From the first stay with (.*) on$", r"With \1", rule).replace("stays", "patients")] = (
                passed
            )
    return reworded


def defined_cohort(
    timeline: Timeline,
    task: Task,
    splits: np.ndarray,
    outputs: list[str] | None = None,
    moment: np.datetime64 | None = None,
) -> Cohort:
    """Return the cohort of a built-in or defined task. `outputs` are a trained study's; without them they come from
    training patients. Given a `moment`, a daily task has a row then, in place of that day's morning."""
    times, population = prediction_times(timeline, task, moment), _population(timeline, task)
    stay, outcomes = times.stay, row_outcomes(timeline, task, times)
    in_population = np.all(list(population.values()), axis=0)[stay]
    label = np.where(np.all(list(outcomes.known.values()), axis=0), outcomes.positive, np.nan).astype(np.float32)
    rows = _rows(timeline, splits, stay, prediction_time=times.time, label=label, in_population=in_population)
    if task.at_home:
        rows["days_at_home"] = days_at_home(timeline, stay, times.time).astype(np.int8)
    rows = rows.assign(**outcomes.time_to_event)
    if task.horizons and outputs is None:
        followed = rows[usable(rows)]
        if (shorter := _within_follow_up(task, followed, timeline.patient[followed["stay"]])) != task:
            return defined_cohort(timeline, shorter, splits, outputs, moment)

    coded_later = outcomes.following @ timeline.diagnoses if task.ranked else _no_codes(timeline, rows)
    if outputs is None:
        training_codes = diagnosis_keys(timeline.records.codes)[coded_later[rows_in(rows, "train")].sum(axis=0) > 0]
        outputs = {"binary": [task.name], "subtypes": list(SUBTYPES), "codes": list(training_codes)}[task.outputs]
    if task.binary:
        labels = sparse.csr_array(outcomes.positive[:, None])
    else:
        labels = outcomes.following @ stay_outputs(timeline, task, outputs) > 0

    everyone = np.ones(len(timeline), bool)
    if task.daily:  # counted in mornings throughout, so that no step has more rows than the one before
        rules = {rule: passed[stay] for rule, passed in {times.rule: everyone, **population}.items()}
        flow = flow_of(timeline.patient[stay], outcomes.positive, rules | outcomes.known)
    else:
        reached, outcomes = np.bincount(stay, minlength=len(timeline)) > 0, outcomes_of(timeline, task)
        rules = {"All stays": everyone, **population, times.rule: reached, **outcomes.known}
        flow = flow_of(timeline.patient, outcomes.positive, _of_patients(rules) if task.from_baseline else rules)
    return Cohort(task, rows, outputs, labels.astype(np.float32), coded_later, flow, obstacle(timeline, task))


def label_cohort(timeline: Timeline, task: Task, splits: np.ndarray, labels: pd.DataFrame) -> Cohort:
    """Return the cohort of a label file, with each row tied to the patient's latest stay begun by its time."""
    if timeline.records.provenance.dates == "absent":
        raise DataError("These records have no dates, so a label file's times cannot be placed. Drop --labels.")
    stays = timeline.records.stays[["subject_id", "admit_time"]].assign(stay=np.arange(len(timeline)))
    tied = pd.merge_asof(
        labels.sort_values("prediction_time"),
        stays.sort_values("admit_time", kind="stable"),
        left_on="prediction_time",
        right_on="admit_time",
        by="subject_id",
    ).sort_values(["stay", "prediction_time", "label"])
    moment = ["subject_id", "prediction_time"]
    if clashes := int(tied.dropna(subset="label").drop_duplicates([*moment, "label"]).duplicated(moment).sum()):
        raise DataError(
            f"The label file {task.name} gives both true and false for {clashes:,} predictions. Keep one row for each."
        )
    first = ~tied.duplicated(moment).to_numpy()
    rules = {
        "Rows in the label file": np.ones(len(tied), bool),
        "Not a repeat of another row": first,
        "Patient is in the records": tied["subject_id"].isin(stays["subject_id"]).to_numpy(),
        "A stay has begun by the prediction time": tied["stay"].notna().to_numpy(),
        "Has a label": tied["label"].notna().to_numpy(),
    }
    flow = flow_of(pd.factorize(tied["subject_id"])[0], (tied["label"] == 1).to_numpy(), rules)
    tied = tied[first].dropna(subset="stay")
    label, time = tied["label"].to_numpy(np.float32), tied["prediction_time"].to_numpy()
    everyone = np.ones(len(tied), bool)
    rows = _rows(
        timeline, splits, tied["stay"].to_numpy(int), prediction_time=time, label=label, in_population=everyone
    )
    return Cohort(
        task, rows, [task.name], sparse.csr_array(np.nan_to_num(label)[:, None]), _no_codes(timeline, rows), flow
    )
