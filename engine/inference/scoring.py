"""Score a cohort with an ensemble: calibrate on some patients, and judge on others."""

from dataclasses import dataclass

import numpy as np

from engine.cohort.rows import Cohort
from engine.evaluation.calibration import Calibrator, fit_calibrator
from engine.evaluation.estimate import Estimate
from engine.evaluation.multilabel import code_scores
from engine.evaluation.summary import summarise
from engine.graph.phkg import Examples
from engine.inference.ensemble import Ensemble
from engine.inference.next_codes import calibrate_codes, rank_codes
from engine.study.manifest import ModelEntry
from engine.study.reader import held_out_rows
from engine.study.results import Rankings, Scores


@dataclass(frozen=True)
class Assessment:
    scores: np.ndarray | Rankings
    """Logits [rows, members, outputs], or for `next-diagnoses` the likeliest codes."""
    calibrators: list[Calibrator]
    threshold: float | None
    summary: dict[str, Estimate]


def score(
    ensemble: Ensemble, cohort: Cohort, examples: Examples, trained: ModelEntry | None, device: str
) -> Assessment:
    """Score every row. Calibration is fitted now, unless the rows are new and it comes from the `trained` study."""
    running, method = ensemble.on(device), ensemble.settings.calibration
    held_out = held_out_rows(cohort.rows, scored=trained is not None)
    calibration = cohort.rows_in("tuning" if ensemble.settings.protocol == "paper" else "calibration")

    if cohort.task.outputs == "codes":
        if trained:
            calibrator, threshold = trained.calibrators[0], trained.threshold or 0.5
        else:
            calibrator, threshold = calibrate_codes(running, cohort, examples, calibration, method)
        listed = trained is not None or ensemble.name == cohort.task.models[0]
        rankings, summary = rank_codes(running, cohort, examples, held_out, calibrator, threshold, listed)
        return Assessment(rankings, [calibrator], threshold, summary)

    logits, labels = running.logits(examples), examples.labels.toarray()
    if cohort.task.outputs == "subtypes":  # fifteen outputs would otherwise be most of a study
        logits = logits.astype(np.float16)
    outputs = range(labels.shape[1])
    if trained:
        calibrators = trained.calibrators
    else:
        calibrators = [
            fit_calibrator(logits[calibration, :, k].mean(axis=1, dtype=float), labels[calibration, k], method)
            for k in outputs
        ]
    risks = np.column_stack([Scores(logits[held_out, :, k], calibrators[k]).risk for k in outputs])
    truth, patients = labels[held_out], examples.patients[held_out]
    if cohort.task.outputs == "binary":
        summary = summarise(truth[:, 0], risks[:, 0], patients)
    else:
        summary = code_scores(truth, risks, patients, cohort.outputs).macro
    return Assessment(logits, calibrators, None, summary)
