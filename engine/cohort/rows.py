"""A task's rows: one for each prediction, with its time, its label, and the count at every cohort step."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from engine.cohort.outputs import SUBTYPES, diagnosis_keys, output_matrix
from engine.cohort.tasks import Task
from engine.cohort.timeline import ADULT, Timeline
from engine.errors import DataError

FIRST_DAY = np.timedelta64(24, "h")


@dataclass(frozen=True)
class Step:
    """What remains of a cohort after one rule."""

    rule: str
    rows: int
    patients: int


@dataclass(frozen=True)
class Cohort:
    task: Task
    rows: pd.DataFrame
    """Every prediction that can be made, by stay and time: `stay`, `prediction_time`, `label`, `in_population`,
    `prior_heart_failure` and `split`. The label is NaN if unknown; with several outputs it says whether any is
    positive. Models learn from, and are judged on, the labelled rows in the population."""
    outputs: list[str]
    labels: sparse.csr_array
    """[rows, outputs]."""
    coded_later: sparse.csr_array
    """[rows, codes]: the diagnoses that the labels came from, with those that are not among the outputs."""
    coded_now: sparse.csr_array
    """[rows, codes]: the stay's own diagnoses, for telling new ones from recurring ones afterwards."""
    flow: list[Step]

    def rows_in(self, split: str) -> np.ndarray:
        return rows_in(self.rows, split)

    def require_training_rows(self) -> None:
        if emptied := next((step for step in self.flow if not step.rows), None):
            fixes = {"heart failure on": "Try --population all", "Followed up": "Check --data-end"}
            fix = next((fix for words, fix in fixes.items() if words in emptied.rule), "Check the records")
            raise DataError(
                f"The cohort for {self.task.name} is empty: no row passes the step “{emptied.rule}”. "
                f"{fix}, or choose another --task. `heartgraph inspect` shows every step."
            )
        if not len(self.rows_in("train")) or not self.outputs:
            raise DataError(f"No training patient has an outcome for {self.task.name}. More patients are needed.")


def usable(rows: pd.DataFrame) -> np.ndarray:
    return (rows["in_population"] & rows["label"].notna()).to_numpy(bool)


def rows_in(rows: pd.DataFrame, split: str) -> np.ndarray:
    """The numbers of a split's usable rows."""
    return np.flatnonzero(usable(rows) & (rows["split"] == split))


def history_mask(timeline: Timeline, task: Task) -> np.ndarray:
    """The stays that later predictions may look back on."""
    return (
        timeline.heart_failure & timeline.fully_treated
        if follows_seqgnn_paper(timeline, task)
        else np.ones(len(timeline), bool)
    )


def follows_seqgnn_paper(timeline: Timeline, task: Task) -> bool:
    return timeline.settings.protocol == "paper" and task.preset is not None


def _timing(timeline: Timeline, task: Task) -> tuple[np.ndarray, str, np.ndarray]:
    """Each stay's prediction time, and the rule for the stays that reach it."""
    if task.rule != "death":
        return timeline.discharged, "Discharged alive", timeline.finished & ~timeline.died
    if follows_seqgnn_paper(timeline, task):
        return timeline.discharged, "Finished", timeline.finished
    time = timeline.admitted + FIRST_DAY
    return time, "Still in hospital after 24 hours", (timeline.ended > time) & (time <= timeline.follow_up_end)


def _population(timeline: Timeline, task: Task) -> dict[str, np.ndarray]:
    if follows_seqgnn_paper(timeline, task):
        rules = {
            "Coded with heart failure": timeline.heart_failure,
            "Has a drug, an abnormal lab and a procedure": timeline.fully_treated,
        }
        if task.rule == "return":
            rules["Has a later stay"] = timeline.remaining > 0
        elif task.rule == "coded-within":
            rules["Patient has two or more stays"] = np.bincount(timeline.patient)[timeline.patient] > 1
        return rules
    if timeline.settings.protocol == "paper":
        return {"The stay before the patient's last": timeline.remaining == 1}
    rules = {f"Aged {ADULT} or over": timeline.adult}
    if task.rule in ("death", "return") and timeline.settings.population == "heart-failure":
        rules["From the first stay with heart failure on"] = timeline.heart_failure_so_far
    return rules


def _outputs(timeline: Timeline, task: Task, coded_later: sparse.csr_array) -> list[str]:
    if task.outputs == "codes":
        return list(diagnosis_keys(timeline.records.codes)[coded_later.sum(axis=0) > 0])
    return list(SUBTYPES) if task.outputs == "subtypes" else [task.name]


