"""Score a cohort with an ensemble: calibrate on some patients, and judge on others."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from engine.cohort.folds import calibration_rows, cross_fitted
from engine.cohort.rows import Cohort
from engine.evaluation.band import Band, luck_share
from engine.evaluation.blending import blend_weights
from engine.evaluation.calibration import Calibrator, fit_calibrator
from engine.evaluation.estimate import Estimate
from engine.evaluation.multilabel import code_scores
from engine.evaluation.scores import Logits, Scores, left_out_logits
from engine.evaluation.summary import summarise
from engine.graph.phkg import Examples
from engine.inference.ensemble import Ensemble
from engine.inference.next_codes import calibrate_codes, rank_codes
from engine.models import model_class
from engine.study.manifest import ModelEntry
from engine.study.reader import Rankings, held_out_rows

_BAND_LOGITS = 5_000_000


@dataclass(frozen=True)
class Assessment:
    """One model's predictions for a cohort, with their calibration and their figures on the held-out rows."""

    predictions: Logits | Rankings
    calibrators: list[Calibrator]
    band: Band
    threshold: float | None
    summary: dict[str, Estimate]
    weights: tuple[float, ...] = ()
    """As `ModelEntry.weights`."""

    def scores(self, output: int = 0) -> Scores:
        assert isinstance(self.predictions, Logits)
        return self.predictions.scores(output, self.calibrators[output], self.band)


def _band(ensemble: Ensemble, cohort: Cohort, logits_of: Callable[[np.ndarray], np.ndarray]) -> Band:
    """The band of a newly fitted ensemble. `logits_of` gives some rows' logits, as [rows, members, outputs]."""
    members = max(len(part.states) for part in ensemble.parts)
    if not cross_fitted(cohort.rows):
        return Band.across(members)
    bootstrap = all(part.settings.bootstrap and model_class(part.name).ensemble for part in ensemble.parts)
    sample = np.random.default_rng(0).permutation(cohort.rows_in("train"))
    rows = np.sort(sample[: max(1, _BAND_LOGITS // (members * len(cohort.outputs)))])
    luck = luck_share(logits_of(rows), cohort.rows["fold"].to_numpy()[rows])
    return Band.jackknife(members, len(ensemble.parts) > 1, bootstrap, luck)


def _weights(parts: list[np.ndarray], cohort: Cohort, examples: Examples) -> tuple[float, ...]:
    """Weigh a blend's parts, given their logits [rows, members, outputs], on the rows that members left out."""
    if len(parts) == 1:
        return ()
    rows, folds = calibration_rows(cohort.rows, max(part.shape[1] for part in parts))
    left_out = [[left_out_logits(output, folds) for output in np.moveaxis(part[rows], 2, 0)] for part in parts]
    labels, patients = examples.labels[rows].toarray(), len(np.unique(examples.patients[rows]))
    return blend_weights(np.transpose(left_out), labels, patients)


def score(
    ensemble: Ensemble,
    cohort: Cohort,
    examples: Examples,
    trained: ModelEntry | None,
    device: str,
    known: list[np.ndarray] | None = None,
) -> Assessment:
    """Return every row's predictions, with calibrators, a band and held-out figures. `known` is each part's logits,
    if computed already. A blend's weights, the calibrators and the band are fitted here, unless new patients take them
    from `trained`."""
    method = ensemble.parts[0].settings.calibration
    held_out = held_out_rows(cohort.rows, scored=trained is not None)

    if cohort.task.ranked:
        restored = ensemble.on(device)
        band = trained.band if trained else _band(ensemble, cohort, lambda rows: restored.logits(examples.take(rows)))
        if trained:
            calibrator, threshold = trained.calibrators[0], trained.threshold or 0.5
        else:
            calibrator, threshold = calibrate_codes(restored, cohort, examples, method)
        listed = trained is not None or len(ensemble.parts) > 1 or ensemble.parts[0].name == cohort.task.models[0]
        rankings, summary = rank_codes(restored, cohort, examples, held_out, calibrator, band, threshold, listed)
        return Assessment(rankings, [calibrator], band, threshold, summary)

    parts = known or [Ensemble(ensemble.shape, [part]).on(device).logits(examples) for part in ensemble.parts]
    weights = trained.weights if trained else _weights(parts, cohort, examples)
    logits, labels = Logits.blended(parts, weights), examples.labels.toarray()
    if cohort.task.has_subtypes:  # fifteen outputs would otherwise be most of a study
        logits = Logits(logits.members.astype(np.float16), logits.between)
    band = trained.band if trained else _band(ensemble, cohort, lambda rows: logits.members[rows])
    outputs = range(labels.shape[1])
    if trained:
        calibrators = trained.calibrators
    else:
        rows, folds = calibration_rows(cohort.rows, logits.members.shape[1])
        left_out = (left_out_logits(logits.members[rows, :, k], folds) for k in outputs)
        calibrators = [fit_calibrator(column, labels[rows, k], method) for k, column in enumerate(left_out)]
    risks = np.column_stack([logits.scores(k, calibrators[k], band).take(held_out).risk for k in outputs])
    truth, patients = labels[held_out], examples.patients[held_out]
    if cohort.task.binary:
        summary = summarise(truth[:, 0], risks[:, 0], patients)
    else:
        summary = code_scores(truth, risks, patients, cohort.outputs).macro
    return Assessment(logits, calibrators, band, None, summary, weights)
