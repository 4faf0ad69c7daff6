"""Class-conditional conformal sets: which outcomes cannot be ruled out. They say nothing about a range for the risk."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from engine.evaluation.estimate import Estimate, Flags, Floats, estimate_table
from engine.evaluation.sample import Sample, rate

CONFIDENCE = 0.9
MEASURES = ("coverage_events", "coverage_non_events", "only_event", "only_non_event", "both", "neither")


def conformal_sets(
    calibration_labels: Flags, calibration_risks: Floats, risks: Floats, confidence: float = CONFIDENCE
) -> Flags:
    """Whether each row's set holds (non-event, event): [rows, 2]. The calibration rows must be independent."""
    return np.column_stack(
        [
            _conforms(calibration_risks[~calibration_labels], risks, confidence),
            _conforms(-calibration_risks[calibration_labels], -risks, confidence),
        ]
    )


def _conforms(calibration_scores: Floats, scores: Floats, confidence: float) -> Flags:
    """Whether each score is within the ⌈(n + 1) × confidence⌉-th smallest of the n calibration scores."""
    rank = math.ceil(round((len(calibration_scores) + 1) * confidence, 9))
    return np.asarray(scores <= np.append(np.sort(calibration_scores), np.inf)[rank - 1])


def conformal_coverage(
    calibration_labels: ArrayLike,
    calibration_risks: ArrayLike,
    calibration_patients: ArrayLike,
    labels: ArrayLike,
    risks: ArrayLike,
    patients: ArrayLike,
    confidence: float = CONFIDENCE,
) -> pd.DataFrame:
    """An estimate table by `measure`: each outcome's coverage among the test patients, and each kind of set's share.

    Both sides are cut to one row a patient, at random. `patients` is the number each share is taken over.
    """
    calibration, calibration_values = _independent(calibration_labels, calibration_risks, calibration_patients)
    test, values = _independent(labels, risks, patients)
    rows: list[tuple[dict[str, object], Estimate]]
    if calibration.reason or test.reason:
        side = "calibration" if calibration.reason else "test"
        reason = f"{calibration.reason or test.reason} This counts one stay for each {side} patient."
        rows = [({"measure": measure}, Estimate(reason=reason)) for measure in MEASURES]
    else:
        without, event = conformal_sets(calibration.labels, calibration_values, values, confidence).T
        kinds = event & ~without, without & ~event, event & without, ~event & ~without
        caution = {"caution": test.caution or calibration.caution}
        rows = [
            ({"measure": measure, "patients": len(hits)}, rate(hits, np.arange(len(hits))).model_copy(update=caution))
            for measure, hits in zip(MEASURES, [event[test.labels], without[~test.labels], *kinds], strict=True)
        ]
    return estimate_table(rows, ["measure", "patients"]).astype({"patients": "Int64"})


def _independent(labels: ArrayLike, risks: ArrayLike, patients: ArrayLike) -> tuple[Sample, Floats]:
    sample = Sample(labels, patients)
    chosen = sample.patients.one_row_each()
    return Sample(sample.labels[chosen], sample.patients.index[chosen]), sample.risks(risks)[chosen]