def stay_outputs(timeline: Timeline, task: Task, outputs: list[str]) -> sparse.csr_array:
    """[stays, outputs]: what each stay is coded with."""
    coded = timeline.diagnoses @ output_matrix(task, outputs, timeline.records.codes)
    if task.outputs == "subtypes" and timeline.settings.protocol != "paper":
        # ICD-9 coders add 428.0 beside a subtype and ICD-10 coders do not, so keeping it would teach the coding era.
        dense, vague = coded.toarray(), np.isin(outputs, ["4280", "4289"])
        dense[np.ix_(dense[:, ~vague].any(axis=1), vague)] = 0
        return sparse.csr_array(dense)
    return coded


def _outcomes(timeline: Timeline, task: Task, following: sparse.csr_array) -> tuple[str, np.ndarray]:
    """The rule for the stays whose outcome is known."""
    if task.rule == "death":
        return "Outcome known", timeline.ended <= timeline.follow_up_end
    uncoded = following @ ~timeline.finished > 0
    if task.days is None:
        return "Has a later, finished stay", (timeline.remaining > 0) & ~uncoded
    observed = timeline.follow_up_end - timeline.discharged >= np.timedelta64(task.days, "D")
    return f"Followed up for {task.days} days", observed if task.rule == "return" else observed & ~uncoded


def _flow(patient: np.ndarray, rules: dict[str, np.ndarray]) -> list[Step]:
    passed = np.logical_and.accumulate(list(rules.values()))
    return [
        Step(rule, int(kept.sum()), len(np.unique(patient[kept]))) for rule, kept in zip(rules, passed, strict=True)
    ]


def _rows(timeline: Timeline, splits: np.ndarray, stay: np.ndarray, **columns: np.ndarray) -> pd.DataFrame:
    known = {"prior_heart_failure": timeline.heart_failure_so_far[stay], "split": splits[stay]}
    return pd.DataFrame({"stay": stay.astype(np.int32), **columns, **known})


def built_in_cohort(timeline: Timeline, task: Task, splits: np.ndarray, outputs: list[str] | None = None) -> Cohort:
    """The rows of a built-in task. `outputs` are a trained study's; without them they come from training patients."""
    time, timing_rule, reached = _timing(timeline, task)
    population = _population(timeline, task)
    in_population = np.all(list(population.values()), axis=0)
    following = timeline.following(task.days)
    outcome_rule, known = _outcomes(timeline, task, following)
    coded_later = following @ timeline.diagnoses
    if outputs is None:
        outputs = _outputs(timeline, task, coded_later[reached & in_population & known & (splits == "train")])

    if task.rule in ("death", "return"):
        positive = timeline.died if task.rule == "death" else following.sum(axis=1) > 0
        labels = sparse.csr_array(positive[:, None])
    else:
        labels = following @ stay_outputs(timeline, task, outputs) > 0
        positive = (coded_later if task.outputs == "codes" else labels).sum(axis=1) > 0

    stay = np.flatnonzero(reached)
    label = np.where(known, positive, np.nan).astype(np.float32)
    rows = _rows(
        timeline, splits, stay, prediction_time=time[stay], label=label[stay], in_population=in_population[stay]
    )
    rules = {"All stays": np.ones(len(timeline), bool), **population, timing_rule: reached, outcome_rule: known}
    coded = coded_later[stay], timeline.diagnoses[stay]
    return Cohort(task, rows, outputs, labels[stay].astype(np.float32), *coded, _flow(timeline.patient, rules))


def label_cohort(timeline: Timeline, task: Task, splits: np.ndarray, labels: pd.DataFrame) -> Cohort:
    """The rows of a label file, each tied to the patient's latest stay begun by its prediction time."""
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
        raise DataError(f"The label file gives both true and false for {clashes:,} predictions. Keep one row for each.")
    first = ~tied.duplicated(moment).to_numpy()
    rules = {
        "Rows in the label file": np.ones(len(tied), bool),
        "Not a repeat of another row": first,
        "Patient is in the records": tied["subject_id"].isin(stays["subject_id"]).to_numpy(),
        "A stay has begun by the prediction time": tied["stay"].notna().to_numpy(),
        "Has a label": tied["label"].notna().to_numpy(),
    }
    flow = _flow(pd.factorize(tied["subject_id"])[0], rules)
    tied = tied[first].dropna(subset="stay")
    label, time = tied["label"].to_numpy(np.float32), tied["prediction_time"].to_numpy()
    everyone = np.ones(len(tied), bool)
    rows = _rows(
        timeline, splits, tied["stay"].to_numpy(int), prediction_time=time, label=label, in_population=everyone
    )
    nothing = sparse.csr_array((len(rows), len(timeline.records.codes)), dtype=np.float32)
    return Cohort(task, rows, [task.name], sparse.csr_array(np.nan_to_num(label)[:, None]), nothing, nothing, flow)
