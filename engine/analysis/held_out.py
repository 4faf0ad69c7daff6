"""A model's stored predictions for patients whom it did not learn from, with their outcomes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from engine.analysis.development import training_rates
from engine.analysis.view import View, tested_in_part
from engine.cohort.hazards import row_weights
from engine.cohort.rows import rows_in
from engine.evaluation.estimate import Estimate
from engine.evaluation.masking import holds_few
from engine.evaluation.sample import Patients, Sample
from engine.evaluation.scores import Scores
from engine.evaluation.summary import summarise
from engine.study.reader import Study, cached


@dataclass(frozen=True)
class HeldOutPredictions:
    rows: pd.DataFrame
    labels: np.ndarray
    patients: Patients
    scores: Scores
    """The scores of the first repeat."""
    later_repeats: tuple[Scores, ...] = ()

    @property
    def risks(self) -> np.ndarray:
        """The risks [rows, repeats], for the metrics that are means over the repeats."""
        return np.column_stack([scores.risk for scores in (self.scores, *self.later_repeats)])

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, Patients]:
        """Labels, the first repeat's risks and patients, as `engine.evaluation` takes them."""
        return self.labels, self.scores.risk, self.patients

    @property
    def members(self) -> int:
        return int(self.scores.logits.shape[1])

    @cached_property
    def sample(self) -> Sample:
        return Sample(self.labels, self.patients)

    @property
    def has_small_count(self) -> bool:
        """Whether only a few patients had the outcome, or only a few did not."""
        return holds_few(self.patients, self.labels)


@cached
def _patient_of_stay(study: Study) -> np.ndarray:
    """Each stay's patient. Unlike the timeline, this does not wait for the events to be checked."""
    return pd.factorize(study.stays["subject_id"])[0]


def patients_of(study: Study, task: str, rows: np.ndarray) -> Patients:
    """The patients of some rows, with the rows' weights for censoring."""
    table = study.rows(task)
    return Patients(_patient_of_stay(study)[table["stay"].to_numpy()[rows]], row_weights(table)[rows])


def labels_of(study: Study, task: str, rows: np.ndarray, output: int = 0) -> np.ndarray:
    several = study.task(task).task.has_subtypes
    labels = study.subtype_labels(task)[:, output] if several else study.rows(task)["label"].to_numpy()
    return np.asarray(labels[rows] > 0)


def _predictions(study: Study, view: View, rows: np.ndarray, scores: Scores, *later: Scores) -> HeldOutPredictions:
    labels, patients = labels_of(study, view.task, rows, view.output), patients_of(study, view.task, rows)
    return HeldOutPredictions(study.rows(view.task).iloc[rows], labels, patients, scores, later)


@cached
def _held_out(study: Study, view: View) -> HeldOutPredictions:
    rows = tested_in_part(study, view.task, view.part)
    repeats = (study.tested_scores(view.task, view.model, view.output, repeat) for repeat in range(study.repeats))
    return _predictions(study, view, rows, *(scores.take(rows) for scores in repeats))


def held_out(study: Study, view: View) -> HeldOutPredictions:
    """The predictions that performance is judged on."""
    return _held_out(study, View(view.task, view.model or study.task(view.task).lead, view.output, view.part))


@cached
def auroc_among_adults(study: Study, task: str) -> Estimate:
    """The lead's AUROC on every held-out adult, in the population or not. It is withheld if it rests on a few."""
    rows = study.rows(task)
    adults = study.tested_among(rows.assign(in_population=study.timeline.adult[rows["stay"]]))
    predictions = _predictions(study, View(task), adults, study.tested_scores(task).take(adults))
    return Estimate() if predictions.has_small_count else summarise(*predictions.arrays)["auroc"]


def held_out_by_output(study: Study, view: View) -> list[HeldOutPredictions]:
    return [held_out(study, replace(view, output=output)) for output in range(len(study.task(view.task).outputs))]


def stacked(outputs: list[HeldOutPredictions]) -> tuple[np.ndarray, np.ndarray, Patients]:
    """Labels [rows, outputs], risks [rows, outputs, repeats] and patients."""
    labels, risks = [output.labels for output in outputs], [output.risks for output in outputs]
    return np.column_stack(labels), np.stack(risks, axis=1), outputs[0].patients


def has_development_rows(study: Study) -> bool:
    """Whether the study holds calibration patients who are not also its test patients."""
    return not (study.cross_validated or study.external)


def development(study: Study, view: View, split: str) -> HeldOutPredictions:
    """The rows that the calibration saw or, if `split` asks for them and there are any, the tuning rows. It needs
    `has_development_rows`."""
    if split == "tuning" and len(tuning := rows_in(study.rows(view.task), split)):
        return _predictions(study, view, tuning, study.scores(view.task, view.model, view.output).take(tuning))
    return _predictions(study, view, *study.calibration(view.task, view.model, view.output))


def training_rate(study: Study, view: View) -> float:
    """The outcome's rate among training patients, as a whole percentage that can serve as a threshold."""
    return float(np.clip(training_rates(study, view.task)["rate"].iloc[view.output], 0.01, 0.99))


def f1_thresholds(study: Study, task: str) -> list[float]:
    """The `training_rate` of each output."""
    return [training_rate(study, View(task, output=output)) for output in range(len(study.task(task).outputs))]


def commonest_output(study: Study, task: str) -> int:
    return int(training_rates(study, task)["rate"].argmax())
