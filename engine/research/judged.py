"""One model's stored predictions for one set of rows, with their outcomes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from engine.analysis.development import training_rates
from engine.clinic.facts import fitted_to
from engine.cohort.rows import rows_in
from engine.evaluation.estimate import Estimate
from engine.evaluation.masking import holds_few
from engine.evaluation.sample import Sample
from engine.evaluation.scores import Scores
from engine.evaluation.summary import summarise
from engine.research.blocks import Blank, Block
from engine.research.estimates import cautions
from engine.research.masking import WITHHELD
from engine.research.parts import EVERYONE, in_part
from engine.research.section import Blocks, View
from engine.study.reader import Study, cached
from engine.wording import counted

ELSEWHERE = "This needs the patients of the study that trained the models. Open that study to see it."


@dataclass(frozen=True)
class Judged:
    rows: pd.DataFrame
    labels: np.ndarray
    patients: np.ndarray
    scores: Scores
    """Of several repeats, the first's."""
    later: tuple[Scores, ...] = ()
    """The other repeats'."""

    @property
    def risks(self) -> np.ndarray:
        """[rows], or [rows, repeats] if there are several, for the scores that are means over them."""
        return np.column_stack([one.risk for one in (self.scores, *self.later)]) if self.later else self.scores.risk

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Labels, risks and patients, as `engine.evaluation` takes them."""
        return self.labels, self.scores.risk, self.patients

    @property
    def members(self) -> int:
        return int(self.scores.logits.shape[1])

    @cached_property
    def sample(self) -> Sample:
        return Sample(self.labels, self.patients)

    @cached_property
    def summary(self) -> dict[str, Estimate]:
        return summarise(self.labels, self.risks, self.patients)

    @property
    def size(self) -> str:
        patients, events = self.sample.patients.count, self.sample.events
        predictions = counted(len(self.labels), "prediction")
        return f"{predictions} for {counted(patients, 'patient')}, with {counted(events, 'event')}."


@cached
def _owners(study: Study) -> np.ndarray:
    """Each stay's patient. Unlike the timeline, this does not wait for the events to be checked."""
    return pd.factorize(study.stays["subject_id"])[0]


def patients_of(study: Study, task: str, rows: np.ndarray) -> np.ndarray:
    patients: np.ndarray = _owners(study)[study.rows(task)["stay"].to_numpy()[rows]]
    return patients


def labels_of(study: Study, task: str, rows: np.ndarray, output: int = 0) -> np.ndarray:
    several = study.task(task).task.has_subtypes
    labels: np.ndarray = study.subtype_labels(task)[:, output] if several else study.rows(task)["label"].to_numpy()
    return np.asarray(labels[rows] > 0)


def held_out_part(study: Study, task: str, part: str) -> np.ndarray:
    rows = study.tested_rows(task)
    return rows if part == EVERYONE else rows[in_part(study, task, part)[rows]]


def _judged(study: Study, view: View, rows: np.ndarray, scores: Scores, *later: Scores) -> Judged:
    labels, patients = labels_of(study, view.task, rows, view.output), patients_of(study, view.task, rows)
    return Judged(study.rows(view.task).iloc[rows], labels, patients, scores, later)


@cached
def _held_out(study: Study, view: View) -> Judged:
    rows = held_out_part(study, view.task, view.part)
    each = (study.tested_scores(view.task, view.model, view.output, repeat) for repeat in range(study.repeats))
    return _judged(study, view, rows, *(scores.take(rows) for scores in each))


def held_out(study: Study, view: View) -> Judged:
    return _held_out(study, View(view.task, view.model or study.task(view.task).lead, view.output, view.part))


def estimable(title: str) -> Callable[[Callable[[Study, View, Judged], list[Block]]], Blocks]:
    """Hand a section its held-out rows and put any caution first, or leave it blank if they can support no figure."""

    def guard(blocks: Callable[[Study, View, Judged], list[Block]]) -> Blocks:
        def guarded(study: Study, view: View) -> list[Block]:
            judged = held_out(study, view)
            if study.masked and holds_few(judged.patients, judged.labels):
                return [Blank(title, judged.sample.reason or WITHHELD)]
            if judged.sample.reason:
                return [Blank(title, f"{judged.sample.reason} Held out: {judged.size}")]
            return [*cautions([judged.sample.caution]), *blocks(study, view, judged)]

        return guarded

    return guard


def calibrated_on(study: Study, task: str) -> str:
    """Completes "calibration was fitted on …"."""
    if record := study.origin.task(task).recalibration:
        return fitted_to(record)
    if study.origin.task(task).cross_fitted:
        return "training patients, each scored by a member that never saw them"
    return f"the {'tuning' if study.retrospective else 'calibration'} patients"


def without_development(study: Study) -> str:
    """Why nothing can be fitted on the calibration's rows and then judged, if that is so."""
    if study.cross_validated:
        return "This needs calibration patients who are not also test patients. Train without --folds to see it."
    return ELSEWHERE * study.external


def development(study: Study, view: View, split: str) -> Judged:
    """The rows that the calibration saw or, if `split` asks for them and there are any, the tuning rows. Ask
    `without_development` first."""
    view = View(view.task, view.model or study.task(view.task).lead, view.output)
    if split == "tuning" and len(tuning := rows_in(study.rows(view.task), split)):
        return _judged(study, view, tuning, study.scores(view.task, view.model, view.output).take(tuning))
    return _judged(study, view, *study.calibration(view.task, view.model, view.output))


def training_rate(study: Study, view: View) -> float:
    """The outcome's rate among training patients, as a whole percentage that can serve as a threshold."""
    return float(np.clip(training_rates(study, view.task)["rate"].iloc[view.output], 0.01, 0.99))


def commonest_output(study: Study, task: str) -> int:
    return int(training_rates(study, task)["rate"].argmax())
